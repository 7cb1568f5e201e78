"""Finding privately where the training people's features lie within their bounds, which are often far too wide.

The centre and the clipping radius are narrowed in turn, as in CoinPress (Biswas, Dong, Kamath and Ullman
2020). The step's parameters must have `features` and `holdout`. All is in the units of `within_bounds`.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from computations.arrays import Array, Mask
from computations.cohort import Cohort
from computations.contract import site_step
from computations.opening import held_out_rows
from computations.private import noise_sd, visit_weights, within_bounds
from computations.sites import Sites
from computations.values import noised

COUNT, RADIUS, CENTRE, SPREAD = 0.015, 0.015, 0.07, 0.06
PASSES = 2
ROUNDS = 3 + 2 * PASSES
_OCTAVES = 2.0
"""A radius is sought within this many doublings of half the last one."""


def part_of(cohort: Cohort, held_out: bool) -> Mask:
    held = held_out_rows(cohort)
    return np.full(len(cohort), not held_out) if held is None else held == held_out


def features_of(cohort: Cohort, held_out: bool = False) -> tuple[Array, Array]:
    """The training or the held-out rows, and their weights as a column. Each feature is in one piece, for speed."""

    def read() -> list[tuple[Array, Array]]:
        x, weight = within_bounds(cohort, cohort.parameters.features), visit_weights(cohort)
        parts = (part_of(cohort, held) for held in (False, True))
        return [(x.T.compress(rows, axis=1).T, weight[rows, None]) for rows in parts]

    return cohort.cached("scaling.features", read)[held_out]


def scaled(x: Array, centre: Array, scale: Array | float) -> Array:
    """The centre's arrays are forced to one row, or whether they fit would tell how many rows `x` has."""
    offset = np.subtract(x, np.reshape(centre, x.shape[1]), dtype=float)
    return np.asarray(np.divide(offset, np.broadcast_to(scale, x.shape[1]), out=offset))


def octaves(lengths: Array, guess: float, reach: float) -> Array:
    """How many doublings each length is from the guess, within ±reach."""
    return np.asarray(np.log2(np.clip(lengths / float(guess), 2**-reach, 2**reach)))


@site_step.sum("A noised count of the people trained on", once=True)
def training_people(cohort: Cohort) -> Array:
    return noised(features_of(cohort)[1][:, 0], 1, COUNT, "training")


@site_step.sum("Noised sums of the features and of their distances from the centre, to set their scale")
def feature_sums(cohort: Cohort, what: str, centre: Array, radius: float, share: float) -> Array:
    x, weight = features_of(cohort)
    offset = scaled(x, centre, radius)
    length = np.sqrt(np.einsum("ij,ij->i", offset, offset))[:, None]
    if what == "radius":
        return noised(weight * octaves(length, 0.5, _OCTAVES) / _OCTAVES, 1, share, "training")
    rows, shortest = (offset, 1) if what == "centre" else (np.abs(offset, out=offset), 1e-12)
    rows *= weight / np.maximum(length, shortest)
    return noised(rows, 1, share, "training")


SITE_STEPS = (training_people, feature_sums)


@dataclass
class Scaling:
    """(x − centre) / scale has a length near 1."""

    people: float
    centre: Array
    scale: Array
    spent: float
    """The share of the budget that it took, at most 0.27."""

    def unscaled(self, weights: Array) -> Array:
        """Weights on the scaled features, the intercept last, as weights on x."""
        slopes = weights[:-1] / self.scale
        return np.append(slopes, weights[-1] - slopes @ self.centre)


async def private_scaling(sites: Sites, parameters: Any) -> Scaling:
    size = sites.layouts[parameters.features].size
    people = max(float(await sites.sum(training_people)), 2 * noise_sd(sites, parameters, 1, COUNT), 1)
    centre, radius, spent = np.zeros(size), math.sqrt(size), COUNT

    def noise(share: float) -> float:
        return noise_sd(sites, parameters, 1, share) / people

    async def mean(what: str, share: float) -> Array:
        nonlocal spent
        spent += share
        return await sites.sum(feature_sums, what, centre, radius, share) / people

    async def narrowed() -> float:
        found = shrunk(await mean("radius", RADIUS), noise(RADIUS), 0.5)
        return float(min(radius / 2 * 2 ** (_OCTAVES * np.clip(found[0], -1, 1)), 2 * math.sqrt(size)))

    radius = await narrowed()
    for _ in range(PASSES):
        move = shrunk(await mean("centre", CENTRE), noise(CENTRE))
        centre = np.clip(centre + radius * move, -1, 1)
        if np.linalg.norm(move) < 0.4:
            break
        radius = await narrowed()

    relative = np.ones(size)
    if size > 1 and noise(SPREAD) * math.sqrt(size) < 0.5:
        spread = await mean("spread", SPREAD)
        spread = spread.mean() + shrunk(spread - spread.mean(), noise(SPREAD))
        spread = np.maximum(spread, max(2 * noise(SPREAD), 1e-3 / math.sqrt(size)))
        relative = spread / np.sqrt(np.mean(spread**2))
    return Scaling(people, centre, radius * relative, spent)


def shrunk(estimate: Array, noise: float, expected: float | None = None) -> Array:
    """Pull a noisy vector towards zero, by the size `expected` of its entries or else by the size that they show."""
    signal = max(float(np.mean(estimate**2)) - noise**2, 0) if expected is None else expected**2
    return np.asarray(estimate * signal / (signal + noise**2))
