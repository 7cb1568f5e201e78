"""What is in a dataset, and what is wrong with it. This names files and people, so it stays at the site."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from computations.errors import BadInput
from computations.layout import Layout
from computations.variables import Variable
from workers.protocol.mapping import SUBJECTS
from workers.site.columns import CODES, Joined, likely_codes
from workers.site.holdings import Holdings
from workers.site.ids import id_key
from workers.site.patterns import patterns_of
from workers.site.plausibility import outliers, unit_doubts
from workers.site.readers.regions import matches
from workers.site.supplies import of_files


@dataclass
class Inspection:
    found: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """What stops a run that needs it."""
    warnings: list[str] = field(default_factory=list)
    outliers: list[str] = field(default_factory=list)

    @contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except BadInput as error:
            self.problems.append(str(error))


def inspect(holdings: Holdings) -> Inspection:
    report = Inspection()
    left_out = "".join(f"; {reason}: {count}" for reason, count in holdings.excluded.items() if count)
    report.found.append(f"{len(holdings.subjects)} subjects, {len(set(holdings.persons))} people{left_out}")
    spellings = defaultdict(list)
    for person in sorted(set(holdings.persons)):
        spellings[id_key(person)].append(person)
    report.warnings += [f"{' and '.join(ids)} may be one person" for ids in spellings.values() if len(ids) > 1]
    names = list(holdings.dataset.sources)
    for source in (SUBJECTS, *holdings.dataset.sources):
        with report.noting():
            kind = holdings.kind(source)
            if holdings.source(source).files and kind != "genotypes":
                _files(report, holdings, source, kind)
            if kind == "genotypes":
                _genotypes(report, holdings, source)
            for joined in holdings.joined(source) if kind == "table" else ():
                _table(report, holdings, source, joined)
                names += joined.table.columns
    for entry, keys in holdings.exclusions.entries:
        if not keys:
            report.warnings.append(f'the exclusion of "{entry.person}" matches no subject')
        for pattern in (pattern for pattern in entry.columns if not any(matches(name, pattern) for name in names)):
            report.warnings.append(f'the exclusion of "{entry.person}" names "{pattern}", which is no column or source')
    report.problems = list(dict.fromkeys(report.problems))
    return report


def _listed(items: Collection[str]) -> str:
    return ", ".join(sorted(items)[:8]) + (f" and {len(items) - 8} more" if len(items) > 8 else "")


def _partnerless(report: Inspection, holdings: Holdings, source: str, has: Any, offered: Collection[str]) -> None:
    if lacking := [key for key, present in zip(holdings.subjects, has, strict=True) if not present]:
        report.warnings.append(f"{source}: nothing for the subjects {_listed(lacking)}")
    known = {id_key(one) for pair in holdings.listing.person.items() for one in pair}
    if strays := {one for one in offered if id_key(one) not in known}:
        report.warnings.append(f"{source}: no subject for {_listed(strays)}")


def _genotypes(report: Inspection, holdings: Holdings, source: str) -> None:
    genotyped = holdings.genotyped(holdings.source(source))
    files, present = genotyped.file_set, genotyped.present(Layout())
    report.found.append(f"{source}: {len(files.variants.positions)} variants for {present.sum()} subjects")
    _partnerless(report, holdings, source, present, files.ids)


def _table(report: Inspection, holdings: Holdings, source: str, joined: Joined) -> None:
    table, dataset = joined.table, holdings.dataset
    report.found.append(
        f"{source}: {len(joined.value_columns)} columns for {np.sum(joined.rows >= 0)} subjects in {table.label}"
    )
    if source != SUBJECTS and joined.id_columns:
        ids = [cell for cell in table.text(joined.id_columns[0], dataset.missing) if cell]
        _partnerless(report, holdings, f"{source} ({table.label})", joined.rows >= 0, ids)
    for column in (column for column in joined.value_columns if table.is_numeric(column, dataset.missing)):
        name = table.columns[column]
        rows = np.where(holdings.exclusions.barred(holdings.subjects, source, name), -1, joined.rows)
        parsed, faults = table.parse(column, dataset.missing)
        report.problems += [str(faults[row]) for row in sorted(faults.keys() & set(rows.tolist()))]
        values = np.append(parsed, np.nan)[rows]
        for code in likely_codes(values, (*CODES, 99, -1)) if table.is_typed else ():
            if code not in dataset.measured:
                places = np.flatnonzero(values == code)
                more = f" and {len(places) - 1} more rows" * (len(places) > 1)
                report.warnings.append(
                    f"{code:g} in {table.place(rows[places].min(), column)}{more}"
                    " looks like a code for a missing value. List it under missing, or under measured"
                )
                values[places] = np.nan
        doubts = unit_doubts(name, values, table.notes(column).unit)
        report.warnings += [f'column "{name}" of {table.label}: {doubt}' for doubt in doubts]
        for subject in outliers(values):
            place = table.place(rows[subject], column)
            report.outliers.append(
                f"{holdings.subjects[subject]}: {values[subject]:g} in {place} (median {np.nanmedian(values):g})"
            )


def _files(report: Inspection, holdings: Holdings, source: str, kind: str) -> None:
    located = holdings.located(holdings.source(source), several=kind == "table")
    located = located.without(holdings.exclusions.barred(holdings.subjects, source))
    report.problems += [str(fault) for row, fault in located.faults.items() if located.files[row] is not None]
    pattern = next(iter(patterns_of(holdings.source(source)).values()))
    offered = {parts["subject"] for _, parts in holdings.finder.find(pattern, {}) if "subject" in parts}
    # A pattern that is only the id fits every file of its folder, and folders that are the subjects have no strays.
    strays = offered if pattern != "{subject}" and not holdings.dataset.subjects.folders else ()
    _partnerless(report, holdings, source, [files is not None for files in located.files], strays)
    if kind == "table":
        return
    rows = np.array([row for row, files in enumerate(located.files) if files and row not in located.faults], int)
    supplied: Any = of_files(Variable.model_validate({"type": kind}), located, None)
    layout = Layout()
    with report.noting():
        layout = supplied.layout(rows) if len(rows) else layout
    shape = f" of {layout.size} regions" if layout.names else f" on {layout.grid}" if layout.grid else ""
    noun = {"image": "images", "scan": "scans", "timeseries": "time series"}[kind]
    report.found.append(f"{source}: {noun}{shape} for {len(rows)} subjects in {located.label}")

    def read(row: int) -> tuple[list[str], list[str]]:
        try:
            return [], [f"{supplied.path(row)}: {doubt}" for doubt in _doubts(supplied, kind, row, layout)]
        except BadInput as error:
            return [str(error)], []

    with ThreadPoolExecutor(2) as pool:
        for problems, warnings in pool.map(read, rows.tolist()):
            report.problems += problems
            report.warnings += warnings


def _doubts(supplied: Any, kind: str, row: int, layout: Layout) -> Iterator[str]:
    if kind == "timeseries":
        values = supplied.series(row, layout, None).values
        if constant := int(np.sum(np.ptp(values, axis=0) == 0)):
            yield f"{constant} of its regions are constant"
        return
    volume = supplied.volume(row)
    yield from volume.warnings
    if volume.doubt:
        yield f"left and right cannot be told, since {volume.doubt}. It will not be combined with other images"
    if layout.grid:
        from computations.images import grid_of, same_voxels

        if not same_voxels(grid_of(volume), layout.grid):
            yield f"it is on another grid than most: {grid_of(volume)}"
    if not np.any(volume.data):
        yield "it is zero everywhere"
