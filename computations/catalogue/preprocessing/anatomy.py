"""One model of a head: its bias field, its tissues and its map to the standard space.

Segmentation and registration take turns, as in unified segmentation (Ashburner and Friston, 2005), so that
the scalp needs no separate removal and any contrast will do.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

from computations.arrays import Array, Mask
from computations.catalogue.preprocessing import space
from computations.catalogue.preprocessing.alignment import AFFINE, SIMILARITY, Alignment, Movable
from computations.catalogue.preprocessing.template import Template, load_template
from computations.catalogue.preprocessing.tissues import GREY, WHITE, Mixture, first_guess, fit_mixture
from computations.catalogue.preprocessing.warping import Warp, demons
from computations.cohort import Volume
from computations.errors import BadInput

Contrast = Literal["T1w", "FLAIR", "bold", "b0"]
# The rough brightness of grey matter, white matter and fluid. It guides only the search for the brain.
BRIGHTNESS = {"T1w": (0.6, 1, 0.15), "FLAIR": (1, 0.85, 0.3), "bold": (1, 0.85, 0.8), "b0": (0.7, 0.4, 1)}
MIN_CORRELATION, MIN_COVERAGE = 0.3, 0.4
SIZES = (0.25, 1.6)
"""The least and greatest plausible volume of a brain, as a share of the template's."""
FINEST = 2.0
LESIONS = 0.1
BRAIN_CENTRE = (0, -22, 10)


@dataclass(frozen=True)
class Anatomy:
    contrast: Contrast
    corrected: Volume
    """The scan without its bias field, with white matter at about 1."""
    tissues: Array
    """Probabilities of grey matter, white matter and fluid × the scan's grid."""
    brain: Mask
    """The brain with the fluid in and around it."""
    mixture: Mixture
    template: Template
    placement: Alignment
    warp: Warp
    unwarp: Warp

    def to_scan(self, points: Array) -> Array:
        return space.moved(self.placement.transform, self.unwarp(points))

    def to_standard(self, points: Array) -> Array:
        return self.warp(space.moved(np.linalg.inv(self.placement.transform), points))

    def stretch(self, points: Array) -> Array:
        """The scan's volume for each unit of standard volume."""
        local = np.maximum(space.sample(self.unwarp.jacobian(), points), 0)
        return np.asarray(local * float(np.linalg.det(self.placement.transform)))

    def tissue(self, which: int) -> Volume:
        return Volume(self.tissues[which], self.corrected.affine)


def model_head(scan: Volume, contrast: Contrast, templates: Path | None, size: float) -> Anatomy:
    """Fit the model on a grid of `size` millimetres. Raises BadInput where the scan shows no brain."""
    template = load_template(templates, max(size, FINEST))
    placement = place(scan, contrast, load_template(templates, max(size, 4)))
    near = template.depth.data > -max(10, 1.5 * template.size)
    points = space.voxel_points(template.grey, near)
    values = space.sample(scan, space.moved(placement.transform, points), outside=np.nan)
    chosen = space.at_most(25_000, values > 0)

    warp, known, where = Warp.none(space.thinned(template.grey, 4)), values[chosen], points[:, chosen]
    priors = template.at(where)
    mixture = fit_mixture(known, where, priors, first_guess(known, priors, LESIONS * (contrast == "FLAIR")), 6)
    for stride, iterations in _schedule(template.size):
        priors = template.at(warp(points))
        mixture = fit_mixture(known, where, priors[:, chosen], mixture, 6)
        shares = mixture.tissues(values / mixture.field(template.grey).data[near], priors)
        found = [Volume(space.filled(near, shares[tissue]), template.grey.affine) for tissue in (GREY, WHITE)]
        # The template is an average, and so blurrier than any one head.
        fixed = [space.blurred(one, np.hypot(stride * template.size, 2), stride) for one in found]
        moving = [space.coarsened(one, stride * template.size) for one in (template.grey, template.white)]
        warp = demons(fixed, moving, warp, iterations)
    mixture = fit_mixture(known, where, template.at(warp(where)), mixture, 6)
    corrected, tissues, brain = _segment(scan, template, placement.transform, warp, mixture)
    return Anatomy(contrast, corrected, tissues, brain, mixture, template, placement, warp, warp.inverse())


