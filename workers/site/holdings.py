"""A dataset, opened: its subjects, and its sources joined to them by key."""

from fnmatch import fnmatchcase

import numpy as np

from computations.arrays import Array, Integers
from computations.errors import BadInput
from computations.layout import Layout
from computations.variables import Variable, level_key
from workers.protocol.mapping import SUBJECTS, Supply
from workers.site.dataset import Dataset, Source
from workers.site.readers.tables import Table, column_key
from workers.site.supplies import Categories, Images, Numbers, Supplied


class Holdings:
    """`subjects` are sorted by person and key, so that the order of rows in files never matters."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self._tables: dict[str, Table] = {}
        listing = dataset.subjects
        self._listing = Source(table=listing.table, key=listing.key)
        table = self.table(str(listing.table))
        rows = self._index(table, listing.key)
        people = table.text(table.find(listing.person), dataset.missing) if listing.person else None
        person = {key: people[row] if people else key for key, row in rows.items()}
        ordered = sorted((who, key) for key, who in person.items() if who is not None)
        self.persons = [who for who, _ in ordered]
        self.subjects = [key for _, key in ordered]
        self.excluded = {"no id": len(table) - len(ordered)}

    def table(self, relative: str) -> Table:
        if relative not in self._tables:
            self._tables[relative] = Table(self.dataset.path(relative))
        return self._tables[relative]

    def source(self, name: str) -> Source:
        if name != SUBJECTS and name not in self.dataset.sources:
            raise BadInput("the dataset has no source of that name", code="unknown-source", shareable=True)
        return self._listing if name == SUBJECTS else self.dataset.sources[name]

    def _index(self, table: Table, key: str | None) -> dict[str, int]:
        rows: dict[str, int] = {}
        for row, value in enumerate(table.text(table.find(key) if key else 0, self.dataset.missing)):
            if value is not None and rows.setdefault(value, row) != row:
                lines = f"rows {table.lines[rows[value]]} and {table.lines[row]}"
                raise BadInput(f'duplicate id "{value}" in {lines} of {table.label}', code="duplicate-id")
        return rows

    def joined(self, source: Source) -> list[tuple[Table, Integers]]:
        """The source's tables, each with its row for every subject, or -1."""
        joined = []
        for table in map(self.table, source.tables or ([source.table] if source.table else [])):
            rows = self._index(table, source.key)
            if not rows.keys() & set(self.subjects):
                examples = f'it has "{next(iter(rows), "")}", and the subjects are such as "{self.subjects[0]}"'
                raise BadInput(f"no id in {table.label} is that of a subject: {examples}", code="no-partner")
            joined.append((table, np.array([rows.get(key, -1) for key in self.subjects], int)))
        return joined

    def supply(self, name: str, variable: Variable, supply: Supply) -> Supplied:
        try:
            return self._supply(name, variable, supply, self.source(supply.source))
        except BadInput as error:
            raise BadInput(f"{name}: {error}", code=error.code, variable=name, shareable=error.shareable) from None

    def _supply(self, name: str, variable: Variable, supply: Supply, source: Source) -> Supplied:
        if bool(source.files) != (variable.type == "image"):
            raise BadInput(f"this source cannot supply the type {variable.type}", code="wrong-source", shareable=True)
        if source.files:
            return self._images(source)
        missing = (*self.dataset.missing, *supply.missing)
        joined = self.joined(source)
        if variable.type == "features":
            return self._features(variable, supply, source, joined, missing)
        table, rows, column = _locate(joined, supply.column or name)
        if variable.type == "category":
            return Categories(np.append(_codes(table, column, variable, supply, missing), -1)[rows])
        return Numbers(
            _converted(table.numbers([column], missing), rows, variable, supply), Layout(names=(name,), keys=(name,))
        )

    def _images(self, source: Source) -> Images:
        patterns = source.files if isinstance(source.files, dict) else {"image": str(source.files)}
        files = [
            {role: self.dataset.path(pattern.replace("{subject}", key)) for role, pattern in patterns.items()}
            for key in self.subjects
        ]
        found = [None if source.optional and not all(p.exists() for p in one.values()) else one for one in files]
        return Images(found, source.repetition_time)

    def _features(
        self,
        variable: Variable,
        supply: Supply,
        source: Source,
        joined: list[tuple[Table, Integers]],
        missing: tuple[str, ...],
    ) -> Numbers:
        held = [
            table.columns[column]
            for table, _ in joined
            for column in range(len(table.columns))
            if column != (table.find(source.key) if source.key else 0) and table.is_numeric(column, missing)
        ]
        names: dict[str, str] = {}
        for pattern in variable.columns or ("*",):
            wild = "*" in pattern or "?" in pattern
            matches = (
                [name for name in held if fnmatchcase(column_key(name), column_key(pattern))] if wild else [pattern]
            )
            if not matches:
                raise BadInput(f'no numeric column of {joined[0][0].label} matches "{pattern}"', code="unknown-column")
            names |= {column_key(name): name for name in matches}
        places = [_locate(joined, name) for name in names.values()]
        values = [
            _converted(table.numbers([column], missing), rows, variable, supply) for table, rows, column in places
        ]
        return Numbers(np.hstack(values), Layout(names=tuple(names.values()), keys=tuple(names)))


def _locate(joined: list[tuple[Table, Integers]], name: str) -> tuple[Table, Integers, int]:
    holders = [pair for pair in joined if column_key(name) in map(column_key, pair[0].columns)]
    table, rows = (holders or joined)[0]
    return table, rows, table.find(name)


def _converted(values: Array, rows: Integers, variable: Variable, supply: Supply) -> Array:
    values = np.where(rows[:, None] >= 0, values[rows], np.nan) * supply.multiply_by / supply.divide_by
    if variable.valid:
        values[(values < variable.valid[0]) | (values > variable.valid[1])] = np.nan
    return values


def _codes(table: Table, column: int, variable: Variable, supply: Supply, missing: tuple[str, ...]) -> Integers:
    code = {level_key(level): index for index, level in enumerate(variable.levels)}
    for value, level in supply.levels.items():
        if variable.code(level) < 0:
            raise BadInput(
                f'the mapping names "{level}", which is no level of the study', code="unmapped-level", shareable=True
            )
        code[level_key(value)] = variable.code(level)
    cells = table.text(column, missing)
    for row, cell in enumerate(cells):
        if cell is not None and level_key(cell) not in code:
            remedy = f"Map it to one of {', '.join(variable.levels)}, or list it as missing"
            raise BadInput(
                f'the level "{cell}" in {table.place(row, column)} is not mapped. {remedy}', code="unmapped-level"
            )
    return np.array([-1 if cell is None else code[level_key(cell)] for cell in cells], int)
