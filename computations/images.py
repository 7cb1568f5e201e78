"""NIfTI files that belong to a study or a result: masks and atlases in, maps out."""

import math
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib
from nibabel import orientations
from nibabel.spatialimages import HeaderDataError
from numpy.typing import NDArray

from computations.arrays import Array, Mask
from computations.cohort import Volume
from computations.errors import BadInput
from computations.layout import Grid, Layout
from computations.results import Map

MAX_BYTES = 8 * 2**30
_DAMAGE = (OSError, EOFError, ValueError, KeyError, isal_zlib.error, HeaderDataError)


def read_volume(path: Path, label: str) -> Volume:
    """Read a NIfTI file with its scaling applied. `label` is how errors name it."""
    try:
        with igzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            header: Any = nib.Nifti1Header(file.read(348), check=False)
            if header["sizeof_hdr"] != 348:
                raise ValueError("it has no NIfTI header")
            shape, dtype = header.get_data_shape(), header.get_data_dtype()
            size = math.prod(shape) * dtype.itemsize
            if not 0 < size <= MAX_BYTES or len(shape) < 3:
                raise ValueError(f"its header claims the shape {shape}")
            file.seek(max(header.get_data_offset(), 352))
            data = np.frombuffer(file.read(size), dtype).reshape(shape, order="F")
            file.read(1)  # Reaching the end makes gzip verify its checksum.
            slope, intercept = header.get_slope_inter()
            affine = header.get_best_affine()
    except _DAMAGE as error:
        raise BadInput(f"{label} cannot be read as a NIfTI image: {error}", code="unreadable-file") from None
    if slope is not None and (slope, intercept) != (1, 0):
        data = data * float(slope) + float(intercept) if dtype.kind != "f" else data.astype(float) * slope + intercept
    return Volume(data[..., 0] if data.shape[3:] == (1,) else data, affine)


def on_grid(volume: Volume, grid: Grid, label: str) -> NDArray[Any]:
    """The data in the grid's voxel order. Axes are flipped or swapped as the affine demands."""
    data, affine = volume.data, volume.affine
    own = Grid.of(data.shape, affine)
    if not own.matches(grid):
        turn = orientations.ornt_transform(nib.io_orientation(affine), nib.io_orientation(grid.affine))
        affine = affine @ orientations.inv_ornt_aff(turn, data.shape)
        data = orientations.apply_orientation(data, turn)
        if not Grid.of(data.shape, affine).matches(grid):
            raise BadInput(f"{label} is on another grid: it has {own}, but the study uses {grid}", code="other-grid")
    return data


def read_mask(path: Path, label: str, layout: Layout) -> Mask:
    """The columns of `layout` at which an attached image is neither zero nor NaN."""
    volume = read_volume(path, label)
    if layout.grid is None or volume.data.ndim != 3:
        raise BadInput(f"{label}: a mask is a 3-D image, and applies only to images")
    return np.asarray(np.abs(on_grid(volume, layout.grid, label)) > 0).ravel(order="F")


def write_volume(path: Path, data: NDArray[Any], affine: Array) -> None:
    image = nib.Nifti1Image(data.astype(np.uint8) if data.dtype == bool else data, affine)
    image.header.set_xyzt_units("mm")
    path.write_bytes(igzip.compress(image.to_bytes(), compresslevel=1, mtime=0))


def write_map(stem: Path, one: Map) -> Path:
    grid = one.layout.grid
    if grid is None:
        raise TypeError(f"the map {one.name} has no grid")
    path = stem.with_name(stem.name + ".nii.gz")
    write_volume(path, grid.volume(one.values, one.columns, one.fill), grid.affine)
    return path
