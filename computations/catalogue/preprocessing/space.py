"""Images in world space. Points are 3 × n arrays of millimetres, and a transform is a 4 × 4 matrix."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from computations.arrays import Array, Mask
from computations.catalogue.preprocessing.interpolation import interpolated, spline
from computations.cohort import Volume

SIGMA_PER_FWHM = 1 / math.sqrt(8 * math.log(2))


def spacing(volume: Volume) -> Array:
    return np.asarray(np.linalg.norm(volume.affine[:3, :3], axis=0))


def millilitres(volume: Volume) -> float:
    """The size of one voxel."""
    return abs(float(np.linalg.det(volume.affine[:3, :3]))) / 1000


def centre(volume: Volume) -> Array:
    return np.asarray(volume.affine[:3] @ [*((np.array(volume.data.shape[:3]) - 1) / 2), 1])


def moved(transform: Array, points: NDArray[Any]) -> Array:
    matrix = transform[:3].astype(np.float32)
    turned: Array = matrix[:, :3] @ points.astype(np.float32, copy=False)
    turned += matrix[:, 3:]
    return turned


def voxel_points(volume: Volume, where: Mask | None = None) -> Array:
    """The centres of all voxels, or of those in `where`, in the order of `data[where]`."""
    voxels = np.indices(volume.data.shape[:3], np.float32).reshape(3, -1) if where is None else np.nonzero(where)
    return moved(volume.affine, np.asarray(voxels))


def edge_distance(volume: Volume, points: Array) -> Array:
    """How many voxels each point lies within the outermost voxel centres. Below -0.5 it was not scanned."""
    voxels = moved(np.linalg.inv(volume.affine), points)
    return np.asarray(np.minimum(voxels, np.array(volume.data.shape[:3], np.float32)[:, None] - 1 - voxels).min(axis=0))


def sample(volume: Volume, points: Array, order: int = 1, outside: float | None = None) -> Array:
    """Values by spline interpolation. Beyond the scan they are `outside`, or else those at its edge."""
    voxels = moved(np.linalg.inv(volume.affine), points)
    if order:
        (values,) = interpolated([spline(volume.data, order)], voxels, order)
    else:
        values = ndimage.map_coordinates(volume.data, voxels, np.float32, 0, mode="nearest")
    if outside is not None:
        values[edge_distance(volume, points) < -0.5] = outside
    return np.asarray(values)


def sample_all(volumes: Sequence[Volume], points: Array) -> Array:
    """Images on one grid × points, by linear interpolation."""
    return interpolated([one.data for one in volumes], moved(np.linalg.inv(volumes[0].affine), points))


def resliced(volume: Volume, grid: Volume, transform: Array, order: int = 1) -> Array:
    """The image on another's grid. `transform` leads from that grid's space to its own."""
    points = voxel_points(Volume(grid.data, transform @ grid.affine))
    return sample(volume, points, order).reshape(grid.data.shape[:3])


def blurred(volume: Volume, fwhm: float | Array, strides: Any = 1) -> Volume:
    """With `strides`, each axis is thinned once it is blurred, which leaves less to do along the next."""
    sigmas, steps, data = fwhm * SIGMA_PER_FWHM / spacing(volume), np.broadcast_to(strides, 3), volume.data
    for axis in np.argsort(np.abs(data.strides)):
        if sigmas[axis] > 0.1:
            data = ndimage.gaussian_filter1d(data, sigmas[axis], axis, output=np.float32, mode="nearest", truncate=3)
        data = data[(slice(None),) * axis + (slice(None, None, steps[axis]),)]
    return Volume(np.ascontiguousarray(data, np.float32), volume.affine @ np.diag([*steps, 1]))


def blurred_within(rows: Array, where: Mask, grid: Volume, fwhm: float) -> Array:
    """Smooth each row, an image's `data[where]`, without darkening the edge of `where`."""
    box = np.pad(where[ndimage.find_objects(where.view(np.uint8))[0]], 1)

    def blur(row: Array) -> Array:
        return np.asarray(blurred(Volume(filled(box, row), grid.affine), fwhm).data[box])

    return np.array([blur(row) for row in rows]) / blur(np.ones_like(rows[0]))


def antialiased(volume: Volume, size: float) -> Volume:
    """Blurred as far as sampling it every `size` millimetres demands."""
    return blurred(volume, np.sqrt(np.maximum(size**2 - spacing(volume) ** 2, 0)))


def thinned(volume: Volume, strides: Any) -> Volume:
    i, j, k = np.broadcast_to(strides, 3)
    return Volume(np.ascontiguousarray(volume.data[::i, ::j, ::k]), volume.affine @ np.diag([i, j, k, 1]))


def coarsened(volume: Volume, size: float) -> Volume:
    """A smaller image, with voxels of up to `size` millimetres."""
    strides = np.maximum((size / spacing(volume) + 0.01).astype(int), 1)
    return blurred(volume, spacing(volume) * np.sqrt(strides**2 - 1), strides)


def filled(where: Mask, values: NDArray[Any]) -> NDArray[Any]:
    """The inverse of `data[where]`, with zero elsewhere."""
    data = np.zeros(where.shape + values.shape[1:], values.dtype)
    data[where] = values
    return data


def largest_part(mask: Mask) -> Mask:
    labels, count = ndimage.label(mask)
    return np.asarray(labels == 1 + np.bincount(labels.ravel())[1:].argmax()) if count else mask


def solid(mask: Mask) -> Mask:
    """The largest connected part, with its holes filled."""
    return ~largest_part(np.pad(~largest_part(mask), 1, constant_values=True))[1:-1, 1:-1, 1:-1]


def at_most(count: int, where: Mask) -> Mask:
    """An evenly scattered part of `where`, the same on every run."""
    return np.asarray(where & (np.random.default_rng(0).random(where.shape) * where.sum() < count))
