"""Values on the vertices of a cortical mesh: GIFTI, CIFTI, and FreeSurfer's overlays in MGH files."""

import base64
import math
import re
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import nibabel as nib
import numpy as np
from numpy.typing import NDArray

from computations.cohort import Volume
from computations.damage import reading, require_within
from computations.errors import BadInput
from computations.layout import Grid
from computations.voxels import MAX_BYTES, read_header, read_volume

MAX_VERTICES = 2**21
_CIFTI_EXTENSION = 32
_STRUCTURES = {"left": "CortexLeft", "right": "CortexRight"}
_SIDES = {
    "left": re.compile(r"(^|[._-])(lh|left|hemi-l|l)([._-]|$)"),
    "right": re.compile(r"(^|[._-])(rh|right|hemi-r|r)([._-]|$)"),
}


def is_surface(path: Path) -> bool:
    name = path.name.lower()
    if name.endswith((".mgh", ".mgz")):
        return read_header(path, str(path)).shape[1:3] == (1, 1)
    return name.endswith((".gii", ".dscalar.nii", ".dtseries.nii", ".dlabel.nii"))


def read_surfaces(files: Mapping[str, Path]) -> Volume:
    """The vertices of all files as one column, the left hemisphere first. A role may name the side."""
    parts: dict[str, NDArray[Any]] = {}
    for role, path in files.items():
        with reading(path, "surface data"):
            found = _read_cifti(path) if path.suffix.lower() == ".nii" else _read_hemisphere(path, role)
        if twice := parts.keys() & found.keys():
            raise BadInput(f"{path} holds the {min(twice)} side, as does another file", code="wrong-source")
        parts |= found
    if len({part.shape[1] for part in parts.values()}) > 1:
        raise BadInput(f"{path} and the other hemisphere differ in their number of maps", code="wrong-source")
    data = np.concatenate([parts[side] for side in sorted(parts)])[:, None, None, :]
    surfaces = tuple((side, len(parts[side])) for side in sorted(parts))
    return Volume(data[..., 0] if data.shape[3] == 1 else data, np.eye(4), surfaces=surfaces)


def _read_hemisphere(path: Path, role: str) -> dict[str, NDArray[Any]]:
    if path.suffix.lower() == ".gii":
        values, structure = _read_gifti(path)
    else:
        data = read_volume(path, str(path)).data
        values, structure = data.reshape(len(data), -1), ""
    stated = {side for side, name in _STRUCTURES.items() if structure == name}
    named = {side for side, mark in _SIDES.items() if mark.search(role)}
    sides = (stated | named) or {side for side, mark in _SIDES.items() if mark.search(path.name.lower())}
    if len(sides) > 1:
        raise ValueError("it is marked both as the left and as the right hemisphere")
    if (
        not sides
        and path.name.lower().startswith(("mesh.", "s"))
        and ".resampled" in path.name
        and len(values) % 2 == 0
    ):
        # CAT12 merges the hemispheres, left first, in files such as s12.mesh.thickness.resampled_32k.ID.gii.
        return dict(zip(_SIDES, np.split(values, 2), strict=True))
    return {sides.pop() if sides else "mesh": values}


