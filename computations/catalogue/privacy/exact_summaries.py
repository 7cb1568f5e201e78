"""Exact counts, moments and histograms by group.

No site step takes an argument. Sites add up the counts and moments themselves, and so agree on groups
and bins that the centre cannot move.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from computations.arrays import Array, Integers, Mask
from computations.catalogue.privacy.described import Describe, column_names, grouping
from computations.catalogue.privacy.merging import merged_bins, merged_levels
from computations.catalogue.privacy.table_one import Description, Histogram, Measure, everybody
from computations.cohort import Cohort
from computations.contract import site_step
from computations.sites import Sites, Thresholds

BINS = 128
_WITHHELD = "withheld: it would single out too few people"
_ROUND_WIDTHS = np.array([1, 2, 2.5, 5, 10])


def _numbers(cohort: Cohort) -> Array:
    """Rows × columns, each column in one piece."""

    def read() -> Array:
        names = cohort.parameters.numeric(cohort.variables)
        edges = np.cumsum([0, *(cohort.layout(name).size for name in names)])
        x = np.empty((len(cohort), edges[-1]), order="F")
        for name, start, stop in zip(names, edges, edges[1:], strict=False):
            for rows, block in cohort.blocks(name):
                x[rows, start:stop] = block
        return x

    return cohort.cached("numbers", read)


def _median(values: Array) -> float:
    parted = np.partition(values, half := len(values) // 2)
    return float(parted[half] + parted[: len(values) - half].max()) / 2


@site_step.count("How many people are in each group, and how many have other than the commonest values", once=True)
def group_counts(cohort: Cohort) -> dict[str, Any]:
    """The first entry along each array is for everybody."""
    x, (group, size) = _numbers(cohort), grouping(cohort)
    members = [np.ones(len(x), bool), *(group == index for index in range(size))]
    differing = [x != 0, x != 1, x != np.array(list(map(_median, x.T)))]
    return {
        "rows": np.array([inside.sum() for inside in members]),
        "people": np.array([cohort.people(inside) for inside in members]),
        "differing": np.array([[cohort.people(one & inside[:, None]) for one in differing] for inside in members]),
        "negative": (x < 0).any(axis=0),
    }


@dataclass
class Release:
    """What the counts allow. Small groups join others. Arrays have a row for everybody, then one a joined group."""

    sets: list[list[int]]
    rows: Integers
    allowed: Mask
    """Groups × columns. One group withheld means all are, since the total would give it back."""

    @classmethod
    def of(cls, counts: dict[str, Any], min_cell: int) -> "Release":
        sets = merged_levels(counts["people"][None, 1:], min_cell)
        rows, people, differing = (
            np.array([counts[name][0], *(counts[name][1:][joined].sum(axis=0) for joined in sets)])
            for name in ("rows", "people", "differing")
        )
        few = Thresholds(min_cell=min_cell).too_few(differing)
        few[:, 2] &= 2 * differing[:, 2] < people[:, None]
        allowed = np.asarray(~few.any(axis=1))
        allowed[1:] = allowed.all(axis=0)
        return cls(sets, rows, allowed)

    def per_row(self, totals: Array, lost: int = 0) -> Array:
        return np.asarray(totals / np.maximum(self.rows - lost, 1)[:, None])


def _release(cohort: Cohort) -> tuple[Release, list[Integers]]:
    """With the rows of everybody, and of each joined group."""
    counts = cohort.pooled(group_counts)
    cohort.rules.require_cells(counts["people"][:1], ["everybody"])
    if counts["people"][1:].sum() > counts["people"][0]:
        # Where people move between groups, two small groups may be the same few people.
        cohort.rules.require_cells(counts["people"][1:], cohort.parameters.groups(cohort.variables, cohort.roster))
    release, group = Release.of(counts, cohort.rules.min_cell), grouping(cohort)[0]
    return release, [np.arange(len(cohort)), *(np.flatnonzero(np.isin(group, one)) for one in release.sets)]


@site_step.common_sum("The sum of each number in each group", once=True)
def group_sums(cohort: Cohort) -> Array:
    release, members = _release(cohort)
    sums = [[values.take(inside).sum() for values in _numbers(cohort).T] for inside in members]
    return np.where(release.allowed, sums, 0.0)


def _unit(mean: Array) -> Array:
    """A power of two that keeps squares within the ring of the secure sum."""
    return np.asarray(2.0 ** np.floor(np.log2(np.maximum(np.abs(mean[0]), 1))))


@site_step.common_sum("The sum of squares of each number in each group", once=True)
def group_squares(cohort: Cohort) -> Array:
    release, members = _release(cohort)
    x, means = _numbers(cohort), release.per_row(cohort.pooled(group_sums))
    units = _unit(means)
    squares = [
        [
            np.square((values.take(inside) - mean) / unit).sum()
            for values, mean, unit in zip(x.T, own, units, strict=True)
        ]
        for inside, own in zip(members, means, strict=True)
    ]
    return np.where(release.allowed, squares, 0.0)


def _moments(release: Release, sums: Array, squares: Array) -> tuple[Array, Array]:
    mean = release.per_row(sums)
    return mean, np.sqrt(release.per_row(squares, lost=1)) * _unit(mean)


def bin_edges(mean: float, sd: float, negative: bool) -> Array:
    """Round edges over four standard deviations each way, or by ratios for a skewed amount. The ends are open."""
    sd = max(sd, 1e-9 * abs(mean), 1e-300)
    if not negative and 0 < mean < sd:
        inner = np.array([0, *(float(f"{edge:.2g}") for edge in np.geomspace(mean / 300, mean + 6 * sd, BINS - 2))])
    else:
        decade = 10 ** np.floor(np.log10(8 * sd / BINS))
        width = decade * _ROUND_WIDTHS[np.searchsorted(_ROUND_WIDTHS, 8 * sd / BINS / decade - 1e-9)]
        steps = np.round(mean / width) + np.arange(1 - BINS // 2, BINS // 2)
        # Dividing gives 0.3 where multiplying gives 0.30000000000000004, on whose wrong side a value would fall.
        inner = steps * width if width >= 1 else steps / np.round(1 / width)
    return np.concatenate([[-np.inf], inner, [np.inf]])


def bins_of(values: Array, edges: Array) -> Integers:
    """As `np.digitize`. Most edges are evenly spaced, so a division finds nearly all, and only the rest are sought."""
    with np.errstate(all="ignore"):
        guess = (values - edges[1]) * ((len(edges) - 3) / (edges[-2] - edges[1])) + 1
        codes = guess.astype(int).clip(0, len(edges) - 2)
    wrong = np.flatnonzero((values < edges.take(codes)) | (values >= edges[1:].take(codes)))
    codes[wrong] = np.digitize(values[wrong], edges[1:-1])
    return codes


@site_step.sum("How many people of each group have each level, and fall into each bin of each number", once=True)
def group_tallies(cohort: Cohort) -> list[Any]:
    """Each tally is of rows and then, if some people have several, of people."""
    (release, members), counts = _release(cohort), cohort.pooled(group_counts)
    mean, sd = _moments(release, cohort.pooled(group_sums), cohort.pooled(group_squares))
    repeated = counts["rows"][0] > counts["people"][0]
    weights = [1 / np.bincount(person := cohort.person[inside])[person] for inside in members] if repeated else []

    joined = np.zeros(len(cohort), int)
    for index, inside in enumerate(members[1:]):
        joined[inside] = index

    def tally(codes: Integers, size: int) -> list[Any]:
        rows = np.bincount(joined * size + codes, minlength=len(release.sets) * size).reshape(-1, size)
        people = [np.bincount(codes[inside], weight, size) for inside, weight in zip(members, weights, strict=False)]
        return [np.vstack([rows.sum(axis=0), rows]), *([np.array(people, float)] if repeated else [])]

    tallies = []
    for j, values in enumerate(_numbers(cohort).T):
        edges = bin_edges(mean[0, j], sd[0, j], counts["negative"][j])
        tallies.append([one * release.allowed[:, j, None] for one in tally(bins_of(values, edges), BINS)])
    levels = cohort.parameters.levels(cohort.variables, cohort.roster)
    return tallies + [tally(cohort.category(name), len(labels)) for name, labels in levels.items()]


SITE_STEPS = (group_counts, group_sums, group_squares, group_tallies)


async def exact_description(sites: Sites, parameters: Describe) -> Description:
    counts, min_cell = await sites.sum(group_counts), sites.thresholds.min_cell
    release = Release.of(counts, min_cell)
    mean, sd = _moments(release, await sites.sum(group_sums), await sites.sum(group_squares))
    tallies = iter(await sites.sum(group_tallies))

    labels = parameters.groups(sites.variables, sites.names)
    joined = {" or ".join(labels[i] for i in one): row for row, one in enumerate(release.sets, 1) if release.rows[row]}
    groups = {everybody(labels): 0} | (joined if parameters.by else {})
    if len(release.sets) < len(labels):
        sites.warnings.append(f"Groups of {parameters.by} with fewer than {min_cell} people were joined to others.")
    described = Description({group: release.rows[row] for group, row in groups.items()})

    columns = {name: sites.layouts[name].names for name in parameters.numeric(sites.variables)}
    listed = [(name, column) for name in columns for column in column_names(name, parameters, columns)]
    for j, (name, column) in enumerate(listed):
        tally, negative = next(tallies), counts["negative"][j]
        edges, histograms = bin_edges(mean[0, j], sd[0, j], negative), {}
        for row in filter(release.allowed[:, j].__getitem__, groups.values()):
            low, high, count = merged_bins(edges, tally[0][row], tally[-1][row], min_cell)
            histograms[row] = Histogram(low, high, count, _span(low, high, mean[row, j], sd[row, j], negative))
        parts = {row: [one] for row, one in histograms.items()}
        if len(histograms) > 1:
            parts[0] = list(histograms.values())[1:]
        described.numbers.setdefault(name, {})[column] = {
            group: Measure(release.rows[row], mean[row, j], sd[row, j], parts[row])
            if row in parts
            else Measure(release.rows[row], note=_WITHHELD)
            for group, row in groups.items()
        }
    for name, levels in parameters.levels(sites.variables, sites.names).items():
        tally = next(tallies)
        overall, within = merged_levels(tally[-1][:1], min_cell), merged_levels(tally[-1][1:], min_cell)
        if len(within) < len(levels):
            sites.warnings.append(f"Levels of {name} were joined, so that no count is below {min_cell}.")
        if len(overall) < len(levels):
            overall = within  # Two different joinings could be subtracted.
        described.categories[name] = {
            group: {
                " or ".join(levels[i] for i in one): int(tally[0][row, one].sum())
                for one in (within if row else overall)
            }
            for group, row in groups.items()
        }
    return described


def _span(low: Array, high: Array, mean: float, sd: float, negative: bool) -> tuple[float, float]:
    edges = np.concatenate([low, high, [mean]])
    edges = edges[np.isfinite(edges)]
    start = low[0] if np.isfinite(low[0]) else min(mean - 1.7 * sd, edges.min() - sd / 2)
    end = high[-1] if np.isfinite(high[-1]) else max(mean + 1.7 * sd, edges.max() + sd / 2)
    return start if negative else max(start, min(edges.min(), 0)), end
