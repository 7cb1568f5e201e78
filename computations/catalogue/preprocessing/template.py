"""The standard space: tissue priors from nilearn's copy of MNI152 2009a, or from a folder named at the site."""

import hashlib
import threading
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from scipy import ndimage

from computations.arrays import Array
from computations.catalogue.preprocessing import space
from computations.cohort import Volume
from computations.errors import BadInput, Problem
from computations.images import read_volume

CORNER, EXTENT = np.array([-90.0, -126.0, -72.0]), np.array([180, 216, 180])
# An ellipsoid around the thalami and basal ganglia.
NUCLEI_CENTRE, NUCLEI_RADII = np.array([[[0], [-8], [8]], [[36], [36], [20]]], np.float32)
RIM = 2.0
"""Millimetres of fluid between a brain mask and the skull."""
PATTERNS = ("*label-GM_probseg.nii*", "*label-WM_probseg.nii*", "*desc-brain_mask.nii*")
_LOADING = threading.Lock()


@dataclass(frozen=True)
class Template:
    """Shares of each voxel of the standard grid."""

    grey: Volume
    white: Volume
    cavity: Volume
    """All that is inside the skull."""
    depth: Volume
    """Millimetres below the surface of the cavity, negative outside."""

    @property
    def size(self) -> float:
        return float(self.grey.affine[0, 0])

    def at(self, points: Array) -> Array:
        """The priors of cortex, white matter, fluid and deep nuclei × points."""
        grey, white, cavity = space.sample_all([self.grey, self.white, self.cavity], points)
        # The spinal cord runs on below the grid.
        grey, white, cavity = np.array([grey, white, cavity]) * (points[2] > CORNER[2] - self.size)
        radius = np.linalg.norm((points - NUCLEI_CENTRE) / NUCLEI_RADII, axis=0)
        nuclei = grey * np.clip((1.05 - radius) * 10, 0, 1)
        return np.array([grey - nuclei, white, np.maximum(cavity - grey - white, 0), nuclei])


def packaged(name: str) -> Path:
    """A data file of nilearn, found without importing it."""
    spec = find_spec("nilearn")
    if spec is None or spec.origin is None:
        raise Problem("preprocessing needs the imaging extra: pip install '.[imaging]'", shareable=True)
    return Path(spec.origin).parent / "datasets" / "data" / name


def template_files(folder: Path | None) -> list[Path]:
    """Grey matter, white matter, and an image that is non-zero in the brain."""
    if folder is None:
        return [packaged(f"mni_icbm152_{part}_tal_nlin_sym_09a_converted.nii.gz") for part in ("gm", "wm", "t1")]
    matches = [list(folder.glob(pattern)) for pattern in PATTERNS]
    for pattern, found in zip(PATTERNS, matches, strict=True):
        if len(found) != 1:
            raise BadInput(f"the site's template folder must hold one file {pattern}, not {len(found)}", shareable=True)
    return [found[0] for found in matches]


@cache
def template_digest(folder: Path | None) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in template_files(folder))).hexdigest()


def standard_grid(size: float) -> Volume:
    """The usual MNI bounding box. At 2 mm it has 91 × 109 × 91 voxels."""
    affine = np.diag([size, size, size, 1.0])
    affine[:3, 3] = CORNER
    return Volume(np.zeros(np.ceil(EXTENT / size).astype(int) + 1, np.float32), affine)


@cache
def read_sources(folder: Path | None) -> list[Volume]:
    grey, white, brain = (read_volume(path, str(path)) for path in template_files(folder))
    parts = [Volume(np.divide(one.data, one.data.max(), dtype=np.float32), one.affine) for one in (grey, white)]
    grey, white, brain = (space.coarsened(one, 2) for one in (*parts, Volume(brain.data > 0, brain.affine)))
    cavity = ndimage.distance_transform_edt(~space.solid(brain.data > 0.5), space.spacing(brain)) <= RIM
    return [grey, white, Volume(cavity.astype(np.float32), brain.affine)]


def load_template(folder: Path | None, size: float) -> Template:
    with _LOADING:
        return _template(folder, size)


@cache
def _template(folder: Path | None, size: float) -> Template:
    grid = standard_grid(size)
    points = space.voxel_points(grid)
    grey, white, cavity = (
        space.sample(space.antialiased(one, size), points, outside=0).reshape(grid.data.shape)
        for one in read_sources(folder)
    )
    inside = cavity > 0.5
    below, above = (ndimage.distance_transform_edt(side) for side in (inside, ~inside))
    depth = (size * np.where(inside, below - 0.5, 0.5 - above)).astype(np.float32)
    return Template(*(Volume(part, grid.affine) for part in (grey, white, np.maximum(cavity, grey + white), depth)))
