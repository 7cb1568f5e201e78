"""A dataset, opened: its subjects, and its sources joined to them by key."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import filterfalse
from pathlib import Path

import numpy as np

from computations.arrays import Array, Integers
from computations.errors import BadInput
from computations.variables import Variable
from workers.protocol.mapping import SUBJECTS, Supply
from workers.site.columns import Columns, Joined
from workers.site.dataset import Dataset, Source
from workers.site.exclusions import Exclusions, read_exclusions
from workers.site.ids import index_rows, keyed_fractions, partners, rows_of
from workers.site.listing import read_listing
from workers.site.located import Located, kind_of, locate, locate_shared
from workers.site.patterns import PLACEHOLDER, Finder, patterns_of
from workers.site.readers.plink import FileSet, parts_of
from workers.site.readers.tables import Table, read_table
from workers.site.recent_tables import recent
from workers.site.supplies import Genotyped, Supplied, of_files
from workers.site.versions import Versions, digest

_TYPES_OF_KIND = {
    "table": ("number", "category", "features"),
    "image": ("image", "scan"),
    "scan": ("image", "scan"),
    "timeseries": ("timeseries", "number", "features"),
    "genotypes": ("genotypes",),
}


def _id_columns(dataset: Dataset) -> tuple[str, ...]:
    """The columns that name people, visits or files."""
    sources = dataset.sources.values()
    patterns = (pattern for source in sources if source.files for pattern in patterns_of(source).values())
    names = [dataset.subjects.key, dataset.subjects.person, *(source.key for source in sources)]
    names += ["participant_id", "session_id"] * dataset.subjects.sessions
    return (*filter(None, names), *(name for pattern in patterns for name in PLACEHOLDER.findall(pattern)))


class Holdings:
    """`subjects` are sorted by person and key, so that the order of rows in files never matters."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.versions = dataset, Versions()
        self.finder = Finder(dataset, self.versions.listed)
        self._tables: dict[tuple[str, str | None], Table] = {}
        self._joined: dict[str, list[Joined]] = {}
        self.listing = listing = read_listing(dataset, self.finder, self.table)
        listed = read_exclusions(self.versions.watch(dataset.path(dataset.exclusions))) if dataset.exclusions else []
        self.exclusions = Exclusions([*dataset.excluded, *listed], listing.person)
        self.subjects = sorted(filterfalse(self.exclusions.withdrawn.__contains__, listing.person))
        self.persons = list(map(listing.person.__getitem__, self.subjects))
        if self.persons != self.subjects:
            self.subjects.sort(key=listing.person.__getitem__)
            self.persons.sort()
        self.excluded = {"no id": listing.without_id, "on the exclusion list": len(self.exclusions.withdrawn)}
        who = digest(map("\0".join, (self.subjects, self.persons)))
        self.versions.note({"the dataset's entry": digest([dataset.essence]), "the list of subjects": who})
        self._draws: dict[tuple[bytes, int], Array] = {}

    @cached_property
    def person(self) -> Integers:
        """For each subject, a number that rises from one person to the next."""
        return np.fromiter(map(operator.ne, self.persons, [None, *self.persons]), int, len(self.persons)).cumsum()

    def draw(self, key: bytes, seed: int) -> Array:
        """For each subject, its person's keyed hash as a number in [0, 1)."""
        if (key, seed) not in self._draws:
            self._draws[key, seed] = keyed_fractions(key, f"{seed}:", self.persons)
        return self._draws[key, seed]

    def table(self, relative: str, sheet: str | None = None) -> Table:
        if (relative, sheet) not in self._tables:
            path = self.versions.watch(self.dataset.path(relative))
            settings = sheet, self.dataset.decimal, _id_columns(self.dataset)
            table = recent([path, path.with_suffix(".json")], settings, lambda: read_table(path, *settings))
            if table.sidecar:
                self.versions.watch(table.sidecar)
            self._tables[relative, sheet] = table
        return self._tables[relative, sheet]

    def source(self, name: str) -> Source:
        if name == SUBJECTS:
            return Source(table=self.dataset.subjects.table or self.dataset.subjects.folders)
        if name not in self.dataset.sources:
            raise BadInput("the dataset has no source of that name", code="unknown-source", shareable=True)
        return self.dataset.sources[name]

    def kind(self, name: str) -> str:
        """The type under which the dictionary lists a source."""
        return kind_of(self.source(name), self.finder, self.subjects)

    def joined(self, name: str) -> list[Joined]:
        """The tables of a source, each with its row for every subject."""
        if name not in self._joined:
            source = self.source(name)
            if name == SUBJECTS:
                self._joined[name] = [self._listed(table, rows) for table, rows in self.listing.tables]
            elif source.files:
                self._joined[name] = [self._measures(source)]
            else:
                tables = (self.table(one, source.sheet) for one in source.tables or [str(source.table)])
                self._joined[name] = [self._join(table, source.key) for table in tables]
        return self._joined[name]

    def _listed(self, table: Table, rows: Mapping[str, int]) -> Joined:
        ids = tuple(column for column, name in enumerate(table.columns) if name in self.listing.id_columns)
        return Joined(table, rows_of(self.subjects, rows), ids)

    def _join(self, table: Table, key: str | None) -> Joined:
        columns: tuple[int, ...] = (table.key_column(key),)
        if not key and self.dataset.subjects.sessions and table.has("participant_id") and table.has("session_id"):
            columns = (table.find("participant_id"), table.find("session_id"))
        ids = table.text(columns[0], self.dataset.missing)
        for column in columns[1:]:
            ids = [a and b and f"{a}_{b}" for a, b in zip(ids, table.text(column, self.dataset.missing), strict=True)]
        return Joined(table, self._rows(index_rows(table, ids), table.label), columns)

    def _rows(self, rows: Mapping[str, int], label: str) -> Integers:
        """By key or, where the ids are those of people, the same row for each of a person's visits."""
        if len(alike := rows_of(self.subjects, rows)) and (alike >= 0).all():
            return alike
        # The withdrawn keep their partners, so that their rows cannot fall to someone with a similar id.
        for everyone, own in ((self.listing.person, self.subjects), (self.listing.person.values(), self.persons)):
            if found := partners(everyone, rows, label):
                return rows_of(list(map(found.get, own)), rows)
        examples = f'it has "{next(iter(rows), "")}", and the subjects are such as "{min(self.listing.person)}"'
        raise BadInput(f"no id in {label} is that of a subject: {examples}", code="no-partner")

    def _measures(self, source: Source) -> Joined:
        from workers.site.readers.freesurfer import MeasureTable

        located = self.located(source, several=True)
        present = np.array([one is not None for one in located.files], bool)
        files = [list(located.checked(row).values()) for row in np.flatnonzero(present).tolist()]
        if not files:
            raise BadInput(f"no subject has a file such as {located.label}", code="missing-file")
        paths, settings = [path for own in files for path in own], (located.label, *map(len, files))
        return Joined(
            recent(paths, settings, lambda: MeasureTable(located.label, files)),
            np.where(present, present.cumsum() - 1, -1),
        )

    def located(self, source: Source, several: bool = False) -> Located:
        return locate(source, self.finder, self.versions, self.subjects, self.listing.person, self._column, several)

    def _column(self, name: str) -> Sequence[str | None]:
        """What a placeholder stands for, for each subject."""
        holder = next((one for one in self.joined(SUBJECTS) if one.table.has(name)), None)
        if name == "subject" and not self.dataset.subjects.folders:
            return self.subjects
        if name == "person" and not holder:
            return self.persons
        holder = holder or self.joined(SUBJECTS)[0]
        table, column = holder.table, holder.table.find(name)
        # A folder such as "unlabelled" stands for a missing level, and still holds files.
        cells = table.cells(column) if self.dataset.subjects.folders else table.text(column, self.dataset.missing)
        return [cells[row] for row in holder.rows]

    def genotyped(self, source: Source) -> Genotyped:
        beds = locate_shared(source, self.finder)
        for path in (part for bed in beds for part in parts_of(bed)):
            self.versions.watch(path)
        files = FileSet([bed.with_suffix(".bed") for bed in beds])
        samples = Table(str(files.fam), ["IID"], [files.ids], range(1, len(files.ids) + 1))
        return Genotyped(files, self._rows(index_rows(samples, files.ids), samples.label))

    def supply(
        self, name: str, variable: Variable, supply: Supply, attachment: Callable[[str], Path] | None = None
    ) -> Supplied:
        """`attachment` finds the study's grid or atlas. Without it, only who has a value can be asked."""
        try:
            return self._supply(name, variable, supply, attachment)
        except BadInput as error:
            error.args, error.variable = (f"{name}: {error}",), name
            raise

    def _supply(
        self, name: str, variable: Variable, supply: Supply, attachment: Callable[[str], Path] | None
    ) -> Supplied:
        source, kind = self.source(supply.source), self.kind(supply.source)
        if kind == "table" and source.files and variable.type == "timeseries":
            kind = "timeseries"
        if ("image" if variable.atlas else variable.type) not in _TYPES_OF_KIND[kind]:
            needed = "images for the atlas" if variable.atlas else f"the type {variable.type}"
            raise BadInput(
                f"this source cannot supply {needed}. Map it to another", code="wrong-source", shareable=True
            )
        barred = self.exclusions.barred(self.subjects, name, supply.source)
        if variable.type == "genotypes":
            return self.genotyped(source).without(barred)
        if variable.atlas or variable.type in ("image", "scan", "timeseries"):
            return of_files(variable, self.located(source).without(barred), attachment)
        joined = self.joined(supply.source)
        return Columns(
            [replace(one, rows=np.where(barred, -1, one.rows)) for one in joined],
            variable,
            supply,
            (*self.dataset.missing, *supply.missing),
            (*self.dataset.measured, *supply.measured),
            lambda column: self.exclusions.barred(self.subjects, column) if self.exclusions.concern(column) else None,
            first_wins=supply.source == SUBJECTS,
        ).supplied(name)
