"""What may be said of a dataset outside a run: its dictionary, rough counts and errors."""

import re
from collections import Counter
from collections.abc import Sequence

from computations.errors import Problem
from workers.site.policy import Policy

MAX_LEVELS = 50
MAX_NUMBERED_LEVELS = 10
MAX_LEVEL_LENGTH = 60
_NUMBER_OR_DATE = re.compile(r"[-+.,]?\d[-+.,:/\d eETZ]*")

_SENTENCES = {
    "missing-file": "a file of the dataset is missing",
    "unreadable-file": "a file of the dataset cannot be read",
    "changed-file": "a file of the dataset changed during the run. Start a new run",
    "ambiguous": "a file can be read in two ways",
    "too-large": "a file is past the limits on size",
    "unknown-column": "a column that the mapping or study names is not in the dataset",
    "unmapped-level": "the data has a level that is not mapped",
    "not-a-number": "the data has a value that is not a number",
    "missing-code": "the data has a value that looks like a code for a missing value; list it under missing or "
    "under measured",
    "duplicate-id": "the dataset has a duplicate id",
    "no-partner": "a table shares no id with the subjects",
    "other-grid": "an image is on another grid than the study's",
    "wrong-source": "the source does not hold the kind of data that the step needs",
    "outside-folder": "a file pattern leads outside the dataset's folder",
    "policy-file": "the site's policy file has a mistake",
}


def public_sentence(problem: Problem) -> str:
    """What the portal may hear of a problem. Paths, ids and values stay in the site's log."""
    if problem.shareable:
        return str(problem)
    sentence = _SENTENCES.get(problem.code, "the step failed at the site")
    return f"{f'{problem.variable}: ' if problem.variable else ''}{sentence}. The site's log has the details"


def public_levels(policy: Policy, dataset: str, cells: Sequence[str | None], persons: Sequence[str]) -> tuple[str, ...]:
    """The values of a column that a dictionary may list: codes that many people share.

    A column of ids, free text, dates or measurements has none, so neither extreme of it shows.
    """
    if policy.allowance(dataset).private_only:
        return ()
    people = Counter(cell for cell, _ in set(zip(cells, persons, strict=True)) if cell is not None)
    if len(people) > MAX_LEVELS:
        return ()
    if len(people) > MAX_NUMBERED_LEVELS and sum(bool(_NUMBER_OR_DATE.fullmatch(c)) for c in people) > len(people) / 2:
        return ()
    common = sorted(cell for cell, n in people.items() if n >= policy.min_cell and len(cell) <= MAX_LEVEL_LENGTH)
    return tuple(common) if 2 * sum(people[cell] for cell in common) >= people.total() else ()


def public_count(policy: Policy, dataset: str, count: int, private: bool = False) -> str:
    """A count for whoever maps a study, which nobody has approved yet. Zero looks like any small count."""
    if private or policy.allowance(dataset).private_only:
        return "not shown"
    unit = max(policy.min_cell, 10)
    return f"fewer than {unit}" if count < unit else f"about {(count + unit // 2) // unit * unit:,}"
