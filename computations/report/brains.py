"""Draws maps on a grey brain, with the subject's left on the left."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from computations.arrays import Array
from computations.figures import Mosaic, Slices
from computations.layout import Grid
from computations.report.canvas import GLOWING, INK, WIDE, Canvas, colours

MOSAIC_COLUMNS = 3


class _Upright:
    """Turns a grid's volumes so that their axes run to the right, the front and the top."""

    def __init__(self, grid: Grid) -> None:
        from nibabel import orientations

        self._turn = orientations.io_orientation(grid.affine)
        self.affine = grid.affine @ orientations.inv_ornt_aff(self._turn, grid.shape)
        self.voxel_sizes = np.linalg.norm(self.affine[:3, :3], axis=0)

    def __call__(self, volume: NDArray[Any]) -> NDArray[Any]:
        from nibabel import orientations

        finite = np.isfinite(volume)
        return np.asarray(
            orientations.apply_orientation(volume if finite.all() else np.where(finite, volume, 0), self._turn)
        )


def _grey(background: NDArray[Any]) -> NDArray[np.uint8]:
    values = background.astype(float)
    white = np.percentile(np.abs(values), 99.5) or np.abs(values).max() or 1
    return np.asarray(np.clip(values / white, 0, 1) * 215).astype(np.uint8)


def _painted(overlay: Array, grey: NDArray[np.uint8], high: float, threshold: float) -> NDArray[np.uint8]:
    strong = (np.abs(overlay) >= threshold) & (overlay != 0)
    pixels = np.repeat(grey[..., None], 3, axis=-1)
    pixels[strong] = colours(overlay[strong] / (2 * high) + 0.5, GLOWING)
    return pixels


def draw_slices(figure: Slices) -> str:
    upright = _Upright(figure.grid)
    overlay, background = upright(figure.overlay), upright(figure.background)
    size = np.abs(overlay)
    filled = np.flatnonzero(((background != 0) | (size > 0)).any(axis=(0, 1)))
    lowest, highest = (filled[0], filled[-1]) if filled.size else (0, size.shape[2] - 1)
    levels = np.linspace(lowest, highest, 9)[1:-1].round().astype(int)
    if size.any():
        peak = size.max(axis=(0, 1)).argmax()
        levels[np.abs(levels - peak).argmin()] = peak
    high = float(size.max()) or 1.0

    pixels = _painted(overlay[:, :, levels], _grey(background[:, :, levels]), high, figure.threshold)
    extent = upright.voxel_sizes[:2] * size.shape[:2]
    side = WIDE / len(levels)
    height = min(side * extent[1] / extent[0], 3 * side)
    canvas = Canvas(WIDE, height + 66)
    canvas.image(np.hstack(list(pixels.transpose(2, 1, 0, 3)[:, ::-1])), 0, 0, WIDE, height, smooth=False)
    canvas.text(9, 11, "L", fill="#fff")
    for index, level in enumerate(levels):
        z = (upright.affine @ [size.shape[0] / 2, size.shape[1] / 2, level, 1])[2]
        canvas.text((index + 0.5) * side, height + 12, f"z = {z:.0f} mm".replace("-", "−"))
    canvas.colour_bar(height + 34, -high, high, GLOWING, figure.scale)
    return canvas.svg()


def draw_mosaic(figure: Mosaic) -> str:
    upright = _Upright(figure.grid)
    grey = (0.6 * _grey(upright(figure.background))).astype(np.uint8)
    high = float(np.median(np.abs(np.nan_to_num(figure.maps, posinf=0, neginf=0)).max(axis=1))) or 1.0
    extent, pitch = upright.voxel_sizes * grey.shape, (WIDE + 10) / MOSAIC_COLUMNS
    # Sagittal, coronal and axial: the axis that each is cut across, and those that run across and up in it.
    planes = ((0, 1, 2), (1, 0, 2), (2, 0, 1))
    zoom = min((pitch - 10) / sum(extent[across] for _, across, _ in planes), pitch / extent[1:].max())
    height = zoom * extent[1:].max()
    canvas = Canvas(WIDE, (height + 28) * math.ceil(len(figure.maps) / MOSAIC_COLUMNS) + 40)
    for index, (values, label) in enumerate(zip(figure.maps, figure.labels, strict=True)):
        volume = upright(figure.grid.volume(values, figure.columns))
        peak = np.unravel_index(np.abs(volume).argmax(), volume.shape)
        x, y = index % MOSAIC_COLUMNS * pitch, index // MOSAIC_COLUMNS * (height + 28) + 20
        place = ", ".join(str(round(mm)) for mm in (upright.affine @ [*peak, 1])[:3]).replace("-", "−")
        canvas.text(x, y - 10, label, "start", INK)
        canvas.text(x + pitch - 10, y - 10, f"{place} mm", "end")
        canvas.add("rect", x=x, y=y, width=pitch - 10, height=height, fill="#000")
        for axis, across, up in planes:
            cut: Any = (*[slice(None)] * axis, int(peak[axis]))
            pixels = _painted(volume[cut], grey[cut], high, figure.threshold)
            top = y + (height - zoom * extent[up]) / 2
            canvas.image(pixels.swapaxes(0, 1)[::-1], x, top, zoom * extent[across], zoom * extent[up], smooth=True)
            x += zoom * extent[across]
    canvas.colour_bar(canvas.height - 32, -high, high, GLOWING, figure.scale)
    return canvas.svg()
