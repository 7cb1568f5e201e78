"""White-matter hyperintensities, as FLAIR that is too bright for grey matter where white matter should be."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from computations.arrays import Mask
from computations.catalogue.preprocessing import space
from computations.catalogue.preprocessing.anatomy import Anatomy
from computations.catalogue.preprocessing.normalisation import Normalisation
from computations.catalogue.preprocessing.tissues import FLUID, GREY
from computations.cohort import Volume

GROWTH = 2 / 3
"""A lesion extends from its core over all that reaches this share of the threshold."""
LEAST_WHITE = 0.3
LEAST_DEPTH = 8
"""Millimetres below the skull, where flow, fat and cortex are bright."""
CORNERS = np.ones((3, 3, 3), bool)


def find_lesions(flair: Anatomy, way: Normalisation, threshold: float, least_size: float) -> Mask:
    """`flair` models the FLAIR image itself. `way` comes from the T1 image, where there is one."""
    image = flair.corrected
    grey = way.on_scan(way.anatomy.tissue(GREY)) > 0.7
    centre = np.median(image.data[grey])
    # Lesions widen the bright half of grey matter's histogram and fluid the dark half, so quartiles are used.
    deviation = np.subtract(*np.percentile(image.data[grey], [75, 25])) / 1.349
    score = (image.data - centre) / max(deviation, 0.02 * centre)

    bright = (score > GROWTH * threshold) & flair.brain
    standard = way.to_standard(space.voxel_points(image, bright))
    template = way.anatomy.template
    # A lesion beside a ventricle draws the warp's ventricle or caudate over it, so white matter nearby counts.
    white = space.filled(bright, space.sample(space.blurred(template.white, 6), standard))
    bright &= space.filled(bright, space.sample(template.depth, standard) > LEAST_DEPTH)

    labels, count = ndimage.label(bright, CORNERS)

    def total(weights: np.ndarray) -> np.ndarray:
        return np.bincount(labels[bright], weights[bright], count + 1)

    sizes = total(bright)
    kept = (total(score > threshold) > 0) & (total(white) >= LEAST_WHITE * sizes)
    kept &= sizes * space.millilitres(image) * 1000 >= least_size
    return np.asarray(kept[labels] & bright)


def lateral_ventricles(way: Normalisation) -> Mask:
    template = way.anatomy.template
    x, y, z = space.voxel_points(template.grey).reshape(3, *template.grey.data.shape)
    fluid = template.cavity.data - template.grey.data - template.white.data
    # In the template: deep fluid, medial to the Sylvian fissures, that is not the third ventricle or a cistern.
    lateral = np.where(y > 3, (z > -4) & (y < 32), (z > 20 - np.abs(x)) & (y > -36 - np.abs(x)))
    expected = (fluid > 0.5) & (template.depth.data > 30) & (np.abs(x) < 34) & (z < 32) & lateral
    gap = Volume(ndimage.distance_transform_edt(~expected, template.size).astype(np.float32), template.grey.affine)
    wet = way.on_scan(way.anatomy.tissue(FLUID)) > 0.5
    return space.filled(wet, space.sample(gap, way.to_standard(space.voxel_points(way.scan, wet))) < 6)


def near_ventricles(lesions: Mask, way: Normalisation, distance: float) -> Mask:
    """The lesions' voxels within `distance` millimetres of the lateral ventricles (DeCarli et al., 2005)."""
    ventricles = lateral_ventricles(way)
    if not (ventricles.any() and lesions.any()):
        return np.zeros_like(lesions)
    tree = KDTree(space.voxel_points(way.scan, ventricles).T)
    gaps = tree.query(space.voxel_points(way.scan, lesions).T, distance_upper_bound=distance + 1e-3)[0]
    return space.filled(lesions, np.isfinite(gaps))
