"""Regions of MNI space: a study's own atlas, or parcels grown from the 160 centres of Dosenbach et al. (2010)."""

import csv
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from scipy import ndimage, sparse
from scipy.spatial import KDTree

from computations.arrays import Array, Integers, Mask
from computations.catalogue.preprocessing import space
from computations.catalogue.preprocessing.template import load_template, packaged
from computations.cohort import Volume
from computations.errors import BadInput
from computations.images import read_volume, require_sides

MAX_REGIONS = 1200
REACH = 6.0
"""How many millimetres short of a region a streamline may end."""
_LOBES = {
    "cerebellar": "cerebellum",
    "deep": "thalamus|ganglia|insula",
    "occipital": "occipital",
    "temporal": "temporal|fusiform",
    "parietal": "parietal|IP[LS]|TPJ|angular|precuneus|cingulate",
    "frontal": "",
}


@dataclass(frozen=True)
class Atlas:
    labels: Volume
    """Positions in `names`, or -1."""
    names: list[str]

    def averager(self, grid: Volume, where: Mask) -> tuple[sparse.csr_array, Mask]:
        """A matrix from `data[where]` to regional means, and which regions lie at least partly in `where`."""
        inside = self.labels.data >= 0
        positions = Volume(space.filled(where, np.arange(1, where.sum() + 1, dtype=np.float32)), grid.affine)
        column = space.sample(positions, space.voxel_points(self.labels, inside), order=0, outside=0).astype(int) - 1
        region = self.labels.data[inside][column >= 0]
        sizes = np.bincount(region, minlength=len(self.names))
        return sparse.csr_array(
            (1 / sizes[region], (region, column[column >= 0])), (len(sizes), where.sum())
        ), sizes > 0

    def nearest(self, points: Array) -> Integers:
        """The region within `REACH` of each point, or -1."""
        gap, source = ndimage.distance_transform_edt(
            self.labels.data < 0, space.spacing(self.labels), return_indices=True
        )
        grown = Volume(np.where(gap <= REACH, self.labels.data[tuple(source)], -1), self.labels.affine)
        return space.sample(grown, points, order=0, outside=-1).astype(int)


@lru_cache(4)
def attached_atlas(path: Path) -> Atlas:
    volume = read_volume(path, "the atlas")
    require_sides(volume, "the atlas")
    values = np.nan_to_num(volume.data)
    numbers = np.unique(values[values > 0])
    if values.ndim != 3 or (numbers % 1).any() or not 1 < len(numbers) <= MAX_REGIONS:
        raise BadInput(f"atlas: give a 3-D image of 2 to {MAX_REGIONS:,} regions, as whole numbers", shareable=True)
    labels = np.where(values > 0, np.searchsorted(numbers, values), -1)
    return Atlas(Volume(labels, volume.affine), [f"region {number:.0f}" for number in numbers])


@lru_cache(4)
def parcels(templates: Path | None) -> Atlas:
    """Grey matter, each voxel with its nearest centre."""
    grey = load_template(templates, 4).grey
    names, centres = _centres()
    return _grown(grey, grey.data > 0.3, centres, [f"{number} {name}" for number, name in enumerate(names, 1)])


@lru_cache(4)
def lobes(templates: Path | None) -> Atlas:
    """White matter, each voxel with the lobe of its nearest centre. The borders are approximate."""
    white = load_template(templates, 4).white
    names, centres = _centres()
    lobe = [next(lobe for lobe, pattern in _LOBES.items() if re.search(pattern, name)) for name in names]
    # Mirrored, so that the two sides get the same borders.
    right = np.column_stack([np.abs(centres[:, 0]) + 0.01, centres[:, 1:]])
    sided = [f"{side} {name}" for side in ("left", "right") for name in lobe]
    return _grown(white, white.data > 0.5, np.vstack([right * (-1, 1, 1), right]), sided)


def _centres() -> tuple[list[str], Array]:
    with packaged("dosenbach_2010.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return [row["name"] for row in rows], np.array([[row[axis] for axis in "xyz"] for row in rows], float)


def _grown(grid: Volume, where: Mask, centres: Array, names: list[str]) -> Atlas:
    distinct = list(dict.fromkeys(names))
    region = np.array([distinct.index(name) for name in names])[
        KDTree(centres).query(space.voxel_points(grid, where).T)[1]
    ]
    return Atlas(Volume(space.filled(where, region + 1) - 1, grid.affine), distinct)
