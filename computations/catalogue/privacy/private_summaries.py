"""Counts, moments and histograms by group, in one round of noised sums. Each person counts once."""

import math
from typing import Any

import numpy as np

from computations.arrays import Array, Integers
from computations.catalogue.privacy.described import Describe, column_names, grouping
from computations.catalogue.privacy.table_one import Description, Histogram, Measure, everybody
from computations.cohort import Cohort
from computations.contract import site_step
from computations.private import middle_and_reach, noise_sd, visit_weights, within_bounds
from computations.sites import Sites
from computations.values import noised_total

BINS = 16
SIZES, SUMS, SQUARES, HISTOGRAM = 0.1, 0.4, 0.3, 0.3
"""Group sizes take a share of the budget. Columns and categories divide the rest, and a column divides its part."""


def _share(columns: int, categories: int) -> float:
    return (1 - SIZES) / (columns + categories)


@site_step.sum("For each group, noised counts of people by level and by bin, and noised sums and squares", once=True)
def noised_summaries(cohort: Cohort) -> dict[str, Any]:
    parameters: Describe = cohort.parameters
    (group, groups), weight = grouping(cohort), visit_weights(cohort)
    numbers = {name: within_bounds(cohort, name) for name in parameters.numeric(cohort.variables)}
    levels = parameters.levels(cohort.variables, cohort.roster)
    share = _share(sum(z.shape[1] for z in numbers.values()), len(levels))
    members = (group == np.arange(groups)[:, None]) * weight

    def tally(codes: Integers, size: int) -> Array:
        return np.bincount(group * size + codes, weight, groups * size).reshape(groups, size).astype(float)

    def summed(z: Array) -> tuple[Array, Array, Array]:
        # A person's weights add up to 1, and each of their entries lies in [−1, 1].
        length, part = math.sqrt(z.shape[1]), share * z.shape[1]
        bins = (np.minimum((column + 1) * (BINS / 2), BINS - 1).astype(int) for column in z.T)
        return (
            noised_total(members @ z, length, SUMS * part),
            noised_total(2 * (members @ np.square(z)) - members.sum(axis=1, keepdims=True), length, SQUARES * part),
            noised_total(np.array([tally(codes, BINS) for codes in bins]), length, HISTOGRAM * part),
        )

    return {
        "sizes": noised_total(members.sum(axis=1), 1, SIZES),
        "numbers": {name: summed(z) for name, z in numbers.items()},
        "levels": {name: noised_total(tally(cohort.category(name), len(of)), 1, share) for name, of in levels.items()},
    }


SITE_STEPS = (noised_summaries,)


def nearest_counts(noisy: Array, total: float) -> Array:
    """The closest counts that are not negative and have this total."""
    if total <= 0:
        return np.zeros_like(noisy)
    excess = (np.cumsum(np.sort(noisy)[::-1]) - total) / np.arange(1, len(noisy) + 1)
    return np.asarray(np.maximum(noisy - excess.max(), 0))


async def private_description(sites: Sites, parameters: Describe) -> Description:
    totals = await sites.sum(noised_summaries)
    labels = parameters.groups(sites.variables, sites.names)
    # One row adds up all groups, and the others pick one each.
    mix = np.vstack([np.ones(len(labels)), np.eye(len(labels))])[: None if parameters.by else 1]
    groups = [everybody(labels), *labels][: len(mix)]
    own = np.maximum(np.rint(totals["sizes"]), 0)
    sizes, size_noise = mix @ own, noise_sd(sites, parameters, 1, SIZES) * np.sqrt(mix.sum(axis=1))
    described = Description(dict(zip(groups, sizes, strict=True)))

    def fitted(noisy: Array) -> Array:
        return np.array([nearest_counts(row, size) for row, size in zip(noisy, own, strict=True)])

    for name, levels in parameters.levels(sites.variables, sites.names).items():
        counts = mix @ fitted(totals["levels"][name])
        described.categories[name] = {
            group: dict(zip(levels, row, strict=True)) for group, row in zip(groups, counts, strict=True)
        }
    columns = {name: sites.layouts[name].names for name in parameters.numeric(sites.variables)}
    share = _share(sum(map(len, columns.values())), len(described.categories))
    sum_noise = noise_sd(sites, parameters, 1, SUMS * share) * np.sqrt(mix.sum(axis=1))
    for name, (sums, squares, bins) in totals["numbers"].items():
        middle, reach = middle_and_reach(sites.variables[name])
        edges, n = middle + reach * np.linspace(-1, 1, BINS + 1), np.maximum(sizes, 1)[:, None]
        mean = np.clip(mix @ sums / n, -1, 1)
        variance = np.minimum((mix @ squares / n + 1) / 2, 1) - mean**2
        noise = reach * np.hypot(sum_noise[:, None], mean * size_noise[:, None]) / n
        squares_noise = sum_noise[:, None] * math.sqrt(SUMS / SQUARES) / (2 * n)
        variance_noise = np.hypot(reach**2 * squares_noise, 2 * reach * mean * noise)
        for j, column in enumerate(column_names(name, parameters, columns)):
            parts = [Histogram(edges[:-1], edges[1:], row, (edges[0], edges[-1])) for row in fitted(bins[j])]
            measures = described.numbers.setdefault(name, {})[column] = {}
            for row, group in enumerate(groups):
                if sizes[row] < 2 * size_noise[row]:
                    measures[group] = Measure(sizes[row], note="not estimable: the group is small beside the noise")
                    continue
                # Where noise has swallowed the variance, the histogram still gives a rough one.
                shape = mix[row] @ [part.count for part in parts]
                rough = np.cov((edges[:-1] + edges[1:]) / 2, aweights=shape, ddof=0)
                sd = reach * math.sqrt(variance[row, j]) if variance[row, j] > 0 else math.sqrt(rough)
                own_parts = parts[row - 1 : row] if row else parts
                blur = noise[row, j], math.sqrt(sd**2 + variance_noise[row, j]) - sd
                measures[group] = Measure(sizes[row], middle + reach * mean[row, j], sd, own_parts, noise=blur)
    return described
