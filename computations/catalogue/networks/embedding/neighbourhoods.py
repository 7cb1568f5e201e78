"""Reference points from pooled summaries: the means of small neighbourhoods of people, whatever their site.

The people are halved again and again, each part across its own main direction. Any two parts are
nested or apart, so no totals can be combined into one over fewer people than a part holds.
"""

from collections.abc import Iterator

import numpy as np

from computations.arrays import Array, Integers
from computations.cohort import Cohort
from computations.contract import site_step
from computations.errors import Refusal
from computations.sites import Sites

DEPTH = 10
POWER_ROUNDS = 2
ROUNDS = DEPTH * (POWER_ROUNDS + 2)
CUTS = np.linspace(-2.5, 2.5, 16)
"""Where a part may be cut, in mean distances from its centre along the direction."""


def coordinates(cohort: Cohort) -> Array:
    """Rows × the dimensions in which neighbours are found, about the pooled mean."""
    return cohort.cached("coordinates", lambda: cohort.parameters.coordinates(cohort))


def _part_of_row(cohort: Cohort) -> Integers:
    """-1 for a row whose part is not divided further."""
    return np.array(cohort.recall("parts", np.zeros(len(cohort), int)))


def _parts(cohort: Cohort, centres: Array) -> Iterator[tuple[Integers, Array]]:
    part = _part_of_row(cohort)
    for index, centre in enumerate(centres):
        rows = np.flatnonzero(part == index)
        yield rows, coordinates(cohort)[rows] - centre


@site_step.sum("For each neighbourhood, the scatter of its people's directions from its centre, times a trial vector")
def part_scatter(cohort: Cohort, centres: Array, directions: Array) -> tuple[Array, Array]:
    products, extents = np.zeros_like(centres), np.zeros(len(centres))
    for index, (_, z) in enumerate(_parts(cohort, centres)):
        along = z @ directions[index]
        # With unit lengths, an outlier weighs no more than anyone else, and the direction cannot become theirs.
        products[index] = along / np.maximum(np.einsum("ij,ij->i", z, z), 1e-300) @ z
        extents[index] = np.abs(along).sum()
    return products, extents


@site_step.count("For each neighbourhood, how many people lie on either side of some cuts")
def cut_counts(cohort: Cohort, centres: Array, directions: Array) -> Integers:
    """Below and above × parts × cuts."""
    counts, beyond = np.zeros((2, len(centres), len(CUTS)), np.int64), np.zeros(len(cohort), int)
    for index, (rows, z) in enumerate(_parts(cohort, centres)):
        beyond[rows] = np.searchsorted(CUTS, z @ directions[index])
        above = beyond[rows, None] > np.arange(len(CUTS))
        if rows.size:
            firsts = np.flatnonzero(np.diff(cohort.person[rows], prepend=-1))
            counts[:, index] = np.logical_or.reduceat([~above, above], firsts, axis=1).sum(axis=1)
    cohort.remember("beyond", beyond)
    return counts


@site_step.sum("The number and the sum of the subjects in each neighbourhood")
def divide(cohort: Cohort, cuts: Integers) -> tuple[Integers, Array]:
    """Cut each part at its entry of `cuts`, or close it where that is -1."""
    if (beyond := cohort.recall("beyond")) is None:
        raise Refusal("min_cell", "the people on either side of a cut must be counted before their totals leave")
    divided = np.flatnonzero(cuts >= 0)
    people = cohort.pooled(cut_counts)[:, divided, cuts[divided]].ravel()
    cohort.rules.require_cells(people, ["a neighbourhood"] * len(people))
    part = _part_of_row(cohort)
    inside = (part >= 0) & (cuts[part] >= 0)
    part = np.where(inside, 2 * np.searchsorted(divided, part) + (beyond > cuts[part]), -1)
    cohort.remember("parts", part)
    cohort.remember("beyond", None)
    sums = np.zeros((len(people), coordinates(cohort).shape[1]))
    np.add.at(sums, part[inside], coordinates(cohort)[inside])
    return np.bincount(part[inside], minlength=len(people)), sums


SITE_STEPS = (part_scatter, cut_counts, divide)


def _best_cuts(below: Integers, above: Integers, least: int) -> Integers:
    """Otsu's threshold for each part, among the cuts that leave `least` people on both sides; otherwise -1."""
    in_bin = np.diff(below, prepend=0, append=below[:, -1:] + above[:, -1:], axis=1)
    position = np.arange(in_bin.shape[1])
    mean = (in_bin @ position / in_bin.sum(axis=1))[:, None]
    between = np.cumsum(in_bin * (position - mean), axis=1)[:, :-1] ** 2 / np.maximum(below * above, 1)
    allowed = (below >= least) & (above >= least)
    return np.where(allowed.any(axis=1), np.where(allowed, between, -1).argmax(axis=1), -1)


def _unit(rows: Array) -> Array:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300))


async def neighbourhood_means(sites: Sites, dimensions: int, least: int) -> Array:
    """The mean of each neighbourhood. None holds fewer than `least` people."""
    centres, rows, closed = np.zeros((1, dimensions)), np.array([sites.rows]), list[Array]()
    for depth in range(DEPTH):
        sites.status = f"{len(centres) + sum(map(len, closed))} neighbourhoods"
        directions = _unit(sites.rng("neighbourhoods", depth).standard_normal(centres.shape))
        # A part that is too small to divide is too small to give away its shape as well.
        directions[rows < 2 * least] = 0
        for _ in range(POWER_ROUNDS):
            products, extents = await sites.sum(part_scatter, centres, directions)
            directions = _unit(products)
        scaled = directions * (rows / np.where(extents > 0, extents, np.inf))[:, None]
        below, above = await sites.sum(cut_counts, centres, scaled)
        cuts = _best_cuts(below, above, least)
        if (cuts < 0).all():
            break
        closed.append(centres[cuts < 0])
        rows, sums = await sites.sum(divide, cuts)
        centres = sums / rows[:, None]
        if (rows < 2 * least).all():
            break
    return np.vstack([*closed, centres])
