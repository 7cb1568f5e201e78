"""What a person needs to judge one scan: measures of its normalisation, and a picture with overlays."""

import numpy as np
from PIL import Image
from scipy import ndimage

from computations.arrays import Array, Mask
from computations.catalogue.preprocessing import space
from computations.catalogue.preprocessing.derivatives import PICTURE, Derivatives
from computations.catalogue.preprocessing.normalisation import Normalisation
from computations.cohort import Volume
from computations.errors import BadInput

CUTS = ((0, -12), (1, -18), (2, -8), (2, 16), (2, 40))
"""An axis of the standard space, and a position along it."""
CENTRE, WIDTH = (0, -18, 8), 200
AMBER, BLUE = np.array([255, 150, 0]), np.array([70, 190, 255])
FULL_COVERAGE = 0.9
# Other contrasts show less anatomy than T1, so a low match proves less.
LEAST_T1_MATCH, GOOD_T1_MATCH, GOOD_MATCH = 0.5, 0.7, 0.35


def review(made: Derivatives, way: Normalisation, shown: Volume, marked: Volume, least_coverage: float = 0) -> None:
    """`shown` and `marked`, a mask or probability to colour, are in the space of the scan."""
    made.measures |= way.measures()
    coverage = made.measures["coverage"]
    if coverage < least_coverage:
        raise BadInput(f"the scan covers only {coverage:.0%} of the brain", code="no-brain")
    if coverage < FULL_COVERAGE:
        made.warnings.append(f"The scan covers only {coverage:.0%} of the brain.")
    match, by_t1 = made.measures["template_match"], way.anatomy.contrast == "T1w"
    if by_t1 and not match > LEAST_T1_MATCH:
        raise BadInput("the T1 image does not match the template. Check the orientation in its header", code="no-brain")
    if not match > (GOOD_T1_MATCH if by_t1 else GOOD_MATCH):
        made.warnings.append("The scan matches the template poorly.")

    pixels = int(WIDTH / max(1.1, way.template.size / 3))
    points = np.hstack([_plane(*cut, pixels) for cut in CUTS])

    def strip(volume: Volume, at: Array, order: int = 1) -> Array:
        return np.hstack(list(space.sample(volume, at, order, outside=0).reshape(len(CUTS), pixels, pixels)))

    placed = space.moved(way.coregistration @ way.anatomy.placement.transform, points)
    native, normalised = strip(shown, placed), strip(shown, way.to_scan(points))
    brain, white = (strip(part, points) > 0.5 for part in (way.anatomy.template.cavity, way.anatomy.template.white))
    brightest = np.percentile(normalised[brain], 99.5) * 1.1
    top, bottom = (np.dstack([255 * np.clip(row / brightest, 0, 1)] * 3) for row in (native, normalised))
    top += 0.45 * strip(Volume(marked.data.astype(np.float32), marked.affine), placed)[..., None] * (AMBER - top)
    bottom[_outline(brain) | _outline(white)] = BLUE
    Image.fromarray(np.vstack([top, bottom]).astype(np.uint8)).save(made.folder / PICTURE, compress_level=3)


def _plane(axis: int, position: float, pixels: int) -> Array:
    """Row by row from the top, with the person's left on the left."""
    across, up = (other for other in range(3) if other != axis)
    steps = np.linspace(-WIDTH / 2, WIDTH / 2, pixels)
    points = np.full((3, pixels, pixels), position, np.float32)
    points[across], points[up] = CENTRE[across] + steps, CENTRE[up] - steps[:, None]
    return points.reshape(3, -1)


def _outline(mask: Mask) -> Mask:
    return np.asarray(mask & ~ndimage.binary_erosion(mask))
