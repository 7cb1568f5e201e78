"""One subject's raw files, and the checks that any scan must pass."""

import hashlib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from computations.cohort import Volume
from computations.damage import reading
from computations.errors import BadInput
from computations.images import require_sides
from computations.voxels import read_header, read_volume

MIN_SLICES = 8
STANDARD_SPACE = 7.3e6
"""Cubic millimetres."""


@dataclass(frozen=True)
class Scan:
    files: Mapping[str, Path]
    """By role: image, and perhaps t1, bval, bvec and events."""
    read_series: Callable[[], Volume] | None = None
    """Reads the image where it is no single volume file, as with DICOM."""
    repetition_time: float | None = None
    alone: bool = False
    """Whether it will be combined with no other, so that doubt about left and right is only a warning."""
    warnings: list[str] = field(default_factory=list)

    @property
    def path(self) -> Path:
        return self.files["image"]

    def file(self, role: str) -> Path:
        if role not in self.files:
            raise BadInput(f"{self.path} has no {role} file beside it or named for it", code="missing-file")
        return self.files[role]

    def read(self, role: str = "image", dimensions: int = 3) -> Volume:
        """Finite float32 values. Several volumes come last, each contiguous in memory."""
        path = self.file(role)
        volume = self.read_series() if self.read_series and role == "image" else read_volume(path, str(path))
        if not self.alone:
            require_sides(volume, str(path))
        elif volume.doubt:
            self.warnings.append(f"Left and right cannot be told in {path.name}: {volume.doubt}.")
        self.warnings.extend(volume.warnings)
        if volume.data.ndim != dimensions or min(volume.data.shape[:3]) < MIN_SLICES:
            needed = f"a {dimensions}-D image of at least {MIN_SLICES} slices is needed"
            raise BadInput(f"{path} has the shape {volume.data.shape}, but {needed}", code="wrong-source")
        frames = np.array(np.moveaxis(volume.data, -1, 0) if dimensions == 4 else volume.data, np.float32, order="C")
        frames[~np.isfinite(frames)] = 0
        if frames.max() <= max(frames.min(), 0):
            raise BadInput(f"{path} is blank", code="no-brain")
        data = np.moveaxis(frames, 0, -1) if dimensions == 4 else frames
        return Volume(data, volume.affine, self.repetition_time or volume.repetition_time)

    def read_t1(self) -> Volume | None:
        return self.read("t1") if "t1" in self.files else None

    def shapes(self) -> list[tuple[int, ...]]:
        """Of the images, without reading them. A series is taken to hold a voxel for each byte."""
        paths = [self.files[role] for role in ("image", "t1")[bool(self.read_series) :] if role in self.files]
        shapes = [read_header(path, str(path)).shape for path in paths]
        return shapes + [(sum(one.stat().st_size for one in _parts(self.path)),)] * bool(self.read_series)

    def memory(self, voxel_size: float) -> float:
        """A generous estimate of the bytes that preprocessing takes, on the scan's grid and on the standard one."""
        shapes = self.shapes()
        native = sum(70 * math.prod(shape[:3]) + 25 * math.prod(shape) for shape in shapes)
        volumes = 0 if "bval" in self.files else max(sum(shape[3:]) for shape in shapes)
        return 4e8 + native + STANDARD_SPACE / voxel_size**3 * (100 + 16 * volumes)


def is_series(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in (".dcm", ".ima")


def digest(path: Path) -> str:
    """The SHA-256 of a file, or of the files that make up a series or a pair."""
    content = hashlib.sha256()
    with reading(path, "a file"):
        for part in _parts(path):
            with part.open("rb") as file:
                hashlib.file_digest(file, lambda: content)
    return content.hexdigest()


def _parts(path: Path) -> list[Path]:
    if path.suffix.lower() in (".hdr", ".img"):
        return [path.with_suffix(".hdr"), path.with_suffix(".img")]
    return sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
