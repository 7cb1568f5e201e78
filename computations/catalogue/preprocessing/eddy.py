"""Gradient tables, and the correction of diffusion images for motion and eddy currents."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.linalg import polar

from computations.arrays import Array, Mask
from computations.catalogue.preprocessing import motion, space, tensors
from computations.catalogue.preprocessing.alignment import Movable, with_eddy_currents
from computations.cohort import Volume
from computations.damage import reading
from computations.errors import BadInput

UNWEIGHTED = 50
"""The greatest b value that counts as zero."""
PASSES = 3


@dataclass(frozen=True)
class Gradients:
    strengths: Array
    directions: Array
    """Volumes × 3, in RAS."""

    @property
    def unweighted(self) -> Mask:
        return self.strengths <= UNWEIGHTED

    def design(self) -> Array:
        return tensors.design(self.strengths, self.directions)

    def turned(self, transforms: Sequence[Array]) -> "Gradients":
        """As the head saw them, given the transforms from its reference position (Leemans and Jones, 2009)."""
        rotations = np.array([polar(one[:3, :3])[0] for one in transforms])
        return Gradients(self.strengths, np.einsum("nij,ni->nj", rotations, self.directions))


def fsl_axes(affine: Array) -> Array:
    """From the axes of a .bvec file to RAS. They are the image's, the first flipped if it is right-handed."""
    return np.asarray(polar(affine[:3, :3])[0] * (-np.sign(np.linalg.det(affine)), 1, 1))


def read_gradients(bval: Path, bvec: Path, run: Volume) -> Gradients:
    with reading(bval, "b values"):
        strengths = np.loadtxt(bval).ravel()
    with reading(bvec, "gradient directions"):
        vectors = np.nan_to_num(np.loadtxt(bvec, ndmin=2))
    vectors, count = vectors.T if len(vectors) == 3 else vectors, run.data.shape[3]
    if strengths.shape != (count,) or vectors.shape != (count, 3):
        message = f"the image has {count} volumes, but {bval.name} has {strengths.size} and {bvec.name} {len(vectors)}"
        raise BadInput(message, code="acquisition")
    lengths, weighted = np.linalg.norm(vectors, axis=1), strengths > UNWEIGHTED
    if not ((strengths >= 0) & (strengths < 1e5)).all() or weighted.all() or not weighted.any():
        raise BadInput(f"{bval} must hold b values in s/mm², some near zero and some not", code="acquisition")
    if (np.abs(lengths[weighted] - 1) > 0.1).any():
        raise BadInput(f"{bvec} has a weighted volume whose direction is no unit vector", code="acquisition")
    gradients = Gradients(strengths, vectors / np.maximum(lengths, 1e-9)[:, None] @ fsl_axes(run.affine).T)
    if np.linalg.matrix_rank(gradients.design(), 1e-2) < 7:
        raise BadInput(f"a tensor needs six independent directions, and {bvec} has fewer", code="acquisition")
    return gradients


def estimate_distortions(volumes: Sequence[Volume], gradients: Gradients, phase_axis: int) -> list[Array]:
    """Transforms from the first unweighted volume's space to each one's.

    A weighted volume looks like no other, so it is aligned with what a tensor fit predicts of it (Ben-Amitay et
    al., 2012). That leaves the weighted volumes' common position open, which their mean then settles.
    """
    plain, weighted = np.flatnonzero(gradients.unweighted), np.flatnonzero(~gradients.unweighted)
    transforms = np.array([np.eye(4)] * len(volumes))
    transforms[plain] = motion.realign([volumes[i] for i in plain])
    reference = space.blurred(volumes[plain[0]], motion.BLUR)
    where = space.at_most(motion.POINTS, motion.foreground(reference))
    points, smooth = space.voxel_points(reference, where), [space.blurred(one, motion.BLUR) for one in volumes]
    family = with_eddy_currents(reference.affine[:3, phase_axis] / space.spacing(reference)[phase_axis])
    for done in range(PASSES):
        signals = np.array(
            [space.sample(one, space.moved(to, points)) for one, to in zip(smooth, transforms, strict=True)]
        )
        logs = np.log(np.maximum(signals, 0.01 * signals.mean()))
        expected = np.exp(_prediction(gradients, anisotropic=done > 0) @ logs)
        for i in weighted:
            transforms[i] = (
                Movable(smooth[i]).align(points, expected[i], transforms[i], family, 5, 0.05, margin=0.5).transform
            )
        transforms[weighted] = transforms[weighted] @ np.linalg.inv(transforms[weighted].mean(axis=0))

    mean = Volume(
        np.mean([space.resliced(smooth[i], reference, transforms[i]) for i in weighted], axis=0), reference.affine
    )
    brightness = reference.data[where]
    knots = np.quantile(brightness, np.linspace(0, 1, 9))
    any_contrast = np.array([np.interp(brightness, knots, height) for height in np.eye(len(knots))[1:]])
    transforms[weighted] = (
        transforms[weighted] @ Movable(mean).align(points, any_contrast, np.eye(4), margin=0.5).transform
    )
    return list(transforms)


def _prediction(gradients: Gradients, anisotropic: bool) -> Array:
    """The matrix that predicts each volume's logarithm from the other volumes', with a mean for each shell."""
    shells = np.round(gradients.strengths / (4 * UNWEIGHTED) + 0.24)
    columns = (shells[:, None] == np.unique(shells)).astype(float)
    if anisotropic:
        columns = np.hstack([columns, gradients.design()[:, :6]])
    hat = columns @ np.linalg.pinv(columns, 1e-3)
    # A volume that nearly decides its own fit cannot be left out, and stays where it is.
    own = np.where(np.diag(hat) < 0.8, np.diag(hat), 0)
    return np.asarray((hat - np.diag(own)) / (1 - own)[:, None])
