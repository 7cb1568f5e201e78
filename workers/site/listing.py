"""Who is in a dataset: the rows of a table, the folders that fit a pattern, or the sessions of a BIDS dataset."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from computations.errors import BadInput
from workers.site.dataset import Dataset
from workers.site.ids import index_rows
from workers.site.patterns import PLACEHOLDER, Finder
from workers.site.readers.tables import Table

Opener = Callable[[str, str | None], Table]


@dataclass(frozen=True)
class Listing:
    tables: list[tuple[Table, Mapping[str, int]]]
    """Each with the row of every key. Where two have a column, the first counts."""
    person: dict[str, str]
    """By key."""
    without_id: int
    id_columns: tuple[str, ...]


class _Gathered(Table):
    """Rows that come from many places."""

    def __init__(self, label: str, records: Sequence[Mapping[str, str]], places: Sequence[str]) -> None:
        columns = list(dict.fromkeys(name for record in records for name in record))
        cells = [[record.get(name, "") for record in records] for name in columns]
        super().__init__(label, columns, cells, range(len(records)))
        self._places = places

    def place(self, row: int, column: int) -> str:
        return f'"{self.columns[column]}" of {self._places[row]}'

    def both(self, first: int, second: int) -> str:
        return f"{self._places[first]} and {self._places[second]}"


def read_listing(dataset: Dataset, finder: Finder, open_table: Opener) -> Listing:
    subjects = dataset.subjects
    if subjects.folders:
        return _of_folders(dataset, finder, subjects.folders.replace("\\", "/").rstrip("/"))
    table = open_table(str(subjects.table), subjects.sheet)
    listing = _of_table(table, table.key_column(subjects.key), subjects.person, dataset.missing)
    return _of_sessions(dataset, finder, open_table, listing) if subjects.sessions else listing


def _of_table(table: Table, key: int, person: str | None, missing: Sequence[str], remedy: str = "") -> Listing:
    rows = index_rows(table, table.text(key, missing), remedy)
    who = table.find(person) if person else key
    if who == key:
        known = dict(zip(rows, rows, strict=True))
    else:
        people = table.text(who, missing)
        known = {key: name for key, row in rows.items() if (name := people[row]) is not None}
    if not known:
        raise BadInput(f'no row of {table.label} has an id in "{table.columns[who]}"', code="no-partner")
    return Listing([(table, rows)], known, len(table) - len(known), (table.columns[key], table.columns[who]))


def numbered_per_folder(names: Iterable[str]) -> bool:
    """In the COV19D layout each class starts again at ct_scan_0, so a repeated name is another person."""
    return all(re.fullmatch(r"ct_scan_?\d+", name) for name in names)


def _of_folders(dataset: Dataset, finder: Finder, pattern: str) -> Listing:
    names = PLACEHOLDER.findall(pattern)
    if "subject" not in names:
        raise BadInput("subjects: the pattern of folders must hold {subject}", shareable=True)
    found = finder.find(pattern, {})
    # Notes beside the subjects' folders are no subjects. Where the pattern names files, there are no folders.
    found = [one for one in found if one[0].is_dir()] or found
    if not found:
        raise BadInput(f"nothing in {dataset.folder} fits the pattern {pattern}", code="missing-file")
    records = [parts | {"folder": path.relative_to(dataset.folder).as_posix()} for path, parts in found]
    key, person = "subject", "person" if "person" in names else None
    if "session" in names:
        records = [record | {"visit": f"{record['subject']}_{record['session']}"} for record in records]
        key, person = "visit", person or "subject"
    elif len({record["subject"] for record in records}) < len(records):
        key = "folder" if numbered_per_folder(record["subject"] for record in records) else key
    table = _Gathered(str(dataset.folder / pattern), records, [str(path) for path, _ in found])
    remedy = '. If they are different people, set key = "folder"'
    listing = _of_table(
        table, table.find(dataset.subjects.key or key), dataset.subjects.person or person, dataset.missing, remedy
    )
    return Listing(listing.tables, listing.person, listing.without_id, (*listing.id_columns, "subject", "folder"))


def _of_sessions(dataset: Dataset, finder: Finder, open_table: Opener, participants: Listing) -> Listing:
    ((table, row_of),) = participants.tables
    root = Path(str(dataset.subjects.table)).parent
    records, places, owners = [], [], []
    for person in participants.person:
        name = person if person.startswith("sub-") else f"sub-{person}"
        folder = (root / name).as_posix()
        sessions: dict[str, tuple[dict[str, str], str]] = {
            path.name: ({}, str(path)) for path, _ in finder.find("{folder}/ses-*", {"folder": folder})
        }
        if dataset.path(relative := f"{folder}/{name}_sessions.tsv").exists():
            own = open_table(relative, None)
            columns = [own.cells(column) for column in range(len(own.columns))]
            for session, row in index_rows(own, own.text(own.find("session_id"))).items():
                cells = {header: column[row] for header, column in zip(own.columns, columns, strict=True)}
                sessions[session] = (cells, f"row {own.lines[row]} of {own.label}")
        for session, (cells, place) in sessions.items():
            records.append({"visit": f"{name}_{session}", **cells, "participant_id": name, "session_id": session})
            places.append(place)
            owners.append(person)
    if not records:
        raise BadInput(f"no participant of {table.label} has a ses-* folder or a sessions file", code="missing-file")
    visits = _Gathered(f"the sessions of {table.label}", records, places)
    visits.sidecar = dataset.path((root / "sessions.json").as_posix())
    rows = index_rows(visits, visits.cells(0))
    return Listing(
        [(visits, rows), (table, {key: row_of[owners[row]] for key, row in rows.items()})],
        {key: owners[row] for key, row in rows.items()},
        participants.without_id,
        (*participants.id_columns, "visit", "participant_id"),
    )
