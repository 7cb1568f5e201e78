"""The site's list of withdrawn consent and failed quality control."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from computations.arrays import Mask
from computations.damage import reading
from computations.errors import BadInput
from workers.site.dataset import Exclusion
from workers.site.ids import id_key
from workers.site.readers.delimited import find_delimiter, read_text, split_rows
from workers.site.readers.regions import matches
from workers.site.readers.tables import read_table
from workers.site.readers.workbook import SUFFIXES


def read_exclusions(path: Path) -> list[Exclusion]:
    if path.suffix.lower() not in SUFFIXES:
        with reading(path, "a table"):
            rows = list(split_rows(text := read_text(path), find_delimiter(text)))
        if not rows or (len(rows) == 1 and re.match(r"person\b", rows[0][1][0], re.I)):
            return []
    table = read_table(path, whole=True)
    people = table.cells(table.find("person"))
    columns, reasons = (
        table.cells(table.find(n)) if table.has(n) else [""] * len(table) for n in ("columns", "reason")
    )
    for row in (row for row, person in enumerate(people) if not person):
        raise BadInput(f"{table.place(row, table.find('person'))} is empty", code="unreadable-file")
    return [
        Exclusion(person=person, columns=_names(names), reason=reason)
        for person, names, reason in zip(people, columns, reasons, strict=True)
    ]


def _names(cell: str) -> tuple[str, ...]:
    names = tuple(filter(None, map(str.strip, re.split("[;,|]", cell))))
    return () if cell.casefold() in ("*", "all", "na", "n/a", "-") else names


class Exclusions:
    """An id that is not spelt as in the dataset excludes everyone whom it could mean."""

    def __init__(self, entries: Sequence[Exclusion], person: Mapping[str, str]) -> None:
        keys_of: dict[tuple[bool, str], set[str]] = defaultdict(set)
        for key, who in person.items() if entries else ():
            for name in (key, who):
                keys_of[True, name].add(key)
                keys_of[False, id_key(name)].add(key)
        self.entries = [(one, keys_of[True, one.person] or keys_of[False, id_key(one.person)]) for one in entries]
        self.withdrawn = {key for entry, keys in self.entries if not entry.columns for key in keys}
        self._by_pattern: dict[str, set[str]] = defaultdict(set)
        for entry, keys in self.entries:
            for pattern in entry.columns:
                self._by_pattern[pattern] |= keys

    def concern(self, name: str) -> bool:
        return bool(self._by_pattern) and any(matches(name, pattern) for pattern in self._by_pattern)

    def barred(self, subjects: Sequence[str], *names: str) -> Mask:
        """The subjects who are excluded from any of these columns, sources or variables."""
        groups = [keys for pattern, keys in self._by_pattern.items() if any(matches(n, pattern) for n in names)]
        keys = set[str]().union(*groups)
        return np.array([key in keys for key in subjects], bool) if keys else np.zeros(len(subjects), bool)
