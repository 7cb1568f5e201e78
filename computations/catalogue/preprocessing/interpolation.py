"""Linear interpolation, most of the work of preprocessing. Images that share points share their indices and weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from computations.arrays import Array

BLOCK = 2**17
"""Points at a time, which stay in the processor's cache and yet are worth a thread's turn."""


def trilinear(images: Sequence[NDArray[Any]] | NDArray[Any], voxels: Array) -> Array:
    """Images of one shape × the points at these 3 × … voxel coordinates. Beyond an edge, values are those at it."""
    shape = np.array(images[0].shape)
    flat, points = [np.ascontiguousarray(one, np.float32).ravel() for one in images], voxels.reshape(3, -1)
    strides = (np.array([shape[1] * shape[2], shape[2], 1]) * (shape > 1)).tolist()
    last = (shape[:, None] - 1).astype(np.float32)
    values = np.empty((len(flat), points.shape[1]), np.float32)
    for start in range(0, points.shape[1], BLOCK):
        shares = np.clip(points[:, start : start + BLOCK], 0, last, dtype=np.float32)
        corners = np.minimum(np.floor(shares), np.maximum(last - 1, 0))
        shares -= corners
        i, j, k = corners.astype(np.int32)
        index = (i * strides[0] + j * strides[1] + k).astype(np.intp)
        for row, one in zip(values, flat, strict=True):
            row[start : start + BLOCK] = _between(one, index, strides, shares)
    return values.reshape(len(flat), *voxels.shape[1:])


def _between(flat: Array, index: NDArray[np.intp], strides: list[int], shares: Array) -> Array:
    """Interpolate along the first of the axes that are left."""
    if not strides:
        return flat.take(index, mode="wrap")
    low, high = (_between(flat[offset:], index, strides[1:], shares[1:]) for offset in (0, strides[0]))
    high -= low
    high *= shares[0]
    high += low
    return high
