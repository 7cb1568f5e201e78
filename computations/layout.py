"""What the columns of a wide variable mean: feature names, or voxels on a grid.

Column j of an image is voxel j in NIfTI's own order, in which the first axis runs fastest.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from computations.arrays import Array, Mask
from computations.errors import BadInput
from computations.model import Model

Row = tuple[float, float, float, float]
Surfaces = tuple[tuple[str, int], ...]


class Grid(Model):
    shape: tuple[int, int, int]
    rows: tuple[Row, Row, Row, Row]
    surfaces: Surfaces = ()
    """For surface data, each side with its number of vertices. The shape is then (vertices, 1, 1)."""

    @classmethod
    def of(cls, shape: tuple[int, ...], affine: Array, surfaces: Surfaces = ()) -> "Grid":
        return cls.model_validate({"shape": shape[:3], "rows": affine.tolist(), "surfaces": surfaces})

    @property
    def affine(self) -> Array:
        return np.array(self.rows)

    @property
    def voxel_sizes(self) -> Array:
        return np.asarray(np.linalg.norm(self.affine[:3, :3], axis=0))

    def matches(self, other: "Grid") -> bool:
        if (self.shape, self.surfaces) != (other.shape, other.surfaces):
            return False
        return self.rows == other.rows or np.allclose(self.rows, other.rows, rtol=0, atol=1e-3)

    def volume(self, values: NDArray[Any], columns: Mask | None = None, fill: float = 0) -> NDArray[Any]:
        """Put the values of `columns` back in space. A matrix gives one volume a row."""
        if columns is not None:
            full = np.full((*values.shape[:-1], columns.size), fill, values.dtype)
            # A mask on a whole array is several times faster than on one axis of it.
            for row in np.ndindex(values.shape[:-1]):
                full[row][columns] = values[row]
            values = full
        return values.T.reshape((*self.shape, *values.shape[:-1]), order="F")

    def __str__(self) -> str:
        if self.surfaces:
            return " and ".join(f"{count:,} vertices ({side})" for side, count in self.surfaces)
        sizes = "×".join(f"{size:.4g}" for size in self.voxel_sizes)
        origin = ", ".join(f"{row[3]:.5g}" for row in self.rows[:3])
        return f"{'×'.join(map(str, self.shape))} voxels of {sizes} mm starting at ({origin})"


def _mni152(step: int, shape: tuple[int, int, int]) -> dict[str, Any]:
    return {"shape": shape, "rows": [[-step, 0, 0, 90], [0, step, 0, -126], [0, 0, step, -72], [0, 0, 0, 1]]}


NAMED_GRIDS = {
    "MNI152-1mm": _mni152(1, (182, 218, 182)),
    "MNI152-2mm": _mni152(2, (91, 109, 91)),
    "MNI152-3mm": _mni152(3, (61, 73, 61)),
}
"""FSL's standard grids, and the 3 mm grid with the same corner."""


class Layout(Model):
    """A variable's columns. It holds names and geometry only, so it may leave a site."""

    names: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    """For each name, the spelling under which it matches across sites."""
    grid: Grid | None = None
    resampled: bool = False
    """Whether the site has images that it must resample to the grid that the study names."""

    @property
    def size(self) -> int:
        return math.prod(self.grid.shape) if self.grid else len(self.names)


def agree(variable: str, offered: Mapping[str, Layout]) -> tuple[Layout, list[str]]:
    """The layout that all sites use, and warnings. The first site sets grid, order and spelling."""
    first = next(iter(offered.values()))
    if not first.names:
        resampling = ", ".join(site for site, layout in offered.items() if layout.resampled)
        grid = next((layout.grid for layout in offered.values() if layout.grid), None)
        warning = f"{variable}: images at {resampling} were resampled to the study's grid, by linear interpolation."
        return Layout(grid=grid), [warning] if resampling else []
    shared = set(first.keys).intersection(*(layout.keys for layout in offered.values()))
    if not shared:
        examples = "; ".join(f"{site} has {', '.join(layout.names[:2])}" for site, layout in offered.items())
        raise BadInput(f"{variable}: no column has the same name at every site ({examples})")
    spelt = {key: name for layout in offered.values() for key, name in zip(layout.keys, layout.names, strict=True)}
    dropped = [name for key, name in spelt.items() if key not in shared]
    kept = [(name, key) for name, key in zip(first.names, first.keys, strict=True) if key in shared]
    warning = (
        f"{variable}: {len(dropped)} columns that not every site holds were left out: "
        f"{', '.join(dropped[:10])}{' and others' * (len(dropped) > 10)}."
    )
    names, keys = zip(*kept, strict=True)
    return Layout(names=names, keys=keys), [warning] if dropped else []
