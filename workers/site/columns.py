"""From the columns of tables to a study's numbers, features and categories."""

import itertools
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
    barred: Callable[[str], Mask | None]
    """The subjects who are excluded from a column, if any are."""
    first_wins: bool

    def supplied(self, name: str) -> Supplied:
        if self.variable.type == "category":
            return Categories(self._agreed(self.supply.column or name, self._codes))
        if self.variable.type == "number":
            return self._features([self.supply.column or name], Layout(names=(name,), keys=(name,)))
        wanted = self.variable.columns
        held = [
            one.table.columns[column]
            for one in (self.joined if not wanted or any(map(is_pattern, wanted)) else ())
            for column in one.table.numeric(one.value_columns, self.missing)
        ]
        names = choose(held, wanted, self.joined[0].table.label)
        return self._features(names, Layout(names=tuple(names), keys=keys_of(names)))

    def _features(self, names: Sequence[str], layout: Layout) -> Numbers:
        if len(self.joined) == 1:
            values, rows = self._read(self.joined[0], names, may_share=True)
            return Numbers(values, layout, rows)
        values = np.empty((len(self.joined[0].rows), len(names)))
        holders = np.array([[one.table.has(name) for name in names] for one in self.joined])
        for one, own in zip(self.joined, holders & (holders.sum(axis=0) == 1), strict=True):
            values[:, own] = self._numbers(one, list(itertools.compress(names, own)))
        for position in np.flatnonzero(holders.sum(axis=0) != 1).tolist():
            values[:, position] = self._agreed(names[position], lambda one, name: self._numbers(one, [name])[:, 0])
        return Numbers(values, layout)

    def _agreed(self, name: str, read: Callable[[Joined, str], np.ndarray]) -> np.ndarray:
        """A column for every subject. Tables may share one, as both hemispheres' share eTIV, if they agree."""
        first, *others = [one for one in self.joined if one.table.has(name)] or self.joined[:1]
        found = read(first, name)
        for other in () if self.first_wins else others:
            again = read(other, name)
            differs = (first.rows >= 0) & (other.rows >= 0) & (abs(found - again) > 1e-5 * abs(found))
            for subject in np.flatnonzero(differs):
                places = (one.table.place(one.rows[subject], one.table.find(name)) for one in (first, other))
                raise BadInput(f"{' differs from '.join(places)}. Map one of the tables", code="ambiguous")
            found = np.where((first.rows < 0) & (other.rows >= 0), again, found)
        return found

    def _numbers(self, one: Joined, names: Sequence[str]) -> Array:
        return self._read(one, names, may_share=False)[0]

    def _read(self, one: Joined, names: Sequence[str], may_share: bool) -> tuple[Array, Integers]:
        """The values, and each subject's row of them. They are the table's own where nothing has to be changed."""
        table, columns = one.table, one.table.find_all(names)
        barred = {column: mask for column in columns if (mask := self.barred(table.columns[column])) is not None}
        multiply_by, divide_by = np.array(self.supply.multiply_by), self.supply.divide_by
        if multiply_by == divide_by == 1 and self.variable.unit and table.sidecar:
            multiply_by = np.array([units.factor(table.notes(column).unit, self.variable.unit) for column in columns])
        unscaled = (multiply_by == 1).all() and divide_by == 1
        shares = may_share and unscaled and not barred and not self.variable.valid
        values, rows = table.held(columns, self.missing) if shares else None, one.rows
        if values is None:
            values, rows = table.numbers(columns, self.missing, rows, barred), np.arange(len(rows))
        converted = values if unscaled else values * multiply_by / divide_by
        if valid := self.variable.valid:
            outside = (converted < valid[0]) | (converted > valid[1])
            values[outside] = converted[outside] = np.nan
        if table.is_typed and values.size:
            self._refuse_codes(one, columns, values, rows)
        return converted, rows

    def _refuse_codes(self, one: Joined, columns: Sequence[int], values: Array, rows: Integers) -> None:
        # 99 is too often a measurement among features, and a range that admits it has said that it is one.
        suspects = (*CODES, 99) if self.variable.type == "number" and not self.variable.valid else CODES
        used = np.bincount(rows[rows >= 0], minlength=len(values)) > 0
        where = bool(used.all()) or used[:, None]
        extremes = [pick.reduce(values, axis=0, where=where, initial=np.nan) for pick in (np.fmin, np.fmax)]
        for position in np.flatnonzero(np.equal.outer(suspects, extremes).any(axis=(0, 1))).tolist():
            own = np.where(rows < 0, np.nan, values[rows, position])
            for code in sorted(set(likely_codes(own, suspects)) - set(self.measured)):
                place = one.table.place(one.rows[own == code].min(), columns[position])
                remedy = "List it under missing, or under measured if it is a measurement"
                raise BadInput(
                    f"{code:g} in {place} looks like a code for a missing value. {remedy}", code="missing-code"
                )

    def _codes(self, one: Joined, name: str) -> Integers:
        table, column = one.table, one.table.find(name)
        rows = one.rows if (barred := self.barred(table.columns[column])) is None else np.where(barred, -1, one.rows)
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
        cells = table.labels(column)
        own = {cell: code.get(level_key(cell), -2) for cell in set(cells)}
        codes = np.append(np.fromiter(map(own.__getitem__, cells), int, len(cells)), -1)[rows]
        if (codes == -2).any():
            row = int(rows[codes == -2].min())
            remedy = f"Map it to one of {', '.join(self.variable.levels)}, or list it as missing"
            message = f'the level "{cells[row][:80]}" in {table.place(row, column)} is not mapped. {remedy}'
            error = Unmapped(message, code="unmapped-level")
            error.levels = {level_key(cell) for cell, found in own.items() if found == -2}
            raise error
        return codes
