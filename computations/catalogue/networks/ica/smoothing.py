"""Gaussian smoothing of a run, one volume at a time so that each stays in the processor's cache."""

import numpy as np

from computations.arrays import Array, Mask
from computations.layout import Grid


def _kernel(length: int, sigma: float) -> Array:
    """The matrix that smooths along one axis. A product with it is several times faster than a convolution."""
    offsets = np.subtract.outer(np.arange(length), np.arange(length)) / sigma
    return np.asarray(np.exp(-0.5 * offsets**2) * (np.abs(offsets) <= 4), np.float32)


def smoothed_changes(series: Array, mean: Array, brain: Mask, grid: Grid, fwhm: float) -> Array:
    """Time points × `brain`: the series less its mean, smoothed by `fwhm` mm, up to a constant factor.

    What lies outside the brain counts as unchanging. Surfaces are not smoothed.
    """
    if not fwhm or grid.surfaces:
        return np.asarray(series.compress(brain, axis=1) - mean[brain], np.float32)
    shape = grid.shape[::-1]
    box = tuple(slice(along.min(), along.max() + 1) for along in np.nonzero(brain.reshape(shape)))
    inside, level = brain.reshape(shape)[box], mean.reshape(shape)[box]
    sigmas = fwhm / np.sqrt(8 * np.log(2)) / grid.voxel_sizes[::-1]
    z, y, x = map(_kernel, inside.shape, sigmas)
    positions, outside = np.flatnonzero(inside), np.flatnonzero(~inside)
    changes, change = np.empty((len(series), len(positions)), np.float32), np.empty(inside.shape, np.float32)
    for volume, target in zip(series, changes, strict=True):
        with np.errstate(invalid="ignore"):
            np.subtract(volume.reshape(shape)[box], level, out=change)
        change.reshape(-1)[outside] = 0
        planes = y @ (change.reshape(-1, len(x)) @ x).reshape(change.shape)
        target[:] = (z @ planes.reshape(len(z), -1)).take(positions)
    return changes
