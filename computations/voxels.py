"""Reads NIfTI-1, NIfTI-2 and MGH images. A header is judged before any memory is set aside for its data."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import nibabel as nib
import numpy as np
from isal import igzip
from nibabel.freesurfer import mghformat
from numpy.typing import NDArray

from computations.arrays import Array
from computations.cohort import Volume
from computations.damage import reading, require_within

MAX_BYTES = 8 * 2**30
MAX_VOXELS = 2**29
_MAX_OFFSET = 2**26
_BEST_DEFLATE = 1032
"""No gzip stream expands by more than this, so a header that claims more is wrong."""
_MILLIMETRES = {1: 1000.0, 3: 0.001}
_SECONDS = {8: 1.0, 16: 1e-3, 24: 1e-6}


@dataclass(frozen=True)
class Header:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    offset: int
    affine: Array
    scaling: tuple[float, float] | None = None
    repetition_time: float | None = None
    doubt: str = ""

    def scaled(self, stored: NDArray[Any]) -> NDArray[Any]:
        if self.scaling is None:
            return stored.astype(stored.dtype.newbyteorder("="), copy=False)
        data = np.multiply(stored, self.scaling[0], dtype=float)
        return np.add(data, self.scaling[1], out=data) if self.scaling[1] else data

    def volume(self, data: NDArray[Any]) -> Volume:
        return Volume(data, self.affine.copy(), self.repetition_time, doubt=self.doubt)


def read_header(path: Path, label: str) -> Header:
    with reading(label, "an image"), _opened(_header_file(path)) as file:
        return _header(file, path, label)


def read_volume(path: Path, label: str, admit: Callable[[Header], object] = id) -> Volume:
    """Read an image with its scaling applied. `label` is how errors name it, and `admit` may refuse its header."""
    header, data = read_stored(path, label, admit)
    with reading(label, "an image"):
        return header.volume(header.scaled(data))


def read_stored(path: Path, label: str, admit: Callable[[Header], object]) -> tuple[Header, NDArray[Any]]:
    """The voxels as they are stored, for a caller who needs only some of them scaled."""
    paired = path.suffix.lower() in (".hdr", ".img")
    stored = path.with_suffix(".img") if paired else path
    with reading(label, "an image"), _opened(stored) as file:
        header = read_header(path, label) if paired else _header(file, path, label)
        admit(header)
        size = math.prod(header.shape) * header.dtype.itemsize
        room = stored.stat().st_size * (_BEST_DEFLATE if _is_packed(stored) else 1)
        file.seek(header.offset)
        if size > room or len(content := file.read(size)) < size:
            raise ValueError(f"it is cut short, since its header claims the shape {header.shape}")
        file.read(2**20 if _is_mgh(path) else 1)  # Reaching the end makes gzip verify its checksum.
        return header, np.frombuffer(content, header.dtype).reshape(header.shape, order="F")


def _is_mgh(path: Path) -> bool:
    return path.name.lower().endswith((".mgh", ".mgz", ".mgh.gz"))


def _is_packed(path: Path) -> bool:
    return path.suffix.lower() in (".gz", ".mgz")


def _header_file(path: Path) -> Path:
    return path.with_suffix(".hdr") if path.suffix.lower() == ".img" else path


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    with igzip.open(path) if _is_packed(path) else path.open("rb") as file:
        yield file


def _header(file: IO[bytes], path: Path, label: str) -> Header:
    start = file.read(mghformat.header_dtype.itemsize if _is_mgh(path) else 348)
    if 540 in _stated_sizes(start):
        start += file.read(540 - 348)
    header = _parsed(start, _is_mgh(path))
    require_within(math.prod(header.shape[:3]), MAX_VOXELS, label, "voxels")
    require_within(math.prod(header.shape) * header.dtype.itemsize, MAX_BYTES, label, "bytes")
    return header


def _stated_sizes(start: bytes) -> set[int]:
    return {int.from_bytes(start[:4], "little"), int.from_bytes(start[:4], "big")}


@lru_cache(maxsize=64)
def _parsed(start: bytes, is_mgh: bool) -> Header:
    """A study's images often share their header, and parsing it keeps the other reading threads waiting."""
    header = _mgh_header(start) if is_mgh else _nifti_header(start)
    if min(header.shape) < 1 or len(header.shape) > 4 or not 0 <= header.offset <= _MAX_OFFSET:
        raise ValueError(f"its header claims the shape {header.shape}, from byte {header.offset}")
    if header.dtype.kind not in "iuf":
        raise ValueError("its voxels are colours or complex numbers")
    if not np.isfinite(header.affine).all() or not np.linalg.det(header.affine):
        raise ValueError("its header gives no usable voxel size and position")
    return header


def _shape(dimensions: Any) -> tuple[int, ...]:
    """Three axes of space, and a fourth only where there are several volumes."""
    sizes = [*map(int, dimensions), 1, 1]
    return (*sizes[:3], *(size for size in sizes[3:] if size != 1))


def _nifti_header(start: bytes) -> Header:
    sizes = _stated_sizes(start)
    if 348 in sizes and start[344:346] in (b"n+", b"ni"):
        header: Any = nib.Nifti1Header(start, check=False)
    elif 540 in sizes:
        header = nib.Nifti2Header(start, check=False)
    else:
        raise ValueError("it has no whole NIfTI header")
    if header["pixdim"][0] == 0:
        header["pixdim"][0] = 1
    affine, units, doubt = header.get_best_affine(), int(header["xyzt_units"]), ""
    if not header["sform_code"] and not header["qform_code"]:
        doubt = "its header has neither an sform nor a qform"
    elif header["sform_code"] and header["qform_code"] and np.linalg.det(affine) * header["pixdim"][0] < 0:
        doubt = "its sform and its qform are mirror images"
    affine[:3] *= _MILLIMETRES.get(units & 7, 1.0)
    slope, intercept = header.get_slope_inter()
    scaling = None if slope is None or (slope, intercept) == (1, 0) else (float(slope), float(intercept))
    shape, offset = _shape(header.get_data_shape()), header.get_data_offset()
    if header["magic"].item().startswith(b"n+"):
        offset = max(offset, int(header["sizeof_hdr"]) + 4)
    # Through text, since a time of 0.72 s is stored as the nearest 32-bit number.
    seconds = float(f"{header['pixdim'][4]:.7g}") * _SECONDS.get(units & 56, 0) if len(shape) > 3 else 0
    return Header(shape, header.get_data_dtype(), offset, affine, scaling, seconds if seconds > 0 else None, doubt)


def _mgh_header(start: bytes) -> Header:
    if len(start) < mghformat.header_dtype.itemsize or int.from_bytes(start[:4], "big") != 1:
        raise ValueError("it has no whole MGH header")
    header = mghformat.MGHHeader(start, check=False)
    if not all(0 < size < 1000 for size in header["delta"]):
        raise ValueError("its header gives no usable voxel size")
    doubt = "" if np.frombuffer(start, mghformat.header_dtype)["goodRASFlag"] else "its header has no directions"
    affine = header.get_affine().astype(float)
    return Header(_shape(header["dims"]), header.get_data_dtype(), mghformat.DATA_OFFSET, affine, doubt=doubt)
