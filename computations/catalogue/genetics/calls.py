"""Arithmetic on a site's calls, which stay packed four to a byte until a tile fits the processor's cache.

In a byte, low bits first: 00 is two copies of the file's first allele, 01 missing, 10 one copy, 11 none.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from computations.arrays import Array, Integers, Mask
from computations.cohort import Genotypes

READ_CALLS = 2**21
TILE_CALLS = 2**16
_CODES = (np.arange(256)[:, None] >> np.arange(0, 8, 2)) & 3
_COPIES, _MISSING = np.array([2.0, 0, 1, 0])[_CODES], np.array([0.0, 1, 0, 0])[_CODES]


@dataclass(frozen=True)
class Calls:
    """The aligned variants, each counting copies of one allele that all sites agree on."""

    genotypes: Genotypes
    places: Integers
    reversed: Mask
    """Where the counted allele is the file's second."""

    def _read(self, variants: Integers, calls: int) -> Iterator[tuple[slice, NDArray[np.uint8]]]:
        """Tiles of about this many calls, cut from larger reads."""
        width = 4 * self.genotypes.packed(self.places[:1]).shape[1]
        read, tile = max(READ_CALLS // width, 1), max(calls // width, 1)
        for start in range(0, len(variants), read):
            packed = self.genotypes.packed(self.places[variants[start : start + read]])
            for offset in range(0, len(packed), tile):
                rows = packed[offset : offset + tile]
                yield slice(start + offset, start + offset + len(rows)), rows

    def counts(self, variants: Integers, groups: Mask) -> Integers:
        """Groups × (two copies, one copy, none, missing) × variants. `groups` is groups × rows."""
        counts, selectors = np.empty((len(groups), 4, len(variants)), np.int32), None
        for part, packed in self._read(variants, READ_CALLS):
            words = np.zeros((len(packed), -(-packed.shape[1] // 8)), "<u8")
            words.view(np.uint8)[:, : packed.shape[1]] = packed
            if selectors is None:
                bits = np.zeros((len(groups), 64 * words.shape[1]), bool)
                bits[:, 2 * self.genotypes.samples] = groups
                selectors = np.packbits(bits, axis=1, bitorder="little").view("<u8")
            shifted = words >> 1
            for target, selector in zip(counts, selectors, strict=True):
                low, high = words & selector, shifted & selector
                target[2, part] = _ones(low & high)
                target[1, part], target[3, part] = _ones(high) - target[2, part], _ones(low) - target[2, part]
        counts[:, 0] = groups.sum(axis=1)[:, None] - counts[:, 1:].sum(axis=1)
        return np.where(self.reversed[variants], counts[:, [2, 1, 0, 3]], counts)

    def dosages(self, variants: Integers, mean: Array) -> Iterator[tuple[slice, Array]]:
        """Tiles of variants × rows, with `mean` for a missing call."""
        samples, turned = self.genotypes.samples, self.reversed[variants]
        values = np.column_stack([2.0 * ~turned, mean, np.ones(len(mean)), 2.0 * turned])
        for part, packed in self._read(variants, TILE_CALLS):
            tables = values[part][:, _CODES].reshape(-1, 4)
            tile = tables.take(packed + 256 * np.arange(len(packed))[:, None], axis=0)
            yield part, tile.reshape(len(packed), -1).take(samples, axis=1)

    def products(self, variants: Integers, mean: Array, weights: Array) -> Array:
        """(`dosages` − mean) @ weights, without putting the calls in the order of the rows."""
        turned = self.reversed[variants]
        own_mean = np.where(turned, 2 - mean, mean)[:, None]
        products, padded = np.empty((len(variants), weights.shape[1])), None
        for part, packed in self._read(variants, TILE_CALLS):
            if padded is None:
                padded = np.zeros((4 * packed.shape[1], weights.shape[1]), order="F")
                padded[self.genotypes.samples] = weights
            products[part] = _COPIES.take(packed, axis=0).reshape(len(packed), -1) @ padded
            if (packed & ~(packed >> 1) & 0b01010101).any():
                products[part] += own_mean[part] * (_MISSING.take(packed, axis=0).reshape(len(packed), -1) @ padded)
        products -= own_mean * weights.sum(axis=0)
        products[turned] *= -1
        return products


def _ones(words: NDArray[np.uint64]) -> Integers:
    return np.asarray(np.bitwise_count(words).sum(axis=1, dtype=np.int32))
