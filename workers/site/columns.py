"""From the columns of tables to a study's numbers, features and categories."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from computations.arrays import Array, Integers, Mask
from computations.errors import BadInput
from computations.layout import Layout
from computations.variables import Variable, level_key
from workers.protocol.mapping import Supply
from workers.site import units
from workers.site.readers.numerals import NO_VALUE
from workers.site.readers.regions import choose, is_pattern, keys_of
from workers.site.readers.tables import Table
from workers.site.supplies import Categories, Numbers, Supplied

CODES = (
    -999999,
    -99999,
    -9999,
    -8888,
    -7777,
    -999,
    -888,
    -777,
    -99,
    -9,
    777,
    888,
    997,
    998,
    999,
    8888,
    9999,
    99999,
    999999,
)
_TRUTH = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "wahr", "ja", "vrai", "oui", "sí", "si", "verdadero"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "falsch", "nein", "faux", "non", "falso"), False),
}


class Unmapped(BadInput):
    levels: Collection[str] = ()
    """Every value of the column that has no level, by its key."""


@dataclass(frozen=True)
class Joined:
    table: Table
    rows: Integers
    """For each subject, the table's row, or -1."""
    id_columns: tuple[int, ...] = ()

    @property
    def value_columns(self) -> list[int]:
        return [column for column, name in enumerate(self.table.columns) if name and column not in self.id_columns]


def likely_codes(values: Array, codes: Sequence[float] = CODES) -> list[float]:
    """Those of the usual codes for a missing value that lie far from every other value of a column."""
    if not len(values) or (np.fmin.reduce(values) not in codes and np.fmax.reduce(values) not in codes):
        return []
    distinct = np.unique(values[~np.isnan(values)])
    found, others = distinct[np.isin(distinct, codes)].tolist(), distinct[~np.isin(distinct, codes)]
    if len(others) < 3:
        return [code for code in found if code <= -99 or (code >= 999 and len(others) and others[-1] < code / 10)]
    low, high = others[0], others[-1]
    return [code for code in found if code < 0 <= low or max(low - code, code - high) > 2 * (high - low)]


@dataclass(frozen=True)
class Columns:
    """One variable's view of a source."""

    joined: Sequence[Joined]
    variable: Variable
    supply: Supply
    missing: tuple[str, ...]
    measured: tuple[float, ...]
    barred: Callable[[str], Mask]
    """The subjects who are excluded from a column."""
    first_wins: bool

    def supplied(self, name: str) -> Supplied:
        if self.variable.type == "category":
            return Categories(self._agreed(self.supply.column or name, self._codes))
        if self.variable.type == "number":
            column = self._agreed(self.supply.column or name, self._numbers)
            return Numbers(column[:, None], Layout(names=(name,), keys=(name,)))
        wanted = self.variable.columns
        held = [
            one.table.columns[column]
            for one in (self.joined if not wanted or any(map(is_pattern, wanted)) else ())
            for column in one.value_columns
            if one.table.is_numeric(column, self.missing)
        ]
        names = choose(held, wanted, self.joined[0].table.label)
        values = np.empty((len(self.joined[0].rows), len(names)), order="F")
        for target, feature in zip(values.T, names, strict=True):
            target[:] = self._agreed(feature, self._numbers)
        return Numbers(values, Layout(names=tuple(names), keys=keys_of(names)))

    def _agreed(self, name: str, read: Callable[[Table, int, Integers], np.ndarray]) -> np.ndarray:
        """A column for every subject. Tables may share one, as both hemispheres' share eTIV, if they agree."""
        first, *others = [one for one in self.joined if one.table.has(name)] or self.joined[:1]

        def values(one: Joined) -> np.ndarray:
            column = one.table.find(name)
            return read(one.table, column, np.where(self.barred(one.table.columns[column]), -1, one.rows))

        found = values(first)
        for other in () if self.first_wins else others:
            again = values(other)
            for subject in np.flatnonzero(
                (first.rows >= 0) & (other.rows >= 0) & (abs(found - again) > 1e-5 * abs(found))
            ):
                places = (one.table.place(one.rows[subject], one.table.find(name)) for one in (first, other))
                raise BadInput(f"{' differs from '.join(places)}. Map one of the tables", code="ambiguous")
            found = np.where((first.rows < 0) & (other.rows >= 0), again, found)
        return found

    def _numbers(self, table: Table, column: int, rows: Integers) -> Array:
        parsed, faults = table.parse(column, self.missing)
        for row in sorted(faults.keys() & set(rows.tolist())) if faults else ():
            raise faults[row]
        raw = np.append(parsed, np.nan)[rows]
        values = raw * self.supply.multiply_by / self.supply.divide_by
        if not {"multiply_by", "divide_by"} & self.supply.model_dump(exclude_defaults=True).keys():
            values *= units.factor(table.notes(column).unit, self.variable.unit)
        if self.variable.valid:
            values[(values < self.variable.valid[0]) | (values > self.variable.valid[1])] = np.nan
        # A code that a valid range removes is settled; one that the range lets through is not.
        kept = np.where(np.isnan(values), np.nan, raw)
        for code in likely_codes(
            kept, (*CODES, 99) if self.variable.type == "number" and not self.variable.valid else CODES
        ):
            if code not in self.measured and table.is_typed:
                raise BadInput(
                    f"{code:g} in {table.place(rows[np.argmax(kept == code)], column)} looks like a code for a missing "
                    f"value. List it under missing, or under measured if it is a measurement",
                    code="missing-code",
                )
        return values

    def _codes(self, table: Table, column: int, rows: Integers) -> Integers:
        code = {level_key(level): index for index, level in enumerate(self.variable.levels)}
        for value, level in self.supply.levels.items():
            if self.variable.code(level) < 0:
                message = f'the mapping names "{level}", which is no level of the study'
                raise BadInput(message, code="unmapped-level", shareable=True)
            code[level_key(value)] = self.variable.code(level)
        spellings = [level_key(value) for value in self.supply.levels or self.variable.levels]
        if sorted(_TRUTH.get(key, -1) for key in spellings) == [False, True]:
            truth = {_TRUTH[key]: code[key] for key in spellings}
            code = {word: truth[meaning] for word, meaning in _TRUTH.items()} | code
        labelled = {level_key(value): level_key(label) for value, label in table.notes(column).levels.items()}
        code = dict.fromkeys(NO_VALUE - {"none"}, -1) | {v: code[n] for v, n in labelled.items() if n in code} | code
        code |= {level_key(value): -1 for value in self.missing}
        cells = table.cells(column)
        own = {cell: code.get(level_key(cell), -2) for cell in set(cells)}
        codes = np.array([*map(own.__getitem__, cells), -1], int)[rows]
        if (codes == -2).any():
            row = int(rows[codes == -2].min())
            remedy = f"Map it to one of {', '.join(self.variable.levels)}, or list it as missing"
            message = f'the level "{cells[row][:80]}" in {table.place(row, column)} is not mapped. {remedy}'
            error = Unmapped(message, code="unmapped-level")
            error.levels = {level_key(cell) for cell, found in own.items() if found == -2}
            raise error
        return codes
