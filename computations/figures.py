"""Figures as data. `computations.report` draws them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from numpy.typing import ArrayLike, NDArray

from computations.arrays import Array, Mask
from computations.layout import Grid

Style = Literal["line", "dashed", "points", "backdrop", "bars"]


@dataclass
class Figure:
    title: str
    caption: str = field(default="", kw_only=True)


@dataclass
class Intervals(Figure):
    """A coefficient or forest plot: one estimate with its interval on each row."""

    labels: Sequence[str]
    estimate: Array
    low: Array
    high: Array
    axis: str
    emphasised: Mask | None = None
    reference: float = 0


@dataclass
class Trace:
    label: str
    x: ArrayLike
    y: ArrayLike
    style: Style = "line"
    """A backdrop is pale points, which take no colour from the others."""
    low: ArrayLike | None = None
    high: ArrayLike | None = None
    """With `low`, a band around the trace."""
    names: Sequence[str] = ()
    """Written beside the points."""
    sizes: ArrayLike | None = None
    """Draws the points as translucent discs with these areas, in square pixels."""

    @classmethod
    def through(cls, label: str, places: Array, style: Style, **settings: Any) -> "Trace":
        """From rows of x and y."""
        return cls(label, places[:, 0], places[:, 1], style, **settings)


@dataclass
class Plot(Figure):
    traces: Sequence[Trace]
    x_axis: str
    y_axis: str
    x_ticks: Sequence[tuple[float, str]] = ()
    """Labelled positions, in place of round numbers."""
    square: bool = False
    """Larger, and with one scale for both axes, as for a map."""


@dataclass
class Heatmap(Figure):
    """One matrix, or several side by side on one colour scale. Signed values diverge from zero."""

    panels: dict[str, Array]
    scale: str
    row_labels: Sequence[str] = ()
    column_labels: Sequence[str] = ()


@dataclass
class Slices(Figure):
    """Axial slices of a volume, coloured where its size reaches `threshold`."""

    grid: Grid
    overlay: NDArray[Any]
    background: NDArray[Any]
    scale: str
    threshold: float = 0


@dataclass
class Picture(Figure):
    """Pixels, as rows × columns × RGB bytes."""

    pixels: NDArray[Any]


@dataclass
class Mosaic(Figure):
    """Many maps at a glance: three planes through the peak of each, coloured where its size reaches `threshold`."""

    grid: Grid
    maps: Array
    """One map a row, over `columns`."""
    columns: Mask
    labels: Sequence[str]
    background: NDArray[Any]
    scale: str
    threshold: float = 0
