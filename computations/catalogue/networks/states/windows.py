"""Connectivity in tapered sliding windows (Allen et al., 2014)."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from computations.arrays import Array, Integers, Mask

LARGEST_CORRELATION = 0.999
"""Fisher's z of a copied region is infinite, and near 1 it would outweigh all other connections."""
BLOCK_VALUES = 2**20


def taper(width: int, blur: float) -> Array:
    """A rectangle of `width` points, convolved with a Gaussian whose σ is `blur` × `width`, out to 2σ."""
    if not (sigma := blur * width):
        return np.ones(width)
    offsets = np.arange(-math.ceil(2 * sigma), math.ceil(2 * sigma) + 1)
    return np.convolve(np.ones(width), np.exp(-0.5 * (offsets / sigma) ** 2))


def varying(series: Array) -> Mask:
    """The columns that are numbers throughout, and change by more than rounding."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.ptp(series, axis=0) > 1e-12 * np.abs(series).max(axis=0))


def standard_series(series: Array) -> Array:
    """z scores over time. A column that is constant or has gaps becomes zero, and correlates with nothing."""
    usable = varying(series)
    values = np.where(usable, series, 0).astype(float)
    values -= values.mean(axis=0)
    return np.asarray(values / np.where(usable, values.std(axis=0), 1))


def fisher_z(correlations: Array) -> Array:
    return np.asarray(np.arctanh(np.clip(correlations, -LARGEST_CORRELATION, LARGEST_CORRELATION)))


def window_connectivity(series: Array, width: int, blur: float, stride: int) -> Iterator[Array]:
    """Windows × pairs of regions, a block at a time: Fisher's z of the weighted correlations.

    There is a window wherever the rectangle fits. What the taper adds beyond either end has no weight.
    """
    shape = taper(width, blur)
    margin, regions = (len(shape) - width) // 2, series.shape[1]
    padded = np.zeros((len(series) + 2 * margin, regions + 1), np.float32)
    padded[margin : margin + len(series)] = np.column_stack([standard_series(series), np.ones(len(series))])
    views = sliding_window_view(padded, len(shape), axis=0)[::stride].transpose(0, 2, 1)
    pairs = np.flatnonzero(np.triu(np.ones((regions, regions), bool), 1))
    step = max(1, BLOCK_VALUES // (regions * max(regions, len(shape))))
    for first in range(0, len(views), step):
        values, inside = views[first : first + step, :, :-1], views[first : first + step, :, -1]
        weights = (inside * shape / (inside @ shape)[:, None]).astype(np.float32)
        x = values - weights[:, None] @ values
        x *= np.sqrt(weights)[:, :, None]
        variance = np.einsum("wtr,wtr->wr", x, x)
        x *= ((variance > 1e-10) / np.sqrt(np.maximum(variance, 1e-10)))[:, None]
        # With a copy, numpy calls the general matrix product, which is faster at this size than the symmetric one.
        yield fisher_z((x.transpose(0, 2, 1) @ x.copy()).reshape(len(x), -1).take(pairs, axis=1))


def exemplars(spread: Array) -> Integers:
    """The windows at which the variance across connections has a local maximum; at least one."""
    peaks = np.flatnonzero((spread[1:-1] > spread[:-2]) & (spread[1:-1] >= spread[2:])) + 1
    return peaks if peaks.size else np.array([spread.argmax()])


def square(pairs: Array, regions: Mask, diagonal: float) -> Array:
    """Symmetric matrices from the pairs among `regions`. Other regions have zeros."""
    rows, columns = np.nonzero(np.triu(np.outer(regions, regions), 1))
    matrices = np.tile(diagonal * np.eye(len(regions)), (*pairs.shape[:-1], 1, 1))
    matrices[..., rows, columns] = matrices[..., columns, rows] = pairs
    return matrices
