"""Scans: a DICOM series, a folder of numbered pictures, or one volume.

All come as data[column, row, slice], so that data[:, :, k].T is a slice as a radiologist sees it.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from computations.cohort import Volume
from computations.damage import reading, require_within
from computations.errors import BadInput

PICTURES = (".jpg", ".jpeg", ".png")
VOLUMES = (".nii", ".nii.gz", ".mgh", ".mgz", ".hdr", ".img")
MAX_SLICES = 20_000
MAX_SLICE_PIXELS = 2**26
MAX_VOXELS = 2**29
RADIOLOGICAL = np.diag([-1.0, -1.0, 1.0, 1.0])
"""From DICOM's axes (left, posterior, superior) to NIfTI's (right, anterior, superior)."""


class Skipped:
    """The slices that cannot be read. They are left out, unless the scan must be whole."""

    def __init__(self, whole: bool) -> None:
        self._whole = whole
        self.errors: dict[Path, BadInput] = {}

    @contextmanager
    def reading(self, file: Path, kind: str) -> Iterator[None]:
        try:
            with reading(file, kind):
                yield
        except BadInput as error:
            if self._whole or error.code == "too-large":
                raise
            self.errors[file] = error

    def nothing_left(self, label: Path) -> BadInput:
        empty = BadInput(f"{label} holds no slices: no DICOM images, pictures or volume", code="unreadable-file")
        return next(iter(self.errors.values()), empty)


def read_scan(path: Path, whole: bool = False) -> Volume:
    """A damaged slice is named in the warnings, or with `whole` refused."""
    files, skipped = scan_files(path), Skipped(whole)
    if slices := [file for file in files if is_dicom(file)]:
        from workers.site.readers.dicom import read_dicom

        volume = read_dicom(slices, path, skipped)
    elif slices := [file for file in files if file.name.lower().endswith(VOLUMES[: 5 if path.is_dir() else None])]:
        if len(slices) > 1:
            raise BadInput(f"{path} holds several volumes. Name one of them in the pattern", code="ambiguous")
        volume = _read_volume(slices[0])
    else:
        slices = [file for file in files if file.suffix.lower() in PICTURES]
        volume = _read_pictures(slices, path, skipped)
    notes = [f"A slice was left out: {error}." for error in skipped.errors.values()]
    if others := sorted(file.name for file in set(files) - set(slices)):
        notes.append(f"Files that are no slices were ignored: {', '.join(others[:5])}{', …' * (len(others) > 5)}.")
    return replace(volume, warnings=(*volume.warnings, *notes))


def scan_files(path: Path) -> list[Path]:
    """A scan's files in the order of the numbers in their names, without what file managers leave behind."""
    if not path.exists():
        raise BadInput(f"{path} does not exist", code="missing-file")
    if not path.is_dir():
        return [path]
    files = [file for file in path.rglob("*") if not file.name.startswith(".") and file.is_file()]
    require_within(len(files), MAX_SLICES, path, "files")
    return sorted(files, key=lambda file: [(len(p), p) if p.isdecimal() else (0, p) for p in _words(file, path)])


def _words(file: Path, folder: Path) -> list[str]:
    return [
        part.lstrip("0") or "0" for part in re.split(r"(\d+)", str(file.relative_to(folder).with_suffix(""))) if part
    ]


def is_dicom(file: Path) -> bool:
    if file.suffix.lower() in (".dcm", ".ima"):
        return True
    if file.name.upper() == "DICOMDIR" or file.name.lower().endswith((*PICTURES, ".gz")):
        return False
    with reading(file, "a scan"), file.open("rb") as stream:
        return stream.read(132)[128:] == b"DICM"


def _read_volume(path: Path) -> Volume:
    from computations.images import read_volume, turned

    volume = read_volume(path, str(path))
    if volume.data.ndim != 3:
        raise BadInput(f"{path} holds {volume.data.shape[3]} volumes, but a scan is one", code="wrong-source")
    data, affine = turned(volume.data, volume.affine, RADIOLOGICAL)
    return replace(volume, data=data, affine=affine, unit="HU" if np.nanmin(volume.data) <= -900 else "")


def _read_pictures(files: list[Path], folder: Path, skipped: Skipped) -> Volume:
    from PIL import Image

    if len({file.parent for file in files}) > 1:
        raise BadInput(f"{folder} holds slices in several folders. Name one of them in the pattern", code="ambiguous")
    slices, pixels = [], 0
    for file in files:
        with skipped.reading(file, "a picture"), Image.open(file, formats=["JPEG", "PNG"]) as picture:
            require_within(picture.width * picture.height, MAX_SLICE_PIXELS, file, "pixels")
            require_within(pixels := pixels + picture.width * picture.height, MAX_VOXELS, folder, "voxels")
            picture.draft("L", None)
            slices.append(np.asarray(picture if picture.mode in ("L", "I;16") else picture.convert("L")))
    if not slices:
        raise skipped.nothing_left(folder)
    sizes = Counter(one.shape for one in slices)
    height, width = sizes.most_common(1)[0][0]
    require_within(height * width * len(slices), MAX_VOXELS, folder, "voxels")
    stack = [
        one if one.shape == (height, width) else np.asarray(Image.fromarray(one).resize((width, height)))
        for one in slices
    ]
    warnings = ["The slices differ in size, and were scaled to the commonest."] * (len(sizes) > 1)
    numbers = [int(found[-1]) for file in files if (found := re.findall(r"\d+", file.stem))]
    if len(set(np.diff(numbers))) > 1:
        warnings.append("The numbers of the slices have gaps.")
    return Volume(np.stack(stack).T, RADIOLOGICAL.copy(), warnings=tuple(warnings))