def _read_gifti(path: Path) -> tuple[NDArray[Any], str]:
    """Decoded here, since nibabel would expand an array without limit, and follow a link to any file."""
    require_within(path.stat().st_size, MAX_BYTES // 4, path, "bytes")
    root = ElementTree.parse(path).getroot()
    arrays = [one for one in root.iter("DataArray") if not one.get("Intent", "").endswith(("POINTSET", "TRIANGLE"))]
    if not arrays:
        raise ValueError("it holds a mesh without values")
    shapes = [[int(one.attrib[f"Dim{axis}"]) for axis in range(int(one.attrib["Dimensionality"]))] for one in arrays]
    require_within(max(shape[0] for shape in shapes), MAX_VERTICES, path, "vertices")
    require_within(sum(map(math.prod, shapes)) * 8, MAX_BYTES, path, "bytes")
    structures = (
        md.findtext("Value", "") for md in root.iter("MD") if md.findtext("Name") == "AnatomicalStructurePrimary"
    )
    values = [_decoded(one, shape, path) for one, shape in zip(arrays, shapes, strict=True)]
    return np.column_stack(values), next(structures, "").strip()


def _decoded(array: ElementTree.Element, shape: list[int], path: Path) -> NDArray[Any]:
    dtype = np.dtype(array.attrib["DataType"].removeprefix("NIFTI_TYPE_").lower())
    stored = dtype.newbyteorder(">" if array.get("Endian") == "BigEndian" else "<")
    text, encoding, count = array.findtext("Data", ""), array.attrib["Encoding"], math.prod(shape)
    if min(shape) < 1:
        raise ValueError(f"it claims the shape {shape}")
    if encoding == "ASCII":
        values = np.array(text.split(), dtype)
    elif encoding == "ExternalFileBinary":
        external = path.with_name(Path(array.attrib["ExternalFileName"]).name)
        values = np.fromfile(external, stored, count, offset=int(array.get("ExternalFileOffset") or 0))
    else:
        content = base64.b64decode(text)
        if encoding == "GZipBase64Binary":
            content = zlib.decompressobj(47).decompress(content, count * dtype.itemsize + 1)
        values = np.frombuffer(content, stored)
    return values.reshape(shape, order="F" if array.get("ArrayIndexingOrder") == "ColumnMajorOrder" else "C")


def _read_cifti(path: Path) -> dict[str, NDArray[Any]]:
    """The cortex on its whole mesh, with zero on the medial wall. Subcortical voxels are left out."""
    with path.open("rb") as file:
        header = nib.Nifti2Header(file.read(540), check=False)
    size = math.prod(map(int, header.get_data_shape())) * header.get_data_dtype().itemsize
    require_within(size, MAX_BYTES, path, "bytes")
    if size > path.stat().st_size:
        raise ValueError("it is cut short")
    image = nib.Nifti2Image.from_filename(path, mmap=False)
    values, parts = np.asarray(image.dataobj).reshape(image.shape[4:], order="F"), {}
    # nibabel's own model of the XML takes thirty times as long as the rest.
    maps = (
        found
        for extension in image.header.extensions
        if extension.get_code() == _CIFTI_EXTENSION
        for found in ElementTree.fromstring(extension.content.rstrip(b"\0")).iter("MatrixIndicesMap")
    )
    models = [
        model for one in maps if "1" in one.attrib["AppliesToMatrixDimension"] for model in one.iter("BrainModel")
    ]
    if models and (values.ndim != 2 or sum(int(model.attrib["IndexCount"]) for model in models) != values.shape[1]):
        raise ValueError("its header does not fit its values")
    for model in models:
        structure = model.attrib["BrainStructure"]
        if structure.endswith(("CORTEX_LEFT", "CORTEX_RIGHT")) and model.attrib["ModelType"].endswith("SURFACE"):
            require_within(count := int(model.attrib["SurfaceNumberOfVertices"]), MAX_VERTICES, path, "vertices")
            vertices = np.loadtxt([model.findtext("VertexIndices", "").replace("\n", " ")], np.uint32, ndmin=1)
            whole, start = np.zeros((count, len(values)), values.dtype), int(model.attrib["IndexOffset"])
            whole[vertices] = values[:, start : start + int(model.attrib["IndexCount"])].T
            parts[structure.rpartition("_")[2].lower()] = whole
    if not parts:
        raise ValueError("it holds no cortical surface")
    return parts


def write_surfaces(stem: Path, data: NDArray[Any], grid: Grid) -> Path:
    """Write one hemisphere as GIFTI, and both as CIFTI. `data` is vertices × maps."""
    sides = dict(grid.surfaces)
    if sides.keys() == _STRUCTURES.keys():
        left, right = (
            nib.cifti2.BrainModelAxis.from_surface(np.arange(count), count, _STRUCTURES[side])
            for side, count in sides.items()
        )
        names = nib.cifti2.ScalarAxis([f"{stem.name} {index + 1}" for index in range(data.shape[1])])
        image = nib.Cifti2Image(data.T.astype(float), (names, left + right))
        image.nifti_header.set_intent("ConnDenseScalar")
        path = stem.with_name(stem.name + ".dscalar.nii")
    else:
        structure = _STRUCTURES.get(grid.surfaces[0][0])
        meta = {"AnatomicalStructurePrimary": structure} if structure else {}
        arrays = [nib.gifti.GiftiDataArray(column.astype(np.float32)) for column in data.T]
        image = nib.GiftiImage(darrays=arrays, meta=nib.gifti.GiftiMetaData(meta))
        path = stem.with_name(stem.name + ".func.gii")
    image.to_filename(path)
    return path
