"""Arithmetic on a site's calls, which stay packed four to a byte until a small tile of them is needed.

In a byte, low bits first: 00 is two copies of the file's first allele, 01 missing, 10 one copy, 11 none.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike, NDArray

from computations.arrays import Array, Integers, Mask
from computations.cohort import Genotypes
from computations.threads import blas_threads

READ_CALLS = 2**23
COUNT_CALLS = 2**22
TILE_BYTES = 2**21
"""Smaller tiles would suit the cache, but sites that share a process then mostly wait for its lock."""
_LOW_BITS = 0b01010101
_COPIES = np.array([2.0, 0, 1, 0])[(np.arange(256)[:, None] >> np.arange(0, 8, 2)) & 3]
"""For each byte, copies of the first allele."""


@dataclass(frozen=True)
class Calls:
    """The aligned variants, each counting copies of one allele that all sites agree on."""

    genotypes: Genotypes
    places: Integers
    reversed: Mask
    """Where the counted allele is the file's second."""

    @cached_property
    def _width(self) -> int:
        return int(4 * self.genotypes.packed(self.places[:1]).shape[1])

    def _read(self, variants: Integers, calls: int) -> Iterator[tuple[slice, NDArray[np.uint8]]]:
        """Tiles of about this many calls, cut from larger reads."""
        tile = max(calls // self._width, 1)
        read = tile * max(READ_CALLS // calls, 1)
        for start in range(0, len(variants), read):
            packed = self.genotypes.packed(self.places[variants[start : start + read]])
            for offset in range(0, len(packed), tile):
                rows = packed[offset : offset + tile]
                yield slice(start + offset, start + offset + len(rows)), rows

    def counts(self, variants: Integers, groups: Mask) -> Integers:
        """Groups × (two copies, one copy, none, missing) × variants. `groups` is groups × rows."""
        counts = np.empty((len(groups), 4, len(variants)), np.int32)
        bits = np.zeros((len(groups), 64 * -(-self._width // 32)), bool)
        bits[:, 2 * self.genotypes.samples] = groups
        selectors = np.packbits(bits, axis=1, bitorder="little").view("<u8")
        for part, packed in self._read(variants, COUNT_CALLS):
            words = np.zeros((len(packed), selectors.shape[1]), "<u8")
            words.view(np.uint8)[:, : packed.shape[1]] = packed
            shifted = words >> 1
            for target, selector in zip(counts, selectors, strict=True):
                low, high = words & selector, shifted & selector
                target[2, part] = _ones(low & high)
                target[1, part], target[3, part] = _ones(high) - target[2, part], _ones(low) - target[2, part]
        counts[:, 0] = groups.sum(axis=1)[:, None] - counts[:, 1:].sum(axis=1)
        return np.where(self.reversed[variants], counts[:, [2, 1, 0, 3]], counts)

    def in_file_order(self, rows: Array) -> Array:
        """A matrix with the cohort's rows where `dosages` has them, and zeros for the file's other samples."""
        placed = np.zeros((self._width, rows.shape[1]), order="F")
        placed[self.genotypes.samples] = rows
        return placed

    def dosages(self, variants: Integers, mean: Array, dtype: DTypeLike = float) -> Iterator[tuple[slice, Array]]:
        """Tiles of variants × the file's samples, with `mean` for a missing call. Each overwrites the last."""
        copies = _COPIES.astype(dtype)
        size = max(TILE_BYTES // (self._width * copies.itemsize), 1)
        buffer = np.empty((size, self._width // 4, 4), dtype)
        for part, packed in self._read(variants, max(COUNT_CALLS // (size * self._width), 1) * size * self._width):
            if len(turned := np.flatnonzero(self.reversed[variants[part]])):
                rows = packed[turned]
                packed[turned] = rows ^ (~(rows ^ (rows >> 1)) & _LOW_BITS) * 3
            gaps = _missing(packed)
            fill, starts = mean[part][gaps // self._width], range(0, len(packed), size)
            edges = np.searchsorted(gaps, np.array([*starts, len(packed)]) * self._width).tolist()
            for start, first, last in zip(starts, edges, edges[1:], strict=False):
                rows = packed[start : start + size]
                tile = copies.take(rows, axis=0, out=buffer[: len(rows)], mode="clip").reshape(len(rows), -1)
                if first < last:
                    tile.put(gaps[first:last] - start * self._width, fill[first:last])
                yield slice(part.start + start, part.start + start + len(rows)), tile

    @blas_threads(1)
    def products(self, variants: Integers, mean: Array, weights: Array) -> Array:
        """(dosages − mean) @ weights, for weights on the cohort's rows."""
        products, placed = np.empty((len(variants), weights.shape[1])), self.in_file_order(weights)
        for part, tile in self.dosages(variants, mean):
            np.matmul(tile, placed, out=products[part])
        return products - np.outer(mean, weights.sum(axis=0))


def _missing(packed: NDArray[np.uint8]) -> Integers:
    """Where calls are missing, counting along the rows."""
    bits = np.asarray(packed & ~(packed >> 1) & _LOW_BITS, np.uint8).ravel()
    holders = np.flatnonzero(bits != 0)
    within = np.flatnonzero(np.unpackbits(bits[holders], bitorder="little").view(bool))
    return np.asarray(4 * holders[within >> 3] + (within >> 1 & 3))


def _ones(words: NDArray[np.uint64]) -> Integers:
    return np.asarray(np.einsum("ij->i", np.bitwise_count(words), dtype=np.int32))
