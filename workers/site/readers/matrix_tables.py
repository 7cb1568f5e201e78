"""Tables whose measurements are already one matrix, so that a wide variable costs no work for each column."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from computations.arrays import Array, Integers
from workers.site.readers.cells import Table
from workers.site.readers.workbook import as_text


class MatrixTable(Table):
    matrix: Array
    slots: Integers
    """For each column, its column in the matrix, or -1 if it is held as text."""
    odd: Mapping[int, Mapping[int, str]] = {}
    """By column and row, the cells of the matrix that are no plain numbers."""

    def cells(self, column: int, limit: int | None = None) -> Sequence[str]:
        if self.slots[column] < 0:
            return super().cells(column, limit)
        odd, values = self.odd.get(column, {}), self.matrix[:limit, self.slots[column]].tolist()
        return [odd.get(row, "") if value != value else self._spelt(value) for row, value in enumerate(values)]

    def _spelt(self, value: float) -> str:
        return as_text(value).replace(".", self.mark or ".")

    def numeric(self, columns: Sequence[int], missing: Collection[str] = ()) -> list[int]:
        given = np.append(~np.isnan(np.fmax.reduce(self.matrix, axis=0)), False)[self.slots[columns]]
        certain = (self._ready(columns) & given).tolist()
        return [
            column for column, sure in zip(columns, certain, strict=True) if sure or self.is_numeric(column, missing)
        ]

    def _ready(self, columns: Sequence[int]) -> np.ndarray:
        return np.asarray((self.slots[columns] >= 0) & ~np.isin(columns, list(self.odd)))

    def _plain(self, column: int) -> Array | None:
        if self.slots[column] < 0 or column in self.odd:
            return super()._plain(column)
        return self.matrix[:, self.slots[column]].copy()

    def _gather(self, columns: Sequence[int], rows: Integers) -> tuple[Array, Sequence[int]]:
        values, ready = np.empty((len(rows), len(columns))), self._ready(columns)
        slots, step = np.maximum(self.slots[columns], 0), max(1, 2**16 // max(self.matrix.shape[1], 1))
        for start in range(0, len(rows), step) if ready.any() else ():
            self.matrix[rows[start : start + step]].take(slots, axis=1, out=values[start : start + step], mode="clip")
        values[rows < 0] = np.nan
        return values, np.flatnonzero(~ready).tolist()
