"""What a site publishes of a dataset: names and types, and only those levels that the gate lets out."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path

from computations.errors import BadInput
from computations.variables import level_key
from workers.protocol.dictionary import ColumnEntry, DatasetEntry, SourceEntry
from workers.protocol.mapping import SUBJECTS
from workers.site.columns import Joined
from workers.site.gate import public_levels, public_sentence
from workers.site.holdings import Holdings
from workers.site.home import Home
from workers.site.ids import id_key
from workers.site.policy import Policy
from workers.site.readers.numerals import is_numeral
from workers.site.readers.regions import plain_key

logger = logging.getLogger(__name__)
_MANY_VALUES = 50
_described: dict[tuple[Path, str], tuple[object, Callable[[], bool], DatasetEntry]] = {}


def describe_dataset(home: Home, name: str) -> DatasetEntry:
    """Files are read again only when one has changed, so this may be asked often."""
    try:
        dataset, policy = home.dataset(name), home.policy
        settings, changed, entry = _described.get((home.folder, name), (None, bool, None))
        if entry and settings == (dataset, policy) and not changed():
            return entry
        holdings = Holdings(dataset)
    except BadInput as error:
        return DatasetEntry(name=name, problem=_reported(name, error))
    sources, problems = [], []
    for source in (SUBJECTS, *dataset.sources):
        try:
            kind = holdings.kind(source)
            columns = _columns(holdings, source, policy, name) if kind == "table" else ()
            sources.append(SourceEntry.model_validate({"name": source[:200], "type": kind, "columns": tuple(columns)}))
        except BadInput as error:
            problems.append(f"{source}: {_reported(name, error)}")
    entry = DatasetEntry(
        name=name,
        description=dataset.description[:5000],
        listed=dataset.listed,
        sources=tuple(sources),
        problem="; ".join(problems),
    )
    _described[home.folder, name] = ((dataset, policy), holdings.versions.changed, entry)
    return entry


def _reported(name: str, error: BadInput) -> str:
    _log_once(name, str(error))
    return public_sentence(error)


@lru_cache(maxsize=32)
def _log_once(name: str, problem: str) -> None:
    logger.warning("The dataset %s cannot be read: %s", name, problem)


def published_levels(holdings: Holdings, joined: Joined, column: int, policy: Policy, dataset: str) -> tuple[str, ...]:
    table, missing = joined.table, holdings.dataset.missing
    if (
        column in joined.id_columns
        or not table.is_typed
        or len(set(table.cells(column, 4 * _MANY_VALUES))) > _MANY_VALUES
    ):
        return ()
    cells = table.text(column, missing)
    commonest = {level_key(cell): cell for cell, _ in reversed(Counter(filter(None, cells)).most_common())}
    spelling = {cell: commonest[level_key(cell)] for cell in set(cells) if cell}
    cells = [*(cell and spelling[cell] for cell in cells), None]
    barred = holdings.exclusions.barred(holdings.subjects, table.columns[column])
    own = [None if out else cells[row] for row, out in zip(joined.rows, barred, strict=True)]
    return tuple(public_levels(policy, dataset, own, holdings.persons))


def _columns(holdings: Holdings, source: str, policy: Policy, dataset: str) -> Iterator[ColumnEntry]:
    ids = {id_key(one) for pair in holdings.listing.person.items() for one in pair}
    seen = set()
    for joined in holdings.joined(source):
        table = joined.table
        if _starts_with_a_record(joined):
            raise BadInput(f"{table.label} seems to have no header", code="unreadable-file")
        for column in joined.value_columns:
            name = table.columns[column]
            if id_key(name) in ids or plain_key(name) in seen:
                continue
            seen.add(plain_key(name))
            notes, levels = table.notes(column), published_levels(holdings, joined, column, policy, dataset)
            numeric = table.is_numeric(column, holdings.dataset.missing) and not notes.levels
            labels = {plain_key(value): label[:300] for value, label in notes.levels.items()}
            yield ColumnEntry(
                name=name[:300],
                type="number" if numeric else "category" if levels or notes.levels else "text",
                levels=levels,
                unit=notes.unit[:50],
                description=notes.description[:500],
                level_labels={level: labels[plain_key(level)] for level in levels if labels.get(plain_key(level))},
            )


def _starts_with_a_record(joined: Joined) -> bool:
    """Without a header, the first subject's values would be published as the names of columns."""
    table, columns = joined.table, joined.value_columns[:50]
    names = [table.columns[column] for column in columns]
    # An atlas's labels make a header of numbers too, but they rise.
    if len(names) > 2 and all(map(str.isdecimal, names)) and names == sorted(set(names), key=int):
        return False
    values = sum(is_numeral(name) or name in table.cells(c, 100) for c, name in zip(columns, names, strict=True))
    return values > 1 and 2 * values >= len(names)
