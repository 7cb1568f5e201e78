"""Tables whose measurements are already one matrix, so that a wide variable costs no work for each column."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from computations.arrays import Array, Integers
from workers.site.readers.cells import Table, blank, codes_of
from workers.site.readers.workbook import as_text


class MatrixTable(Table):
    matrix: Array
    slots: Integers
    """For each column, its column in the matrix, or -1 if it is held as text."""
    odd: Mapping[int, Mapping[int, str]] = {}
    """By column and row, the cells of the matrix that are no plain numbers."""
    unsure: Sequence[int] = ()
    """The columns for which the matrix is not the whole answer."""

    def cells(self, column: int, limit: int | None = None) -> Sequence[str]:
        if self.slots[column] < 0:
            return super().cells(column, limit)
        odd, values = self.odd.get(column, {}), self.matrix[:limit, self.slots[column]].tolist()
        return [odd.get(row, "") if value != value else self._spelt(value) for row, value in enumerate(values)]

    def _spelt(self, value: float) -> str:
        return as_text(value).replace(".", self.mark or ".")

    def numeric(self, columns: Sequence[int], missing: Collection[str] = ()) -> list[int]:
        blank(first := self.matrix[:16].copy(), missing)
        given = np.append(~np.isnan(first).all(axis=0), False)[self.slots[columns]]
        certain = (self._ready(columns) & given).tolist()
        return [
            column for column, sure in zip(columns, certain, strict=True) if sure or self.is_numeric(column, missing)
        ]

    def is_numeric(self, column: int, missing: Collection[str] = ()) -> bool:
        if self.slots[column] < 0 or column in self.unsure:
            return super().is_numeric(column, missing)
        return bool(self.columns[column]) and not np.isnan(self.parse(column, missing)[0]).all()

    def _ready(self, columns: Sequence[int]) -> np.ndarray:
        ready = self.slots >= 0
        ready[list(self.unsure)] = False
        return ready[list(columns)]

    def held(self, columns: Sequence[int], missing: Collection[str]) -> Array | None:
        slots = self.slots[list(columns)]
        if not (self._ready(columns).all() and (np.diff(slots) == 1).all()):
            return None
        values = self.matrix[:, slots[0] : slots[-1] + 1]
        values.flags.writeable = False
        return None if any((values == code).any() for code in codes_of(missing)) else values

    def _plain(self, column: int) -> Array | None:
        if self.slots[column] < 0 or column in self.unsure:
            return super()._plain(column)
        return self.matrix[:, self.slots[column]].copy()

    def _gather(self, columns: Sequence[int], rows: Integers) -> tuple[Array, Sequence[int]]:
        values, ready = np.empty((len(rows), len(columns))), self._ready(columns)
        slots, step = np.maximum(self.slots[columns], 0), max(1, 2**16 // max(self.matrix.shape[1], 1))
        for start in range(0, len(rows), step) if ready.any() else ():
            self.matrix[rows[start : start + step]].take(slots, axis=1, out=values[start : start + step], mode="clip")
        values[rows < 0] = np.nan
        return values, np.flatnonzero(~ready).tolist()