def _segment(
    scan: Volume, template: Template, placement: Array, warp: Warp, mixture: Mixture
) -> tuple[Volume, Array, Mask]:
    """Apply the model at the scan's own resolution."""
    grid, back = space.thinned(template.depth, 2), np.linalg.inv(placement)
    depth = space.sample(template.depth, warp(space.voxel_points(grid))).reshape(grid.data.shape)
    near = space.resliced(Volume(depth, grid.affine), scan, back, order=0) > -3 * template.size
    corrected = Volume(scan.data / space.resliced(mixture.field(template.grey), scan, back), scan.affine)
    priors = template.at(warp(space.moved(back, space.voxel_points(scan, near))))
    tissues = np.array([space.filled(near, share) for share in mixture.tissues(corrected.data[near], priors)])
    brain = space.solid(tissues.sum(axis=0) > 0.5)
    return corrected, tissues * brain, brain


def _schedule(size: float) -> list[tuple[int, int]]:
    """Strides over the grid, each with its iterations, from about 8 mm down."""
    return [(stride, 6 if stride * size < 3 else 12) for stride in (4, 2, 2, 1) if stride * size <= max(9, size)]


def place(scan: Volume, contrast: Contrast, template: Template) -> Alignment:
    """The affine transform from the standard space, searched from several starts since headers can be far off."""
    small = space.coarsened(scan, 3)
    small = Volume(np.minimum(small.data, np.percentile(small.data[small.data > small.data.mean()], 95)), small.affine)
    rim = template.depth.data > -max(5, template.size)

    def target(count: int, fwhm: float) -> tuple[Array, Array]:
        where = space.at_most(count, rim)
        grey, white, cavity = (
            space.antialiased(part, fwhm).data[where] for part in (template.grey, template.white, template.cavity)
        )
        return space.voxel_points(template.grey, where), BRIGHTNESS[contrast] @ np.array(
            [grey, white, cavity - grey - white]
        )

    rough, (points, wanted) = Movable(space.antialiased(small, 8)), target(1500, 8)
    tries = [rough.align(points, wanted, start, SIMILARITY, 10, 0.5, stiffness=0.3) for start in _starts(small)]
    best = max(tries, key=lambda one: one.score)
    best = Movable(space.antialiased(small, 5)).align(*target(10_000, 5), best.transform, AFFINE, 25, 0.2, 0.3)
    if best.overlap < MIN_COVERAGE:
        raise BadInput("the scan covers too little of a brain. Check the voxel sizes in its header", code="no-brain")
    if best.correlation < MIN_CORRELATION or not SIZES[0] < np.linalg.det(best.transform) < SIZES[1]:
        raise BadInput(
            f"no brain with {contrast} contrast was found. Check the kind of scan, and its voxel sizes and orientation",
            code="no-brain",
        )
    return best


def _starts(scan: Volume) -> list[Array]:
    """Guesses at the brain's centre, from the whole head and from its crown, at three pitches and for a small head."""
    head = space.voxel_points(scan, scan.data > scan.data.mean())
    top = np.percentile(head[2], 99.9)
    x, y, _ = head[:, head[2] > top - 100].mean(axis=1)
    starts: list[Array] = []
    for scale, pitch in ((0.93, 0), (0.93, -20), (0.93, 20), (0.76, 0)):
        for centre in (head.mean(axis=1), (x, y, top - 67 * scale), (x, y, top - 88 * scale)):
            start = np.eye(4)
            start[:3, :3] = scale * Rotation.from_euler("x", pitch, degrees=True).as_matrix()
            start[:3, 3] = centre - start[:3, :3] @ BRAIN_CENTRE
            starts.append(start)
    return starts
