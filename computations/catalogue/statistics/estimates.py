"""From coefficients and standard errors to estimates.csv or maps, with their figures."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtr, stdtrit

from computations.arrays import Array, Mask
from computations.figures import Figure, Intervals, Slices
from computations.layout import Layout
from computations.results import Map, Result, Table

PLOTTED_OUTCOMES = 40
PLOTTED_TERMS = 8


def false_discovery(p: Array) -> Array:
    """Benjamini-Hochberg adjusted p over the entries that are not NaN."""
    tested = int(np.isfinite(p).sum())
    order = np.argsort(p)[:tested]
    adjusted = np.full(p.shape, np.nan)
    adjusted[order] = np.minimum.accumulate((p[order] * tested / np.arange(1, tested + 1))[::-1])[::-1]
    return adjusted


@dataclass
class Estimates:
    """Terms × outcomes, for the `columns` of a layout. NaN marks what is not estimable."""

    layout: Layout
    columns: Mask
    terms: Sequence[str]
    estimate: Array
    se: Array
    df: Array | float
    n: int
    notes: dict[str, Mask]
    """Reasons, each with the columns of the layout that it applies to."""

    @cached_property
    def statistic(self) -> Array:
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.where(self.se > 0, self.estimate / self.se, np.nan)

    @cached_property
    def p(self) -> Array:
        with ThreadPoolExecutor() as pool:
            tails = pool.map(stdtr, np.broadcast_to(self.df, self.estimate.shape), -np.abs(self.statistic))
            return 2 * np.array(list(tails))

    @cached_property
    def p_fdr(self) -> Array:
        with ThreadPoolExecutor() as pool:
            return np.array(list(pool.map(false_discovery, self.p)))

    def spread(self, values: Array | float) -> Array:
        """Values of the fitted columns, laid out over all columns."""
        full = np.full((*np.shape(values)[:-1], self.layout.size), np.nan)
        full[..., self.columns] = values
        return full

    def table(self) -> Table:
        df = np.where(np.isnan(self.estimate), np.nan, self.df)
        numbers = {"estimate": self.estimate, "se": self.se, "statistic": self.statistic, "df": df}
        numbers |= {"p": self.p, "p_fdr": self.p_fdr}
        note = np.full(self.layout.size, "", object)
        for reason, columns in self.notes.items():
            note[columns] = reason
        return Table(
            "estimates",
            "Estimates",
            {
                "outcome": np.repeat(self.layout.names, len(self.terms)),
                "term": np.tile(self.terms, self.layout.size),
                **{name: self.spread(values).T.ravel() for name, values in numbers.items()},
                "n": np.full(note.size * len(self.terms), self.n),
                "note": np.repeat(note, len(self.terms)),
            },
        )

    @cached_property
    def estimable(self) -> Mask:
        return np.asarray(np.isfinite(self.statistic).any(axis=0))

    def map(self, name: str, values: Array, fill: float = 0) -> Map:
        return Map(name, self.layout, np.where(np.isnan(values), fill, values), self.columns, fill)

    def maps(self) -> list[Map]:
        """Outside the mask, estimates and t are 0 and p is 1."""
        quantities = {"estimate": self.estimate, "t": self.statistic, "p": self.p, "p_fdr": self.p_fdr}
        return [Map("mask", self.layout, self.estimable, self.columns)] + [
            self.map(f"{term}_{name}", values[row], fill=name.startswith("p"))
            for row, term in enumerate(self.terms)
            for name, values in quantities.items()
        ]

    def result(self, background: Array) -> Result:
        unit = "outcomes" if self.layout.names else "voxels"
        warnings = [
            f"{int(columns.sum()):,} of {self.layout.size:,} {unit} {reason}{self._examples(columns)}."
            for reason, columns in self.notes.items()
            if columns.any()
        ]
        rows = [row for row, term in enumerate(self.terms) if term != "intercept" and not term.startswith("site[")]
        if self.layout.names:
            figures = [self._intervals(row) for row in rows[:PLOTTED_TERMS] if self.estimable.any()]
            return Result(tables=[self.table()], figures=figures, warnings=warnings)
        figures = [figure for row in rows[:PLOTTED_TERMS] for figure in self._slices(row, background)]
        return Result(tables=[self._peaks()], maps=self.maps(), figures=figures, warnings=warnings)

    def _examples(self, columns: Mask) -> str:
        names = np.array(self.layout.names)[columns].tolist() if self.layout.names else []
        return f" ({', '.join(names[:5])}{', …' * (len(names) > 5)})" if names else ""

    def _intervals(self, row: int) -> Figure:
        t = self.statistic[row]
        shown = np.sort(np.argsort(-np.abs(t))[: min(PLOTTED_OUTCOMES, int(self.estimable.sum()))])
        critical = stdtrit(np.broadcast_to(self.df, self.estimate.shape)[row, shown], 0.975)
        names = np.array(self.layout.names)[self.columns][shown].tolist()
        # Outcomes differ in unit and size, so several are compared on the scale of their standard errors.
        centre, se, axis = (t, np.ones_like(t), "Estimate / standard error")
        if len(t) == 1:
            centre, se, axis = self.estimate[row], self.se[row], "Estimate"
        caption = "95% intervals; filled where p (FDR) is below 0.05."
        if len(shown) < self.estimable.sum():
            caption += f" The {len(shown)} strongest outcomes."
        low, high = centre[shown] - critical * se[shown], centre[shown] + critical * se[shown]
        found = self.p_fdr[row, shown] < 0.05
        return Intervals(self.terms[row], names, centre[shown], low, high, axis, found, caption=caption)

    def _slices(self, row: int, background: Array) -> list[Figure]:
        if (grid := self.layout.grid) is None:
            return []
        t, found = self.statistic[row], self.p_fdr[row] < 0.05
        caption = f"{int(found.sum()):,} voxels with p (FDR) below 0.05, on the pooled mean image."
        if not found.any():
            caption = "No voxel has p (FDR) below 0.05. Shown are those with uncorrected p below 0.001."
            found = self.p[row] < 0.001
        overlay = grid.volume(np.where(found, t, 0), self.columns)
        return [Slices(self.terms[row], grid, overlay, grid.volume(background), "t", caption=caption)]

    def _peaks(self) -> Table:
        peaks = np.nan_to_num(np.abs(self.statistic)).argmax(axis=1)
        rows = np.arange(len(self.terms))
        place = {}
        if grid := self.layout.grid:
            voxels = np.unravel_index(np.flatnonzero(self.columns)[peaks], grid.shape, order="F")
            place = dict(zip("xyz", grid.affine[:3] @ np.vstack([*voxels, np.ones(len(rows))]), strict=True))
        columns = {
            "term": self.terms,
            "significant": (self.p_fdr < 0.05).sum(axis=1),
            "peak_t": self.statistic[rows, peaks],
            "peak_p_fdr": self.p_fdr[rows, peaks],
        }
        caption = f"Of {int(self.estimable.sum()):,} voxels, those with p (FDR) below 0.05, and the strongest, in mm."
        return Table("peaks", "Peaks", columns | place, caption)
