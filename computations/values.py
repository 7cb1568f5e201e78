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


Among = Literal["everyone", "training", "held out"]
"""Whose data a private value depends on. The step's `holdout` and `seed` tell the last two apart.
Nobody is in both, so each of the two can spend all that "everyone" has left."""


@dataclass(frozen=True)
class Noised:
    values: Array
    clip: float
    share: float
    among: Among
    by_row: bool


def noised(rows: Array, clip: float, share: float, among: Among = "everyone") -> Array:
    """The private sum of `rows`, whose first axis runs over the cohort's rows `among` those named.

    The gate adds up each person's rows, clips that to the length `clip`, sums, and adds this site's
    part of the noise. `share` is the fraction of the step's budget that it spends; the gate refuses once
    the shares pass 1. A row may depend only on its own person and on earlier totals. The other axes,
    `clip` and `share` must not depend on the data. There may be no rows at all. Whether the step
    fails must not depend on their number either, so never broadcast an argument against them unchecked.
    """
    return cast(Array, Noised(rows, float(clip), float(share), among, by_row=True))


def noised_total(total: Array, sensitivity: float, share: float, among: Among = "everyone") -> Array:
    """As `noised`, where the rows are too many to hold: one person changes `total` by at most this length."""
    return cast(Array, Noised(total, float(sensitivity), float(share), among, by_row=False))


@dataclass(frozen=True)
class Perturbed:
    values: Array
    share: float
    among: Among


def perturbed(values: Array, share: float, among: Among = "everyone") -> Array:
    """Promise that the site step has itself made `values` private, at `share` of the step's epsilon.

    This is for a `collect`. With a share of zero, the gate sends zeros.
    """
    return cast(Array, Perturbed(values, float(share), among))
