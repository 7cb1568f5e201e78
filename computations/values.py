"""Wrappers that tell the release gate how to treat an array in a site step's reply."""

from dataclasses import dataclass
from typing import Literal, cast

from computations.arrays import Array


@dataclass(frozen=True)
class Bounded:
    values: Array
    bound: float
    bits: Literal[32, 64]


def bounded(values: Array, bound: float, bits: Literal[32, 64] = 64) -> Array:
    """Promise that no value exceeds `bound` in size, which must be the same at every site.

    The share then takes `bits` a value instead of 192, and each site's part is exact to
    bound × sites / 2^(bits − 2). The coordinator receives a plain array, hence the return type.
    """
    return cast(Array, Bounded(values, float(bound), bits))
