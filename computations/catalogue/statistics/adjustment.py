"""p values adjusted for testing many outcomes. NaN marks an outcome that was not tested."""

import numpy as np

from computations.arrays import Array


def false_discovery(p: Array) -> Array:
    """Benjamini and Hochberg (1995)."""
    tested = int(np.isfinite(p).sum())
    order = np.argsort(p)[:tested]
    adjusted = np.full(p.shape, np.nan)
    adjusted[order] = np.minimum.accumulate((p[order] * tested / np.arange(1, tested + 1))[::-1])[::-1]
    return adjusted


def holm(p: Array) -> Array:
    """Holm (1979), which holds the family-wise error under any dependence."""
    tested = int(np.isfinite(p).sum())
    order = np.argsort(p)[:tested]
    adjusted = np.full(p.shape, np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(tested, 0, -1)), 1)
    return adjusted
