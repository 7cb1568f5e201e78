"""The one streamed pass in which a site reads its outcomes."""

from dataclasses import dataclass

import numpy as np

from computations.arrays import Array, Integers, Mask
from computations.catalogue.statistics.differing import Differing
from computations.cohort import Cohort

_CACHED_VALUES = 2**16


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


def read_moments(cohort: Cohort, name: str, candidates: Mask, into: Array | None = None) -> tuple[Moments, Integers]:
    """With the counts of `Differing`. `into` receives the values, for a caller who would have to read them again."""
    x = cohort.design()
    weights = np.column_stack([np.ones(len(x)), x - x.mean(axis=0)])
    size = int(candidates.sum())
    sums, squares, shift = np.zeros((weights.shape[1], size)), np.zeros(size), None
    differing = Differing(size)
    for rows, block in cohort.blocks(name, candidates):
        differing.add(cohort.person[rows], block)
        if into is not None:
            into[rows] = block
        # Any of the values is near enough to the mean to keep the squares from cancelling.
        shift = block[0].copy() if shift is None else shift
        width = max(_CACHED_VALUES // len(block), 256)
        for part in (slice(start, start + width) for start in range(0, size, width)):
            y = block[:, part] - shift[part]
            sums[:, part] += weights[rows].T @ y
            squares[part] += np.einsum("ij,ij->j", y, y)
    offset = sums[0] / len(x)
    products = sums[1:] - np.outer(weights[:, 1:].sum(axis=0), offset)
    return Moments(len(x), offset + shift, products, squares - sums[0] * offset), differing.counts
