"""From a scan to the square grey pictures that the backbone sees."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from computations.arrays import Integers, Mask
from computations.cohort import Volume
from computations.errors import BadInput

SIDE = 224
WINDOW = (-1150.0, 350.0)
"""In Hounsfield units."""
MAX_LENGTH = 700
_AIR_BELOW = 0.5  # −400 HU, so that ground-glass opacities count as lung.
_THUMBNAIL = 64
_LEAST_LUNG = 0.02
_ENCLOSED = 0.8
_MARGIN = 0.08
_IN_PLANE = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))
Pictures = NDArray[np.uint8]


@dataclass(frozen=True)
class Slices:
    pictures: Pictures
    positions: Integers
    """Where each is in the scan, from zero."""
    notes: tuple[str, ...] = ()


def _window_of(volume: Volume) -> tuple[float, float]:
    """Pictures of 8 bits have been windowed already. Values of unknown meaning are shown over their range."""
    if volume.data.ndim != 3 or min(volume.data.shape[:2]) < 8:
        raise BadInput(f"a scan of the shape {volume.data.shape} is no stack of slices", code="wrong-source")
    if volume.unit == "HU":
        return WINDOW
    if volume.data.dtype == np.uint8:
        return 0, 255
    low, high = float(np.nanmin(volume.data)), float(np.nanmax(volume.data))
    return (low, high) if low < high else (0, 1)


def _windowed(values: NDArray[np.generic], window: tuple[float, float]) -> NDArray[np.float32]:
    return np.nan_to_num(np.clip((values.astype(np.float32) - window[0]) / (window[1] - window[0]), 0, 1))


def _pictures(volume: Volume, positions: Integers, box: tuple[slice, slice] = (slice(None), slice(None))) -> Pictures:
    window, pictures = _window_of(volume), np.empty((len(positions), SIDE, SIDE), np.uint8)
    for picture, position in zip(pictures, positions, strict=True):
        image = Image.fromarray(np.ascontiguousarray(_windowed(volume.data[:, :, position].T[box], window)))
        picture[:] = np.rint(255 * np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR)))
    return pictures


def every_slice(volume: Volume) -> Slices:
    count = volume.data.shape[-1]
    positions = np.rint(np.linspace(0, count - 1, min(count, MAX_LENGTH))).astype(int)
    notes = (f"Of {count} slices, {MAX_LENGTH} evenly spaced ones were used.",) * (count > MAX_LENGTH)
    return Slices(_pictures(volume, positions), positions, volume.warnings + notes)


def lung_mask(pictures: NDArray[np.float32]) -> Mask:
    """Thick pockets of air with tissue on all four sides of nearly every point.

    Unlike a flood fill from the edge, that keeps a lung which a tight field of view has cut open.
    """
    tissue = pictures >= _AIR_BELOW
    enclosed = ~tissue
    for axis in (1, 2):
        before = np.cumsum(tissue, axis, dtype=np.int16)
        enclosed &= (before > 0) & (before < before.take([-1], axis))
    pockets, _ = ndimage.label(~tissue, _IN_PLANE)
    sizes = np.bincount(pockets.ravel())
    thick = np.bincount(pockets[ndimage.binary_erosion(enclosed, _IN_PLANE, 2)], minlength=sizes.size) > 0
    return (thick & (np.bincount(pockets[enclosed], minlength=sizes.size) >= _ENCLOSED * sizes))[pockets]


def _extent(profile: Integers, step: int, size: int) -> slice:
    """The span that holds nearly all of the lung, with a margin for dense tissue at its edge."""
    first, last = np.searchsorted(np.cumsum(profile), np.array([0.002, 0.998]) * profile.sum()) * step
    reach = max((last + step - first) / 2 + _MARGIN * size, size / 4)
    middle = (first + last + step) / 2
    return slice(max(round(middle - reach), 0), round(middle + reach))


def lung_slices(volume: Volume, count: int) -> Slices:
    """Up to `count` slices, cropped to the lungs, each of which stands for an equal share of lung area."""
    window, (width, height, length) = _window_of(volume), volume.data.shape
    step = max(1, min(width, height) // _THUMBNAIL)
    lung = lung_mask(_windowed(volume.data[::step, ::step].T, window))
    found = lung.mean(axis=(1, 2)).max() >= _LEAST_LUNG
    area = lung.sum(axis=(1, 2)) if found else np.ones(length)
    positions = np.arange(length)
    if length > count:
        positions = np.unique(np.searchsorted(np.cumsum(area), (np.arange(count) + 0.5) / count * area.sum()))
    if not found:
        return Slices(_pictures(volume, positions), positions, (*volume.warnings, "No lungs were found to crop to."))
    # A lung that is consolidated throughout holds no air, so the crop is mirrored about the midline.
    across = lung.sum(axis=(0, 1))
    box = _extent(lung.sum(axis=(0, 2)), step, height), _extent(across + across[::-1], step, width)
    return Slices(_pictures(volume, positions, box), positions, volume.warnings)
