"""A DICOM series as one volume. Slices are ordered by their position along the normal, never by name or number."""

import itertools
import logging
import struct
import warnings
import zlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from computations.arrays import Array
from computations.cohort import Volume
from computations.damage import reading, require_within
from computations.errors import BadInput
from workers.site.readers.scans import MAX_SLICE_PIXELS, MAX_SLICES, MAX_VOXELS, RADIOLOGICAL, Skipped

try:
    import pydicom
    from pydicom.pixels import iter_pixels
except ImportError:
    raise BadInput("reading DICOM needs an extra: pip install 'commissure[dicom]'", shareable=True) from None

MAX_INFLATED_BYTES = 2**29

# Anonymisers leave invalid UIDs, which do not matter here, and pydicom would print each of them.
warnings.filterwarnings("ignore", module=r"pydicom\.")
logging.getLogger("pydicom").setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class _Slice:
    file: Path
    frame: int
    position: Array
    directions: Array
    """Of a row and of a column, each as long as a pixel."""
    thickness: float
    scaling: tuple[float, float]
    shape: tuple[int, int]
    modality: str


def read_dicom(files: list[Path], label: Path, skipped: Skipped) -> Volume:
    series: dict[tuple[Any, ...], list[_Slice]] = defaultdict(list)
    for file in files:
        with skipped.reading(file, "DICOM"):
            _require_modest(file)
            header = pydicom.dcmread(file, stop_before_pixels=True)
            for one in _slices(header, file):
                series[str(header.get("SeriesInstanceUID")), one.shape, *one.directions.round(2).ravel()].append(one)
    if not series:
        raise skipped.nothing_left(label)
    if all(len(slices) == 1 for slices in series.values()) and len({key[1:] for key in series}) == 1:
        series = {(): [slices[0] for slices in series.values()]}  # Some anonymisers give each file its own series.
    slices, *others = sorted(series.values(), key=len, reverse=True)
    if others and len(others[0]) == len(slices):
        raise BadInput(f"{label} holds several series of {len(slices)} slices. Keep one a folder", code="ambiguous")
    notes = [f"The folder holds {len(series)} series, of which the longest was read."] * bool(others)
    slices, step, gaps = _ordered(slices, label)
    data = _pixels(slices, label, skipped)
    if not all(kept := [one.file not in skipped.errors for one in slices]):
        if not any(kept):
            raise skipped.nothing_left(label)
        data = data[kept]
        slices, step, gaps = _ordered(list(itertools.compress(slices, kept)), label)
    affine = np.eye(4)
    affine[:3] = np.column_stack([*slices[0].directions, step, slices[0].position])
    unit = "HU" if slices[0].modality == "CT" else ""
    return Volume(data.T, RADIOLOGICAL @ affine, unit=unit, warnings=(*notes, *gaps))


def _require_modest(file: Path) -> None:
    """pydicom expands a deflated file whole, even to read its header."""
    with file.open("rb") as stream:
        start = stream.read(1024)
        if b"1.2.840.10008.1.2.1.99" in start:
            stream.seek(144 + struct.unpack_from("<I", start, 140)[0])
            inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
            while chunk := stream.read(2**14):
                require_within(
                    size := size + len(inflater.decompress(chunk)), MAX_INFLATED_BYTES, file, "bytes or more"
                )


