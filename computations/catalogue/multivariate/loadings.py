"""Weights over a variable's columns as tables, maps and figures, and the scores that a site keeps."""

from collections.abc import Sequence

import numpy as np

from computations.arrays import Array
from computations.catalogue.multivariate.columns import PooledColumns
from computations.figures import Figure, Heatmap, Slices
from computations.results import Map, Result, Table

PLOTTED_FEATURES = 40
PLOTTED_MAPS = 4


def component_names(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number}" for number in range(1, count + 1)]


def component_ticks(count: int) -> list[tuple[float, str]]:
    return [(number, str(number)) for number in range(1, count + 1, -(-count // 20))]


def add_loadings(
    result: Result, pooled: PooledColumns, file: str, title: str, names: Sequence[str], values: Array, plot: bool = True
) -> None:
    """Add components × columns as FILE.csv, or as maps/FILE.nii.gz with one volume a component."""
    layout = pooled.layout
    if layout.names:
        columns = {"feature": layout.names, **dict(zip(names, pooled.spread(values), strict=True))}
        result.tables.append(Table(file, title, columns | {"note": pooled.note_column()}))
    else:
        result.maps.append(Map(file, layout, values, pooled.columns))
    if plot:
        result.figures += _figures(pooled, title, names, values)


def _figures(pooled: PooledColumns, title: str, names: Sequence[str], values: Array) -> list[Figure]:
    if pooled.layout.names:
        shown = np.sort(np.argsort(-np.abs(values).max(axis=0), kind="stable")[:PLOTTED_FEATURES])
        labels = np.array(pooled.layout.names)[pooled.columns][shown].tolist()
        caption = f"The {len(shown)} features with the largest values." * (len(shown) < values.shape[1])
        return [Heatmap(title, {"": values[:20, shown].T}, "Loading", labels, names[:20], caption=caption)]
    if (grid := pooled.layout.grid) is None or not pooled.is_volume:
        return []
    background = grid.volume(pooled.background)
    caption = "The tenth of the voxels with the largest loadings, on the pooled mean image."
    return [
        Slices(
            f"{title}: {name}",
            grid,
            grid.volume(row, pooled.columns),
            background,
            "Loading",
            float(np.quantile(np.abs(row), 0.9)),
            caption=caption,
        )
        for name, row in zip(names[:PLOTTED_MAPS], values, strict=False)
    ]


def scores_table(subjects: Sequence[str], names: Sequence[str], scores: Array) -> Table:
    return Table("scores", "Scores", {"subject": subjects, **dict(zip(names, scores.T, strict=True))})
