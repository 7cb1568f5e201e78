"""Canonical correlations of a covariance matrix, and their tests."""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from computations.arrays import Array


@dataclass
class Whitening:
    """One side's covariance C, shrunk to (1 − ridge) C + ridge I, on the directions in which C has variance."""

    transform: Array
    """Directions × columns. It turns the shrunk covariance into the identity."""
    damping: Array
    """The standard deviation of each transformed direction, which is 1 without a ridge."""

    @classmethod
    def of(cls, covariance: Array, ridge: float) -> "Whitening":
        variance, directions = np.linalg.eigh(covariance)
        real = variance > 1e-11 * max(variance[-1], 1)
        shrunk = (1 - ridge) * variance[real] + ridge
        return cls(directions.T[real] / np.sqrt(shrunk)[:, None], np.sqrt(variance[real] / shrunk))

    @property
    def rank(self) -> int:
        return len(self.damping)


@dataclass
class Canonical:
    strength: Array
    """The criterion that each pair maximises. Without a ridge it is the correlation."""
    correlation: Array
    x_weights: Array
    y_weights: Array
    """Pairs × columns, for variates of variance 1."""


def canonical_pairs(x: Whitening, y: Whitening, cross: Array) -> Canonical:
    left, strength, right = np.linalg.svd(x.transform @ cross @ y.transform.T, full_matrices=False)
    x_sd = np.linalg.norm(left.T * x.damping, axis=1, keepdims=True)
    y_sd = np.linalg.norm(right * y.damping, axis=1, keepdims=True)
    correlation = np.minimum(strength / (x_sd * y_sd)[:, 0], 1)
    return Canonical(strength, correlation, left.T @ x.transform / x_sd, right @ y.transform / y_sd)


def wilks_tests(correlation: Array, p: int, q: int, df: int) -> dict[str, Array]:
    """For each pair, the test that it and all later ones are zero, by Rao's F. `df` is n − 1 less the covariates."""
    log_wilks = np.cumsum(np.log(np.maximum(1 - correlation**2, 1e-16))[::-1])[::-1]
    a, b = p - np.arange(len(correlation)), q - np.arange(len(correlation))
    root = np.where(a**2 + b**2 > 5, np.sqrt(np.maximum(a**2 * b**2 - 4, 1) / np.maximum(a**2 + b**2 - 5, 1)), 1)
    df1, df2 = a * b, (df - (p + q + 1) / 2) * root - a * b / 2 + 1
    f = np.expm1(-log_wilks / root) * df2 / df1
    return {"wilks": np.exp(log_wilks), "f": f, "df1": df1, "df2": df2, "p": fdtrc(df1, df2, f)}


def rotation_test(strength: Array, x: Whitening, y: Whitening, df: int, draws: int, rng: np.random.Generator) -> Array:
    """How often the strongest pair of unrelated data reaches each strength, which controls the family-wise error.

    Rotating one side's rows at random keeps both covariances and breaks their link (Langsrud, 2005). The
    whitened cross products are then a corner of a random orthogonal matrix, so no records are needed.
    """
    large, small = (x, y) if x.rank >= y.rank else (y, x)
    strongest, rest = np.empty(draws), max(df - large.rank, 0)
    for draw in range(draws):
        corner = rng.standard_normal((large.rank, small.rank))
        # Bartlett's decomposition stands for the other rows, however many people there are.
        others = np.triu(rng.standard_normal((min(rest, small.rank), small.rank)))
        np.fill_diagonal(others, np.sqrt(rng.chisquare(rest - np.arange(len(others)))))
        factor = np.linalg.cholesky(corner.T @ corner + others.T @ others)
        cross = small.damping[:, None] * np.linalg.solve(factor, corner.T) * large.damping
        strongest[draw] = np.sqrt(np.linalg.eigvalsh(cross @ cross.T)[-1])
    return np.asarray((1 + (strongest >= strength[:, None] * (1 - 1e-9)).sum(axis=1)) / (1 + draws))
