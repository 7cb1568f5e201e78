"""The way from a scan to the standard space: directly, or through the same person's T1 image."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.linalg import polar

from computations.arrays import Array, Mask
from computations.catalogue.preprocessing import space
from computations.catalogue.preprocessing.alignment import Movable
from computations.catalogue.preprocessing.anatomy import MIN_CORRELATION, Anatomy, Contrast, model_head, place
from computations.catalogue.preprocessing.template import Template, load_template
from computations.cohort import Volume
from computations.errors import BadInput


@dataclass(frozen=True)
class Normalisation:
    scan: Volume
    anatomy: Anatomy
    coregistration: Array
    """From the space of the anatomy to that of the scan."""
    template: Template
    """On the grid of the output."""
    sources: Array
    """For each voxel of that grid, the point of the anatomy that lands on it."""

    @property
    def covered(self) -> Mask:
        """The voxels of the template's brain that were scanned."""
        scanned = space.edge_distance(self.scan, space.moved(self.coregistration, self.sources)) > -0.5
        return np.asarray((self.template.cavity.data > 0.5) & scanned.reshape(self.template.cavity.data.shape))

    def to_scan(self, points: Array) -> Array:
        return space.moved(self.coregistration, self.anatomy.to_scan(points))

    def to_standard(self, points: Array) -> Array:
        return self.anatomy.to_standard(space.moved(np.linalg.inv(self.coregistration), points))

    def normalised(self, volume: Volume, of_anatomy: bool = False) -> Volume:
        """An image in the space of the scan, or of the anatomy, on the standard grid."""
        points = self.sources if of_anatomy else space.moved(self.coregistration, self.sources)
        values = space.sample(space.antialiased(volume, self.template.size), points, outside=0)
        return Volume(values.reshape(self.template.grey.data.shape), self.template.grey.affine)

    def group_map(self, values: Array) -> Volume:
        """Values of the covered voxels as an image. Brain that was not scanned is NaN, lest it pass for 0."""
        data = np.where(self.template.cavity.data > 0.5, np.float32("nan"), np.float32(0))
        data[self.covered] = values
        return Volume(data, self.template.cavity.affine)

    def on_scan(self, volume: Volume) -> Array:
        """An image in the space of the anatomy, on the scan's grid."""
        return space.resliced(volume, self.scan, np.linalg.inv(self.coregistration))

    def measures(self) -> dict[str, float]:
        """The share of the brain that was scanned, and how well the template's tissues explain the normalised image.

        The segmentation is not used for this, since its priors make it resemble the template whatever the scan.
        """
        covered, image = self.covered, self.normalised(self.anatomy.corrected, of_anatomy=True)
        # Echo-planar images lose signal near the skull.
        inner = covered & (self.template.depth.data > 12)
        priors = self.template.at(space.voxel_points(image, inner))
        expected = self.anatomy.mixture.means[: len(priors)] @ priors / priors.sum(axis=0)
        return {
            "coverage": float(covered.sum() / (self.template.cavity.data > 0.5).sum()),
            "template_match": float(np.corrcoef(image.data[inner], expected)[0, 1]),
        }


def normalise(
    scan: Volume, contrast: Contrast, t1: Volume | None, templates: Path | None, size: float
) -> Normalisation:
    anatomy = model_head(t1, "T1w", templates, size) if t1 else model_head(scan, contrast, templates, size)
    coregistration = _coregister(anatomy, scan, contrast, load_template(templates, max(size, 4))) if t1 else np.eye(4)
    template = load_template(templates, size)
    return Normalisation(scan, anatomy, coregistration, template, anatomy.to_scan(space.voxel_points(template.grey)))


def _coregister(anatomy: Anatomy, scan: Volume, contrast: Contrast, template: Template) -> Array:
    """A rigid fit of the T1 image's tissues, from the headers' positions and from the two brains' own."""
    size = max(3.0, float(space.spacing(scan).mean()))
    tissues = [space.coarsened(space.blurred(anatomy.tissue(which), size), 2) for which in range(3)]
    near = space.at_most(
        20_000, space.blurred(Volume(np.sum([one.data for one in tissues], axis=0), tissues[0].affine), 4).data > 0.03
    )
    points, basis = space.voxel_points(tissues[0], near), np.array([one.data[near] for one in tissues])

    linear = place(scan, contrast, template).transform @ np.linalg.inv(anatomy.placement.transform)
    rigid, centre = np.eye(4), points.mean(axis=1, keepdims=True)
    rigid[:3, :3] = polar(linear[:3, :3])[0]
    rigid[:3, 3:] = space.moved(linear, centre) - rigid[:3, :3] @ centre
    movable = Movable(space.coarsened(space.antialiased(scan, size), 2))
    tries = [movable.align(points, basis, start, iterations=30, tolerance=0.05) for start in (np.eye(4), rigid)]
    best = max(tries, key=lambda one: one.score)
    if best.correlation < MIN_CORRELATION:
        raise BadInput("the scan could not be aligned with its T1 image", code="no-brain")
    return best.transform
