"""Recognises what a folder holds, and proposes the dataset's entry."""

import os
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from computations.damage import require_within
from computations.errors import BadInput
from workers.protocol.mapping import SUBJECTS
from workers.site.dataset import Dataset
from workers.site.discovery_files import file_sources, folders_pattern, id_in_path
from workers.site.holdings import Holdings
from workers.site.ids import id_key
from workers.site.listing import numbered_per_folder
from workers.site.located import kind_of_name
from workers.site.readers.scans import is_dicom
from workers.site.readers.tables import Table, read_table
from workers.site.readers.workbook import SUFFIXES

MAX_FILES = 2_000_000
_MAX_DEPTH = 7
_TABLES = (".csv", ".tsv", ".txt", ".dat", *SUFFIXES)
_OF_PEOPLE = re.compile(r"participants|subjects|people|cov(ariate|$)|pheno|demograph|teilnehmer|visits|clinical", re.I)
_IDLE_IN_FREESURFER = ("mri", "label", "touch", "tmp", "trash", "scripts")


def discover(folder: Path) -> Dataset:
    if not folder.is_dir():
        raise BadInput(f"the folder {folder} does not exist")
    entry: dict[str, Any] = {"folder": (folder := folder.resolve())}
    files, scans = _walk(folder)
    tables = _tables(folder, files)
    for name in [name for name in files if re.fullmatch(r"exclusions\.(csv|tsv|xlsx)", name, re.I)]:
        entry["exclusions"] = name
        tables.pop(name, None)
    if tables:
        main = min(
            tables, key=lambda n: (not _OF_PEOPLE.search(PurePosixPath(n).stem), n.count("/"), len(tables[n].columns))
        )
        table = tables.pop(main)
        entry["subjects"], entry["missing"] = _subjects(main, table, tables, [*files, *scans])
        root = main.removesuffix("participants.tsv")
        if root != main and any(
            re.match(rf"{re.escape(root)}sub-[^/]+/(ses-|.*_sessions\.tsv)", name) for name in files
        ):
            entry["subjects"]["sessions"] = True
    elif pattern := folders_pattern(files, scans):
        entry["subjects"] = {"folders": pattern}
        names = Counter(PurePosixPath(scan).name for scan in scans)
        if pattern.endswith("/{subject}") and max(names.values(), default=1) > 1 and not numbered_per_folder(names):
            entry["subjects"] |= {"key": "folder", "person": "subject"}
    else:
        raise BadInput(f"{folder} holds no table of subjects, and no images, scans or FreeSurfer results")
    holdings = Holdings(Dataset.parse(entry, str(folder)))
    sources = _table_sources(holdings, tables) + file_sources(holdings, files, scans)
    entry["sources"] = {}
    for name, source in sources:
        free = (
            one for one in (name, *(f"{name} {n}" for n in range(2, 999))) if one not in (SUBJECTS, *entry["sources"])
        )
        entry["sources"][next(free)] = source
    return Dataset.parse(entry, str(folder))


def _walk(folder: Path) -> tuple[list[str], list[str]]:
    """The files, and the folders that hold the slices of a scan."""
    files, scans = [], []
    for root, folders, names in os.walk(folder, followlinks=True):
        here = Path(root).relative_to(folder)
        names = sorted(name for name in names if not name.startswith((".", "~$")))
        idle = (*_IDLE_IN_FREESURFER * ("stats" in folders), "__MACOSX", "figures", "fsaverage")
        folders[:] = sorted(n for n in folders if n not in idle and n[0] != "." and len(here.parts) < _MAX_DEPTH)
        pictures = sum(kind_of_name(name) == "scan" for name in names)
        if here.parts and names and (2 * pictures > len(names) or is_dicom(Path(root, names[len(names) // 2]))):
            scans.append(here.as_posix())
        else:
            files += [(here / name).as_posix() for name in names]
        require_within(len(files), MAX_FILES, folder, "files or more")
    return files, scans


def _tables(folder: Path, files: list[str]) -> dict[str, Table]:
    """Those near the top, but for files that come one to a subject."""
    names = [name for name in files if name.lower().endswith(_TABLES) and name.count("/") < 3]
    names = [name for name in names if not re.search(r"(^|/)(sub-|readme|license|changes)", name, re.I)]
    alike = Counter(re.sub(r"\d+", "", name) for name in names)
    namesakes = Counter(PurePosixPath(name).name for name in names)
    tables = {}
    for name in sorted(names, key=lambda name: (name.count("/"), not _OF_PEOPLE.search(name)))[:200]:
        if alike[re.sub(r"\d+", "", name)] < 5 and namesakes[PurePosixPath(name).name] < 5:
            try:
                (table := read_table(folder / name)).key_column()
            except BadInput:
                if _OF_PEOPLE.search(PurePosixPath(name).stem):
                    raise
                continue
            if len(table.columns) > 1 or _OF_PEOPLE.search(name):
                tables[name] = table
    return tables


def _subjects(name: str, table: Table, others: dict[str, Table], paths: list[str]) -> tuple[dict[str, Any], list[str]]:
    """The key is the column without repeats that other tables and files know best."""
    known = {id_key(cell) for other in others.values() for cell in other.cells(other.key_column())}
    first, choices = table.key_column(), []
    for column in range(first, min(first + 20, len(table.columns))):
        if column != first and any(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", cell) for cell in table.cells(column, 20)):
            continue
        counts = Counter(filter(None, table.text(column)))
        # A word that many rows have in place of an id, such as no_filename.
        fillers = [cell for cell, count in counts.items() if count > 1 and not re.search(r"\d", cell)]
        ids = counts.keys() - fillers
        if len(fillers) < 2 and 2 * len(ids) > len(table) and all(counts[one] == 1 for one in ids):
            find = id_in_path(ids)
            named = {found[0] for path in paths[:20_000] if (found := find(path))}
            partnered = sum(id_key(one) in known or one in named for one in ids)
            if (
                column == first
                or 2 * partnered > len(ids)
                or not table.is_numeric(column)
                or "id" in table.columns[column].lower()
            ):
                choices.append((partnered, -column, fillers))
    _, key, missing = max(choices, default=(0, -first, []))
    subjects: dict[str, Any] = {"table": name} | ({"key": table.columns[-key]} if -key != first else {})
    people = list(filter(None, table.text(first)))
    if -key != first and len(table) / 20 < len(set(people)) < len(people) and any(map(str.isdigit, people[0])):
        subjects["person"] = table.columns[first]
    return subjects, missing


def _table_sources(holdings: Holdings, tables: dict[str, Table]) -> list[tuple[str, dict[str, Any]]]:
    ids = {id_key(one) for pair in holdings.listing.person.items() for one in pair}
    sources: dict[str, dict[str, Any]] = {}
    for name, table in tables.items():
        shared = [sum(id_key(cell) in ids for cell in set(table.cells(c))) for c in range(min(5, len(table.columns)))]
        key = table.key_column() if shared[min(table.key_column(), len(shared) - 1)] else shared.index(max(shared))
        with suppress(IndexError):
            if shared[key] and (key == table.key_column() or 2 * shared[key] > len(table)):
                both = re.sub(r"(?<![a-z])[lr]h[._-]|[._-][lr]h(?![a-z])", "", str(PurePosixPath(name).with_suffix("")))
                source = sources.setdefault(both, {"tables": []})
                source["tables"].append(name)
                source |= {"key": table.columns[key]} if key != table.key_column() else {}
    for source in (source for source in sources.values() if len(source["tables"]) == 1):
        (source["table"],) = source.pop("tables")
    return [(PurePosixPath(name).name, source) for name, source in sources.items()]
