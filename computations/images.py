"""Images on a study's grid: subjects' images, masks and atlases in, maps out."""

import itertools
from functools import lru_cache
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import isal_zlib
from nibabel import affines, orientations
from numpy.typing import NDArray

from computations.arrays import Array, Mask
from computations.cohort import Volume
from computations.errors import BadInput
from computations.layout import Grid, Layout
from computations.results import Map
from computations.surfaces import is_surface, read_surfaces, write_surfaces
from computations.voxels import read_volume

__all__ = ["on_grid", "read_image", "read_mask", "read_volume", "turned", "write_map", "write_volume"]


def read_image(path: Path, label: str) -> Volume:
    """A volume, or surface data. An attachment is stored under its digest, so its label tells the side."""
    return read_surfaces({Path(label).name.lower(): path}) if is_surface(path) else read_volume(path, label)


def grid_of(volume: Volume) -> Grid:
    return Grid.of(volume.data.shape, volume.affine, volume.surfaces)


def turned(data: NDArray[Any], affine: Array, like: Array) -> tuple[NDArray[Any], Array]:
    """The same image, with its axes flipped and swapped so that they run as those of the affine `like`."""
    turn = orientations.ornt_transform(nib.io_orientation(affine), nib.io_orientation(like))
    return orientations.apply_orientation(data, turn), affine @ orientations.inv_ornt_aff(turn, data.shape)


def same_voxels(own: Grid, grid: Grid) -> bool:
    """Whether two grids differ at most in the order in which they store their voxels."""
    if own.matches(grid) or own.surfaces or grid.surfaces:
        return own.matches(grid)
    data, affine = turned(np.broadcast_to(0, own.shape), own.affine, grid.affine)
    return Grid.of(data.shape, affine).matches(grid)


def require_sides(volume: Volume, label: str) -> None:
    if volume.doubt:
        remedy = "Set its orientation with the tool that wrote it"
        raise BadInput(f"left and right cannot be told in {label}: {volume.doubt}. {remedy}", code="other-grid")


def on_grid(volume: Volume, grid: Grid, label: str, order: int | None = None) -> NDArray[Any]:
    """The data in the grid's voxel order. Axes are flipped or swapped as the affine demands.

    Another grid is refused, unless `order` says how to resample: 0 for labels, 1 for measurements.
    """
    require_sides(volume, label)
    own = grid_of(volume)
    if own.matches(grid):
        return volume.data
    if same_voxels(own, grid):
        return turned(volume.data, volume.affine, grid.affine)[0]
    problem = f"{label} is on another grid: it has {own}, but the study uses {grid}"
    if own.surfaces or grid.surfaces:
        raise BadInput(f"{problem}. Resample it to the same mesh", code="other-grid")
    if order is None:
        raise BadInput(f"{problem}. If both are in one space, give the variable a grid", code="other-grid")
    if _overlap(own, grid) < 0.5:
        raise BadInput(f"{problem}. They overlap too little to be in the same space", code="other-grid")
    return _resampled(volume, grid, order)


def _overlap(*grids: Grid) -> float:
    """The share of the smaller field of view that lies within the other."""
    corners = [
        affines.apply_affine(grid.affine, list(itertools.product(*((-0.5, size - 0.5) for size in grid.shape))))
        for grid in grids
    ]
    low, high = np.min(corners, axis=1), np.max(corners, axis=1)
    return float(np.maximum(high.min(axis=0) - low.max(axis=0), 0).prod() / (high - low).prod(axis=1).min())


def _resampled(volume: Volume, grid: Grid, order: int) -> NDArray[Any]:
    from scipy import ndimage

    frames = volume.data.reshape((*volume.data.shape[:3], -1), order="F")
    dtype = np.result_type(frames, np.float32) if order else frames.dtype
    result = np.empty((*grid.shape, frames.shape[3]), dtype, order="F")
    # Reversed axes suit the order in memory.
    matrix = np.linalg.solve(volume.affine, grid.affine)[2::-1, [2, 1, 0, 3]]
    for frame, target in zip(frames.T, result.T, strict=True):
        ndimage.affine_transform(frame, matrix, output=target, order=order, mode="grid-constant")
    return result.reshape((*grid.shape, *volume.data.shape[3:]), order="F")


def read_mask(path: Path, label: str, layout: Layout) -> Mask:
    """The columns of `layout` at which an attached image is neither zero nor NaN."""
    volume = read_image(path, label)
    if layout.grid is None or volume.data.ndim != 3:
        raise BadInput(f"{label}: a mask is a 3-D image, and applies only to images that share a grid")
    return np.asarray(np.abs(on_grid(volume, layout.grid, label)) > 0).ravel(order="F")


def write_volume(path: Path, data: NDArray[Any], affine: Array, repetition_time: float | None = None) -> None:
    data = data.astype(np.uint8) if data.dtype == bool else data.astype(data.dtype.newbyteorder("="), copy=False)
    header = _header(data.shape, data.dtype, np.asarray(affine, float).tobytes(), repetition_time)
    gzip = isal_zlib.compressobj(1, wbits=31)
    with path.open("wb") as file:
        file.writelines([gzip.compress(header), gzip.compress(data.ravel("F").data), gzip.flush()])


@lru_cache(maxsize=16)
def _header(shape: tuple[int, ...], dtype: np.dtype[Any], affine: bytes, repetition_time: float | None) -> bytes:
    """Building a header takes nibabel longer than compressing a small image."""
    image = nib.Nifti1Image(
        np.broadcast_to(np.zeros((), dtype), shape), np.frombuffer(affine).reshape(4, 4), dtype=dtype
    )
    image.header.set_xyzt_units("mm", "sec" if repetition_time else None)
    image.header["pixdim"][4] = repetition_time or 1
    image.header.set_data_offset(352)
    image.header.set_slope_inter(1, 0)
    return bytes(image.header.binaryblock) + bytes(4)


def write_map(stem: Path, one: Map) -> Path:
    grid = one.layout.grid
    if grid is None:
        raise TypeError(f"the map {one.name} has no grid")
    data = grid.volume(one.values, one.columns, one.fill)
    if grid.surfaces:
        return write_surfaces(stem, data.reshape(len(data), -1), grid)
    path = stem.with_name(stem.name + ".nii.gz")
    write_volume(path, data, grid.affine)
    return path
