"""From coefficients and standard errors to estimates.csv or maps."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from computations.arrays import Array, Integers, Mask
from computations.catalogue.statistics.adjustment import false_discovery, holm
from computations.catalogue.statistics.estimate_figures import peaks_table, term_figures
from computations.layout import Grid, Layout
from computations.results import Map, Result, Table

_THREADS = 2


@dataclass
class Estimates:
    """Terms × outcomes, for the `columns` of a layout. NaN marks what is not estimable."""

    layout: Layout
    columns: Mask
    terms: Sequence[str]
    estimate: Array
    se: Array
    df: Array | float
    """Infinite for z tests."""
    n: int | Integers
    """An array runs over all columns of the layout, and zero in it is left empty."""
    notes: dict[str, Mask]
    """Reasons, each with the columns of the layout that it applies to."""
    extra: dict[str, Array] = field(default_factory=dict)
    """Further quantities, shaped like `estimate`."""

    @cached_property
    def statistic(self) -> Array:
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.where(self.se > 0, self.estimate / self.se, np.nan)

    @cached_property
    def p(self) -> Array:
        p = np.copysign(self.statistic, -1)
        with ThreadPoolExecutor(_THREADS) as pool:
            list(pool.map(stdtr, np.broadcast_to(self.df, p.shape), p, p))  # Each row is its own output.
        return np.multiply(p, 2, out=p)

    @cached_property
    def p_fdr(self) -> Array:
        with ThreadPoolExecutor(_THREADS) as pool:
            return np.array(list(pool.map(false_discovery, self.p)))

    @cached_property
    def margin(self) -> Array:
        """Half the width of the 95% interval."""
        return np.asarray(stdtrit(self.df, 0.975) * self.se)

    @cached_property
    def estimable(self) -> Mask:
        return np.asarray(np.isfinite(self.statistic).any(axis=0))

    @property
    def grid(self) -> Grid | None:
        """The grid of volumes. Surfaces have no place in millimetres, and no slices."""
        return None if self.layout.grid is None or self.layout.grid.surfaces else self.layout.grid

    @property
    def unit(self) -> str:
        return "outcomes" if self.layout.names else "voxels" if self.grid else "vertices"

    @cached_property
    def further(self) -> dict[str, Array]:
        """What a table has after its note, and what maps hold only on request."""
        interval = {"ci_low": self.estimate - self.margin, "ci_high": self.estimate + self.margin}
        return interval | {"p_holm": np.array([holm(row) for row in self.p])} | self.extra

    def spread(self, values: Array | float) -> Array:
        """Values of the fitted columns, laid out over all columns."""
        full = np.full((*np.shape(values)[:-1], self.layout.size), np.nan)
        full[..., self.columns] = values
        return full

    @cached_property
    def note(self) -> NDArray[Any]:
        note = np.full(self.layout.size, "", object)
        for reason, columns in self.notes.items():
            note[columns] = reason
        return note

    def long(self, labels: Mapping[str, Sequence[str]], numbers: dict[str, Array]) -> dict[str, NDArray[Any]]:
        """Table columns with a row for each outcome and label, from arrays of labels × fitted columns."""
        count = len(next(iter(labels.values())))
        return {
            "outcome": np.repeat(np.array(self.layout.names, object), count),
            **{name: np.tile(np.array(texts, object), self.layout.size) for name, texts in labels.items()},
            **{name: self.spread(values).T.ravel() for name, values in numbers.items()},
            "note": np.repeat(self.note, count),
        }

    def table(self) -> Table:
        df = np.where(np.isnan(self.estimate) | np.isinf(self.df), np.nan, self.df)
        numbers = {"estimate": self.estimate, "se": self.se, "statistic": self.statistic, "df": df}
        columns = self.long({"term": self.terms}, numbers | {"p": self.p, "p_fdr": self.p_fdr})
        n = np.repeat(np.broadcast_to(self.n, self.layout.size), len(self.terms))
        n = n if n.all() else np.array([count or None for count in n.tolist()])
        columns |= {"n": n, "note": columns.pop("note")}
        further = {name: self.spread(values).T.ravel() for name, values in self.further.items()}
        return Table("estimates", "Estimates", columns | further)

    def map(self, name: str, values: Array, fill: float = 0) -> Map:
        gaps = np.isnan(values)
        return Map(name, self.layout, np.where(gaps, fill, values) if gaps.any() else values, self.columns, fill)

    def maps_of(self, labels: Sequence[str], quantities: dict[str, Array]) -> list[Map]:
        """LABEL_QUANTITY for arrays of labels × fitted columns. Outside the mask, p is 1 and all else is 0."""
        return [
            self.map(f"{label}_{name}", values[row], fill="p" in name.split("_"))
            for row, label in enumerate(labels)
            for name, values in quantities.items()
        ]

    def maps(self, extra: Sequence[str] = ()) -> list[Map]:
        quantities = {"estimate": self.estimate, "t": self.statistic, "p": self.p, "p_fdr": self.p_fdr}
        maps = [Map("mask", self.layout, self.estimable, self.columns), *self.maps_of(self.terms, quantities)]
        for name in extra:
            values = self.se if name == "se" else self.further.get(name, self.se * np.nan)
            rows = np.flatnonzero(np.isfinite(values).any(axis=1)).tolist()
            maps += self.maps_of([self.terms[row] for row in rows], {name: values[rows]})
        return maps

    def result(self, background: Array, extra_maps: Sequence[str] = ()) -> Result:
        warnings = [
            f"{int(columns.sum()):,} of {self.layout.size:,} {self.unit} {reason}{self._examples(columns)}."
            for reason, columns in self.notes.items()
            if columns.any()
        ]
        figures = term_figures(self, background)
        if self.layout.names:
            return Result(tables=[self.table()], figures=figures, warnings=warnings)
        return Result(tables=[peaks_table(self)], maps=self.maps(extra_maps), figures=figures, warnings=warnings)

    def _examples(self, columns: Mask) -> str:
        names = np.array(self.layout.names)[columns].tolist() if self.layout.names else []
        return f" ({', '.join(names[:5])}{', …' * (len(names) > 5)})" if names else ""
