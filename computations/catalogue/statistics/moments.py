"""The one streamed pass in which a site reads its outcomes."""

from dataclasses import dataclass

import numpy as np

from computations.arrays import Array, Integers, Mask
from computations.cohort import Cohort


@dataclass
class Moments:
    """Of outcomes Y and a design X, each about its own mean."""

    rows: int
    mean: Array
    products: Array
    """(X − mean)ᵀ(Y − mean)."""
    squares: Array

    def select(self, columns: Mask) -> "Moments":
        return Moments(self.rows, self.mean[columns], self.products[:, columns], self.squares[columns])

    @property
    def varies(self) -> Mask:
        return np.asarray(self.squares > self.rows * (1e-14 * self.mean) ** 2)


def read_moments(cohort: Cohort, name: str, candidates: Mask) -> tuple[Moments, Integers]:
    x = cohort.design()
    weights = np.column_stack([np.ones(len(x)), x - x.mean(axis=0)])
    size = int(candidates.sum())
    sums, squares, shift = np.zeros((weights.shape[1], size)), np.zeros(size), None
    differing = _Differing(cohort.person, size)
    for rows, y in cohort.blocks(name, candidates):
        differing.add(rows, y)
        shift = y[0].copy() if shift is None else shift
        y -= shift  # Any of the values is near enough to the mean to keep the squares from cancelling.
        sums += weights[rows].T @ y
        squares += np.einsum("ij,ij->j", y, y)
    offset = sums[0] / len(x)
    products = sums[1:] - np.outer(weights[:, 1:].sum(axis=0), offset)
    return Moments(len(x), offset + shift, products, squares - sums[0] * offset), differing.total()


class _Differing:
    """Counts the people who differ from 0 and from 1 in each column. Rows come person by person."""

    def __init__(self, person: Integers, size: int) -> None:
        self._first_visit = np.diff(person, prepend=-1) != 0
        self._seen, self._now = np.zeros((2, 2, size), bool)
        # Adding bytes is several times faster than widening each row, so wide counts are updated seldom.
        self._recent, self._earlier = np.zeros((2, size), np.uint8), np.zeros((2, size), np.int32)

    def add(self, rows: slice, y: Array) -> None:
        for row, values in zip(range(rows.start, rows.stop), y, strict=True):
            now = self._seen if self._first_visit[row] else self._now
            np.not_equal(values, 0, out=now[0])
            np.not_equal(values, 1, out=now[1])
            if now is self._now:
                now &= ~self._seen
                self._seen |= now
            self._recent += now.view(np.uint8)
            if row % 255 == 254:
                self.total()

    def total(self) -> Integers:
        self._earlier += self._recent
        self._recent[:] = 0
        return self._earlier
