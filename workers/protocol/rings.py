"""Fixed-point rings. An array of n values is held as limbs × n unsigned words, low limb first.

Wrap-around is invisible in a total, so each site checks its values against the range divided by
the number of sites. Nothing is ever clipped.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from computations.errors import Problem

RingName = Literal["wide", "whole", "count", "bounded32", "bounded64"]
Words = NDArray[np.unsignedinteger[Any]]

# 113 fractional bits keep double precision at 1e-18, and leave a range of ±2^78, about 3e23.
FRACTION_BITS = 113
_WORD = 2.0**64


def _require_within(values: NDArray[Any], limit: float) -> None:
    if values.size and not (-limit <= values.min() and values.max() <= limit):
        if not np.isfinite(values).all():
            raise Problem("a sum is not a finite number", code="not-finite", shareable=True)
        message = f"a sum is beyond ±{limit:.3g}, the range of the secure sum; use larger units"
        raise Problem(message, code="overflow", shareable=True)


@dataclass(frozen=True)
class Ring:
    """Integers modulo 2^32 or 2^64."""

    dtype: np.dtype[Any]
    limbs: int = 1

    @property
    def signed(self) -> np.dtype[Any]:
        return np.dtype(f"<i{self.dtype.itemsize}")

    def add(self, total: Words, other: Words) -> None:
        total += other

    def subtract(self, total: Words, other: Words) -> None:
        total -= other

    def encode(self, values: NDArray[Any], out: Words, sites: int, bound: float) -> None:
        _require_within(values, np.iinfo(self.signed).max // sites)
        out[0].view(self.signed)[:] = values

    def decode(self, words: Words, sites: int, bound: float) -> NDArray[Any]:
        return words[0].view(self.signed).astype(np.int64)


class BoundedRing(Ring):
    def resolution(self, sites: int, bound: float) -> float:
        return bound * sites / 2.0 ** (8 * self.dtype.itemsize - 2)

    def encode(self, values: NDArray[Any], out: Words, sites: int, bound: float) -> None:
        _require_within(values, bound)
        out[0].view(self.signed)[:] = np.rint(np.multiply(values, 1 / self.resolution(sites, bound), dtype=float))

    def decode(self, words: Words, sites: int, bound: float) -> NDArray[Any]:
        return words[0].view(self.signed) * self.resolution(sites, bound)


class WideRing(Ring):
    """Two's complement modulo 2^192. Limbs carry, since separate limb totals would say more than the total."""

    def add(self, total: Words, other: Words) -> None:
        total += other
        carry = total[:2] < other[:2]
        total[1] += carry[0]
        total[2] += carry[1] | (carry[0] & (total[1] == 0))

    def subtract(self, total: Words, other: Words) -> None:
        borrow = total[:2] < other[:2]
        total -= other
        total[2] -= borrow[1] | (borrow[0] & (total[1] == 0))
        total[1] -= borrow[0]

    def encode(self, values: NDArray[Any], out: Words, sites: int, bound: float) -> None:
        _require_within(values, 0.999 * 2.0 ** (191 - FRACTION_BITS) / sites)
        rest = np.abs(values, dtype=float) * 2.0 ** (FRACTION_BITS - 128)
        for limb in (2, 1, 0):
            whole = np.floor(rest)
            out[limb] = whole
            rest = (rest - whole) * _WORD
        _negate(out, values < 0)

    def decode(self, words: Words, sites: int, bound: float) -> NDArray[Any]:
        negative = words[2].view(np.int64) < 0
        size = words.copy()
        _negate(size, negative)
        magnitude = ((size[0] / _WORD + size[1]) / _WORD + size[2]) * 2.0 ** (128 - FRACTION_BITS)
        return np.where(negative, -magnitude, magnitude)


def _negate(words: Words, where: NDArray[np.bool_]) -> None:
    words ^= -where.astype(np.uint64)
    carry = where
    for limb in words:
        limb += carry
        carry = carry & (limb == 0)


RINGS: dict[RingName, Ring] = {
    "wide": WideRing(np.dtype("<u8"), limbs=3),
    "whole": Ring(np.dtype("<u8")),
    "count": Ring(np.dtype("<u4")),
    "bounded32": BoundedRing(np.dtype("<u4")),
    "bounded64": BoundedRing(np.dtype("<u8")),
}
