"""From summaries by group to a paper's Table 1, its long form, and histograms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from computations.arrays import Array
from computations.figures import Plot, Trace
from computations.results import Result, Table

PLOTTED = 12
_QUANTILES = {"median": 0.5, "q25": 0.25, "q75": 0.75}
_NOISE = ("mean_noise_sd", "sd_noise_sd")
_PLOT_BINS = 16


@dataclass
class Histogram:
    """Bins in order. The first may start, and the last may end, at infinity."""

    low: Array
    high: Array
    count: Array
    span: tuple[float, float]
    """Where open bins are taken to end, for interpolation."""

    @property
    def knots(self) -> Array:
        return np.clip(np.column_stack([self.low, self.high]).ravel(), *self.span)

    def below(self, values: Array) -> Array:
        """How many rows lie below each value, if they are spread evenly within their bin."""
        total = np.cumsum(self.count)
        return np.asarray(np.interp(values, self.knots, np.column_stack([total - self.count, total]).ravel()))


@dataclass
class Measure:
    """One number in one group."""

    n: float
    mean: float = np.nan
    sd: float = np.nan
    parts: Sequence[Histogram] = ()
    """The group's own histogram or, for everybody, that of each group."""
    note: str = ""
    noise: tuple[float, float] = (np.nan, np.nan)
    """The standard deviation of the noise in the mean, and roughly that in the standard deviation."""

    def quantiles(self) -> dict[str, float]:
        parts = [part for part in self.parts if part.count.sum() > 0]
        if not any(np.isfinite([part.low, part.high]).any() for part in parts):
            return {}
        knots = np.array(sorted({knot for part in parts for knot in part.knots.tolist()}))
        below = np.sum([part.below(knots) for part in parts], axis=0)
        found = np.interp(np.array(list(_QUANTILES.values())) * below[-1], below, knots)
        return dict(zip(_QUANTILES, found, strict=True))


@dataclass
class Description:
    sizes: dict[str, float]
    """By group, starting with everybody."""
    numbers: dict[str, dict[str, dict[str, Measure]]] = field(default_factory=dict)
    """By variable, column and group."""
    categories: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)
    """By variable, group and level."""


def everybody(groups: Sequence[str]) -> str:
    return "all" if "all" not in groups else "all groups together"


def tabulate(described: Description, order: Sequence[str], units: Mapping[str, str], private: bool) -> Result:
    long: list[dict[str, Any]] = []
    whole = max(*described.sizes.values(), 1)
    paper = {"n (%)": {group: f"{n:,.0f} ({100 * n / whole:.1f})" for group, n in described.sizes.items()}}
    bins, figures = [], list[Any]()
    for name in order:
        for group, levels in described.categories.get(name, {}).items():
            for level, count in levels.items():
                percent = 100 * count / total if (total := sum(levels.values())) else np.nan
                long.append({"variable": name, "level": level, "group": group, "n": round(count), "percent": percent})
                cell = f"{count:,.0f} ({percent:.1f})" if total else ""
                paper.setdefault(f"{name}: {level}, n (%)", {})[group] = cell
        for column, measures in described.numbers.get(name, {}).items():
            label = f"{column} ({units[name]})" if units[name] else column
            for group, one in measures.items():
                found = {"mean": one.mean, "sd": one.sd, **one.quantiles()}
                shown = {key: _rounded(value, one.sd) for key, value in found.items()}
                long.append({"variable": column, "group": group, "n": round(one.n), "note": one.note, **found})
                long[-1] |= zip(_NOISE, one.noise, strict=True)
                paper.setdefault(f"{label}, mean (SD)", {})[group] = (
                    "{mean} ({sd})".format(**shown) if np.isfinite(one.mean) else one.note.partition(":")[0]
                )
                if "median" in found:
                    paper.setdefault(f"{label}, median [IQR]", {})[group] = "{median} [{q25}, {q75}]".format(**shown)
            own = _own_histograms(measures)
            bins += [(column, g, *row) for g, h in own.items() for row in zip(h.low, h.high, h.count, strict=True)]
            if own and len(figures) < PLOTTED:
                figures.append(_plot(column, label, own))

    names = ["variable", "level", "group", "n", "percent", "mean", "sd", *_QUANTILES, *_NOISE * private]
    summary = {name: [row.get(name) for row in long] for name in (*names, "note")}
    header = "characteristic" + " " * ("characteristic" in described.sizes)
    wide = {header: list(paper), **{g: [row.get(g, "") for row in paper.values()] for g in described.sizes}}
    caption = "Every figure carries noise." if private else "Quantiles are read from the histograms."
    tables = [Table("table_one", "Table 1", wide, caption), Table("summary", "Summary", summary)]
    if bins:
        variable, group_of, low, high, counts = zip(*bins, strict=True)
        edges = {"low": np.where(np.isinf(low), np.nan, low), "high": np.where(np.isinf(high), np.nan, high)}
        columns = {"variable": variable, "group": group_of, **edges, "n": np.rint(counts).astype(int)}
        tables.append(
            Table("histograms", "Histograms", columns, "A bin includes its lower edge. An empty edge is open.")
        )
    return Result(tables=tables, figures=figures)


def _own_histograms(measures: Mapping[str, Measure]) -> dict[str, Histogram]:
    """Everybody's histogram is left out beside those of the groups, since their edges differ."""
    (total, overall), *groups = measures.items()
    own = {group: one.parts[0] for group, one in groups if one.parts}
    own = own or ({total: overall.parts[0]} if overall.parts else {})
    return {group: histogram for group, histogram in own.items() if histogram.count.sum() > 0}


def _rounded(value: float, sd: float) -> str:
    """To three digits of the standard deviation."""
    decimals = 2 - int(np.floor(np.log10(sd))) if sd > 0 else None
    if decimals is None or decimals > 6:
        return f"{value:.4g}"
    return f"{value:,.{max(decimals, 0)}f}"


def _plot(column: str, label: str, histograms: Mapping[str, Histogram]) -> Plot:
    knots = np.concatenate([histogram.knots for histogram in histograms.values()])
    edges = np.linspace(knots.min(), knots.max(), _PLOT_BINS + 1)
    traces = [
        Trace(
            group,
            (edges[:-1] + edges[1:]) / 2,
            100 * np.diff(histogram.below(edges)) / histogram.count.sum(),
            "line" if len(histograms) > 1 else "bars",
        )
        for group, histogram in histograms.items()
    ]
    return Plot(column, traces, label, "Percent of the group", caption="The published bins, spread over equal ones.")
