"""The smoothness of a regression's residuals, voxel by voxel (Kiebel et al. 1999; Worsley et al. 1999)."""

from dataclasses import dataclass

import numpy as np

from computations.arrays import Array, Integers, Mask
from computations.catalogue.statistics.least_squares import Fit
from computations.catalogue.statistics.outcomes import PooledOutcomes, outcome_counts, released_columns
from computations.catalogue.statistics.residuals import standardised_residuals, tested_outcomes
from computations.cohort import Cohort
from computations.contract import site_step
from computations.errors import BadInput
from computations.layout import Grid
from computations.opening import census
from computations.sites import Sites
from computations.values import bounded

_Pairs = list[tuple[Integers, Integers]]


def _neighbours(grid: Grid, columns: Mask) -> _Pairs:
    """For each axis, the positions among `columns` of the voxels that adjoin along it."""
    position = grid.volume(np.arange(int(columns.sum())), columns, -1)
    pairs = []
    for axis in range(3):
        along = np.moveaxis(position, axis, 0)
        both = (along[:-1] >= 0) & (along[1:] >= 0)
        order = np.argsort(along[:-1][both])
        pairs.append((along[:-1][both][order], along[1:][both][order]))
    return pairs


def _releasable(pairs: _Pairs, nonzero: Integers, people: int, min_cell: int) -> _Pairs:
    """A squared difference implies the sum of the two voxels' product, so enough people must surely have both."""
    shared = [nonzero[first] + nonzero[second] - people >= min_cell for first, second in pairs]
    return [(first[keep], second[keep]) for (first, second), keep in zip(pairs, shared, strict=True)]


@site_step.sum("For every two adjoining voxels, the sum of squared differences of their residuals", once=True)
def residual_roughness(cohort: Cohort, chosen: Mask, estimate: Array, sd: Array) -> list[Array]:
    columns, grid = released_columns(cohort, chosen), cohort.layout(cohort.parameters.outcomes).grid
    assert grid is not None
    nonzero, counts = cohort.pooled(outcome_counts)[0, columns[cohort.recall("candidates")]], cohort.pooled(census)
    pairs = _releasable(_neighbours(grid, columns), nonzero, counts["people"], cohort.rules.min_cell)
    totals = [np.zeros(len(first)) for first, _ in pairs]
    for _, residuals in standardised_residuals(cohort, columns, estimate, sd):
        for row in residuals:
            for total, (first, second) in zip(totals, pairs, strict=True):
                total += (row[first] - row[second]) ** 2
    return [bounded(total, 5 * counts["rows"]) for total in totals]


@dataclass
class Smoothness:
    fwhm: Array
    """Over the whole mask, in voxels along each axis."""
    density: Array
    """For each fitted voxel, its resels over those of a voxel of that overall smoothness."""


async def pool_smoothness(sites: Sites, pooled: PooledOutcomes, fit: Fit, grid: Grid) -> Smoothness:
    tested, residuals = tested_outcomes(pooled, fit)
    adjoining = _neighbours(grid, pooled.widened(tested))
    pairs = _releasable(adjoining, pooled.nonzero[tested], sites.people, sites.thresholds.min_cell)
    if 2 * sum(len(first) for first, _ in pairs) <= sum(len(first) for first, _ in adjoining):
        raise BadInput(
            "random_field needs smooth images, but most voxels here have no neighbour or are zero for most people. "
            "Tighten the mask, or add p_holm to extra_maps instead"
        )
    totals, size = await sites.sum(residual_roughness, *residuals), int(tested.sum())
    roughness, density = np.full(3, 2.0), np.ones(len(tested))
    for axis, (total, ends) in enumerate(zip(totals, map(np.concatenate, pairs), strict=True)):
        if total.any():
            roughness[axis] = total.mean() / fit.df * (fit.df - 2) / (fit.df - 1)
            sums, counts = np.bincount(ends, np.tile(total / total.mean(), 2), size), np.bincount(ends, minlength=size)
            density[tested] *= np.sqrt(np.where(counts > 0, sums / np.maximum(counts, 1), 1))
    # Under a Gaussian autocorrelation, neighbours correlate by 2^(−2 / FWHM²).
    correlation = np.clip(1 - roughness / 2, 0.01, 1 - 1e-9)
    return Smoothness(np.sqrt(-2 / np.log2(correlation)), density)
