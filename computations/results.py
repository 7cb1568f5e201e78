"""What a computation returns: plain data, from which files and the report are made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from computations.arrays import Mask
from computations.figures import Figure
from computations.layout import Layout


@dataclass
class Table:
    """Written as NAME.csv. NaN and None become empty cells."""

    name: str
    title: str
    columns: Mapping[str, Sequence[Any] | NDArray[Any]]
    caption: str = ""


@dataclass
class Map:
    """Written under maps/ in the layout's own format. A matrix holds one map a row."""

    name: str
    layout: Layout
    values: NDArray[Any]
    columns: Mask | None = None
    """Which of the layout's columns the values belong to."""
    fill: float = 0
    """The value elsewhere."""


@dataclass
class Result:
    methods: str = ""
    """A paragraph for a paper's methods section."""
    tables: list[Table] = field(default_factory=list)
    maps: list[Map] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    files: dict[str, bytes | str | NDArray[Any]] = field(default_factory=dict)
    """Further files by name. An array is written in numpy's .npy format."""
    metrics: dict[str, float] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    privacy: dict[str, float] | None = None
    """The epsilon and delta of a private step."""
