"""Coordinates in which to search for the covariance ΛΛᵀ of random effects, for many outcomes at once.

A point has principal axes, and the inverse hyperbolic sine of the standard deviation along each: even
about zero, so that no bound is needed, and like a logarithm far from it. Steps are taken in the point's
own axes, where the deviance stays well scaled even if effects are large and all but perfectly correlated.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from computations.arrays import Array, Mask

AT_ZERO = 1e-3


class VarianceSpace:
    """Effects are correlated within blocks of these sizes. A point is (axes, then a row of spreads) × effects."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self._blocks = [slice(*ends) for ends in itertools.pairwise([0, *itertools.accumulate(sizes)])]
        self._effects = sum(sizes)
        self._entries = [
            (i, j) for block in self._blocks for i in range(block.start, block.stop) for j in range(block.start, i + 1)
        ]

    @property
    def dimensions(self) -> int:
        return len(self._entries)

    def start(self, outcomes: int) -> Array:
        point = np.vstack([np.eye(self._effects), np.full(self._effects, 1.5)])
        return np.repeat(point[:, :, None], outcomes, axis=2)

    def factors(self, points: Array, steps: Array) -> Array:
        """Λ as effects × effects × trials × outcomes, after steps given as dimensions × trials × outcomes."""
        axes, spread = points[:-1], points[-1]
        triangle = np.zeros((self._effects, self._effects, steps.shape[1], points.shape[2]))
        for (i, j), step in zip(self._entries, steps, strict=True):
            triangle[i, j] = np.sinh(spread[i] + step) if i == j else step * np.cosh(spread[i])
        return np.asarray(np.einsum("abm,bctm->actm", axes, triangle))

    def move(self, points: Array, steps: Array) -> Array:
        factors, moved = self.factors(points, steps[:, None])[:, :, 0], np.zeros_like(points)
        for block in self._blocks:
            own = np.moveaxis(factors[block, block], 2, 0)
            axes, sd = np.linalg.svd(own)[:2] if own.shape[1] > 1 else (np.ones_like(own), np.abs(own[:, 0]))
            moved[block, block], moved[-1, block] = np.moveaxis(axes, 0, 2), np.arcsinh(sd.T)
        return moved


def is_singular(points: Array) -> Mask:
    return np.asarray((points[-1] < AT_ZERO).any(axis=0))


def factor_at(points: Array) -> Array:
    """Λ as effects × effects × outcomes, with a spread that has converged on zero set to it."""
    return np.asarray(points[:-1] * np.where(points[-1] < AT_ZERO, 0, np.sinh(points[-1])))
