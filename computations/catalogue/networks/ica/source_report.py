"""Independent components as maps or tables, with their figures."""

import numpy as np

from computations.arrays import Array, Mask
from computations.figures import Mosaic
from computations.layout import Layout
from computations.results import Map, Result

SHOWN_Z = 2.0
STABLE = 0.9


def add_maps(
    result: Result, name: str, layout: Layout, voxels: Mask, maps: Array, background: Array, labels: list[str]
) -> None:
    """Add maps/NAME.nii.gz with one volume a component, and a mosaic of them."""
    result.maps.append(Map(name, layout, maps.astype(np.float32), voxels))
    if layout.grid is not None and min(layout.grid.shape[:2]) > 1:
        caption = f"Each component through its peak, where |z| is at least {SHOWN_Z:g}. Left is on the left."
        title = name.replace("_", " ").capitalize()
        volume = layout.grid.volume(background)
        result.figures.append(Mosaic(title, layout.grid, maps, voxels, labels, volume, "z", SHOWN_Z, caption=caption))


def peaks(layout: Layout, voxels: Mask, maps: Array) -> dict[str, Array]:
    """Columns of a table: each map's largest z, and where it lies in mm."""
    columns = {"peak_z": maps.max(axis=1)}
    if layout.grid is not None and min(layout.grid.shape[:2]) > 1:
        place = np.unravel_index(np.flatnonzero(voxels)[maps.argmax(axis=1)], layout.grid.shape, order="F")
        columns |= dict(zip("xyz", layout.grid.affine[:3] @ np.vstack([*place, np.ones(len(maps))]), strict=True))
    return columns


def stability_warnings(names: list[str], stability: Array) -> list[str]:
    unstable = [name for name, score in zip(names, stability, strict=True) if score < STABLE]
    sentence = f"These components changed between restarts (stability below {STABLE}), and may be noise"
    return [f"{sentence}: {', '.join(unstable)}."] if unstable else []