def _slices(header: Any, file: Path) -> list[_Slice]:
    """None for what is no cross-section: reports, scout views and screenshots."""
    kind = getattr(header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID"), "name", "Image")
    if "Image" not in kind or "LOCALIZER" in (header.get("ImageType") or ()) or header.get("SamplesPerPixel", 1) != 1:
        return []
    if "Rows" not in header or "Columns" not in header:
        raise ValueError("it is cut short")
    frames, shape = int(header.get("NumberOfFrames") or 1), (int(header.Rows), int(header.Columns))
    require_within(frames, MAX_SLICES, file, "frames")
    require_within(shape[0] * shape[1], MAX_SLICE_PIXELS, file, "pixels")
    slices = []
    for frame in range(frames):
        groups = [
            *header.get("PerFrameFunctionalGroupsSequence", [])[frame : frame + 1],
            *header.get("SharedFunctionalGroupsSequence", []),
        ]

        def value(sequence: str, name: str, default: Any = None, groups: list[Any] = groups) -> Any:
            holders = [*(item for group in groups for item in group.get(sequence, [])), header]
            return next((holder.get(name) for holder in holders if holder.get(name) not in (None, "")), default)

        position = value("PlanePositionSequence", "ImagePositionPatient")
        cosines = value("PlaneOrientationSequence", "ImageOrientationPatient")
        if position is None or cosines is None:
            if "Secondary Capture" in kind:
                return []
            raise ValueError("it gives no position or orientation, so its slices cannot be ordered")
        between_rows, between_columns = value("PixelMeasuresSequence", "PixelSpacing", (1, 1))
        directions = np.array(cosines, float).reshape(2, 3) * [[float(between_columns)], [float(between_rows)]]
        origin = np.array(position, float)
        if frames > 1 and not groups:
            origin = origin + frame * float(header.get("SpacingBetweenSlices") or 0) * _normal(directions)
        if not (np.isfinite(origin).all() and np.linalg.norm(np.cross(*directions)) > 0):
            raise ValueError("its position, orientation or pixel spacing is not usable")
        slope = float(value("PixelValueTransformationSequence", "RescaleSlope", 1))
        intercept = float(value("PixelValueTransformationSequence", "RescaleIntercept", 0))
        thickness = float(value("PixelMeasuresSequence", "SliceThickness", 1)) or 1
        slices.append(
            _Slice(file, frame, origin, directions, thickness, (slope, intercept), shape, header.get("Modality"))
        )
    return slices


def _normal(directions: Array) -> Array:
    normal = np.cross(*directions)
    return np.asarray(normal / np.linalg.norm(normal))


def _ordered(slices: list[_Slice], label: Path) -> tuple[list[_Slice], Array, list[str]]:
    """The slices in order, the step from one to the next, and a warning if the steps are uneven."""
    normal = _normal(slices[0].directions)
    slices = sorted(slices, key=lambda one: one.position @ normal)
    if len(slices) == 1:
        return slices, normal * slices[0].thickness, []
    steps = np.diff([one.position @ normal for one in slices])
    if steps.min() < 1e-3:
        first, second = slices[steps.argmin() : steps.argmin() + 2]
        message = f"{first.file.name} and {second.file.name} in {label} lie at the same position. Keep one acquisition"
        raise BadInput(message, code="ambiguous")
    uneven = f"The slices have gaps: they lie {steps.min():.3g} to {steps.max():.3g} mm apart."
    step = (slices[-1].position - slices[0].position) / len(steps)
    return slices, step, [uneven] * bool(steps.max() > 1.1 * steps.min())


def _pixels(slices: list[_Slice], label: Path, skipped: Skipped) -> Array:
    require_within(len(slices) * slices[0].shape[0] * slices[0].shape[1], MAX_VOXELS, label, "voxels")
    places: dict[Path, dict[int, int]] = defaultdict(dict)
    for index, one in enumerate(slices):
        places[one.file][one.frame] = index
    with reading(label, "DICOM"):
        data = np.empty((len(slices), *slices[0].shape), np.float32)
    for file, frames in places.items():
        with skipped.reading(file, "DICOM"):
            decoded = iter_pixels(pydicom.dcmread(file), indices=sorted(frames))
            for frame, pixels in zip(sorted(frames), decoded, strict=True):
                slope, intercept = slices[frames[frame]].scaling
                np.multiply(pixels, np.float32(slope), out=data[frames[frame]])
                data[frames[frame]] += np.float32(intercept)
    return data
