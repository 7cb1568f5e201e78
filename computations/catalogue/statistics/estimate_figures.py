"""What a report shows of estimates: intervals for table columns, slices and peaks for images."""

import re
from typing import TYPE_CHECKING

import numpy as np

from computations.arrays import Array, Integers
from computations.figures import Figure, Intervals, Slices
from computations.layout import Grid
from computations.results import Table

if TYPE_CHECKING:
    from computations.catalogue.statistics.estimates import Estimates

PLOTTED_OUTCOMES = 40
PLOTTED_TERMS = 8
_NUISANCE = re.compile(r"intercept$|site\[|spline\(")


def rows_of_interest(estimates: "Estimates") -> list[int]:
    return [row for row, term in enumerate(estimates.terms) if not _NUISANCE.match(term)]


def term_figures(estimates: "Estimates", background: Array) -> list[Figure]:
    rows = rows_of_interest(estimates)
    if not rows or not estimates.estimable.any():
        return []
    if estimates.layout.size == 1 and estimates.layout.names:
        return [_one_outcome(estimates, rows[:PLOTTED_OUTCOMES])]
    if estimates.layout.names:
        return [_many_outcomes(estimates, row) for row in rows[:PLOTTED_TERMS]]
    if (grid := estimates.grid) is None:
        return []
    anatomy = grid.volume(background.astype(np.float32))
    return [_slices(estimates, row, grid, anatomy) for row in rows[:PLOTTED_TERMS]]


def _intervals(title: str, labels: list[str], t: Array, reach: Array, p: Array, caption: str) -> Figure:
    """Terms and outcomes differ in unit and size, so they are compared on the scale of their standard errors."""
    return Intervals(title, labels, t, t - reach, t + reach, "Estimate / standard error", p < 0.05, caption=caption)


def _one_outcome(estimates: "Estimates", rows: list[int]) -> Figure:
    return _intervals(
        estimates.layout.names[0],
        [estimates.terms[row] for row in rows],
        estimates.statistic[rows, 0],
        estimates.margin[rows, 0] / estimates.se[rows, 0],
        estimates.p[rows, 0],
        "95% intervals; filled where p is below 0.05.",
    )


def _many_outcomes(estimates: "Estimates", row: int) -> Figure:
    t, estimable = estimates.statistic[row], int(estimates.estimable.sum())
    shown = np.sort(np.argsort(-np.abs(t))[: min(PLOTTED_OUTCOMES, estimable)])
    names = [estimates.layout.names[column] for column in np.flatnonzero(estimates.columns)[shown]]
    caption = "95% intervals; filled where p (FDR) is below 0.05."
    if len(shown) < estimable:
        caption += f" The {len(shown)} strongest outcomes."
    reach = estimates.margin[row, shown] / estimates.se[row, shown]
    return _intervals(estimates.terms[row], names, t[shown], reach, estimates.p_fdr[row, shown], caption)


def _slices(estimates: "Estimates", row: int, grid: Grid, anatomy: Array) -> Figure:
    found = estimates.p_fdr[row] < 0.05
    caption = f"{int(found.sum()):,} voxels with p (FDR) below 0.05, on the pooled mean image."
    if not found.any():
        caption = "No voxel has p (FDR) below 0.05. Shown are those with uncorrected p below 0.001."
        found = estimates.p[row] < 0.001
    overlay = grid.volume(np.where(found, estimates.statistic[row], 0).astype(np.float32), estimates.columns)
    return Slices(estimates.terms[row], grid, overlay, anatomy, "t", caption=caption)


def millimetres(grid: Grid, columns: Integers) -> dict[str, Array]:
    voxels = np.unravel_index(columns, grid.shape, order="F")
    return dict(zip("xyz", grid.affine[:3] @ np.vstack([*voxels, np.ones(len(columns))]), strict=True))


def peaks_table(estimates: "Estimates") -> Table:
    peaks = np.fmax(np.abs(estimates.statistic), 0).argmax(axis=1)
    rows, at, grid = np.arange(len(peaks)), np.flatnonzero(estimates.columns)[peaks], estimates.grid
    columns = {
        "term": estimates.terms,
        "significant": (estimates.p_fdr < 0.05).sum(axis=1),
        "peak_t": estimates.statistic[rows, peaks],
        "peak_p_fdr": estimates.p_fdr[rows, peaks],
    }
    caption = (
        f"Of {int(estimates.estimable.sum()):,} {estimates.unit}, those with p (FDR) below 0.05, "
        f"and the strongest{', in mm' if grid else ''}."
    )
    return Table("peaks", "Peaks", columns | (millimetres(grid, at) if grid else {"vertex": at}), caption)
