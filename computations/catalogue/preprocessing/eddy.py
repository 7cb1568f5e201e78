"""Gradient tables, and the correction of diffusion images for motion and eddy currents."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage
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
INSIDE = 18
"""Millimetres. The fluid around the brain makes it look larger in unweighted volumes."""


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
        """As the head saw them, given its rigid motion from the reference position (Leemans and Jones, 2009)."""
        return Gradients(self.strengths, np.einsum("nij,ni->nj", np.array(transforms)[:, :3, :3], self.directions))

    def induced(self, values: Array) -> Array:
        """The part of a quantity for each volume that grows with the gradient, as eddy currents do."""
        amplitudes = self.directions * np.sqrt(self.strengths / 1000)[:, None]
        terms = np.column_stack([amplitudes, self.unweighted, ~self.unweighted])
        return np.tensordot(amplitudes @ np.linalg.pinv(terms, 1e-2)[:3], values, 1)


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
    al., 2012). That leaves the weighted volumes' common position open, which is taken from the
    unweighted volumes next to them in time, unless the images clearly show otherwise.
    """
    plain, weighted = np.flatnonzero(gradients.unweighted), np.flatnonzero(~gradients.unweighted)
    transforms = np.array([np.eye(4)] * len(volumes))
    transforms[plain] = motion.realign([volumes[i] for i in plain.tolist()])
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
        undistorted = transforms - gradients.induced(transforms)
        transforms[weighted] = transforms[weighted] @ np.linalg.inv(undistorted[weighted].mean(axis=0))

    rigid = np.array(head_motion(list(transforms), gradients, reference, phase_axis))
    neighbours = weighted[np.abs(weighted[:, None] - plain).argmin(axis=0)]
    anchor = (np.linalg.inv(rigid[neighbours]) @ rigid[plain]).mean(axis=0)
    transforms[weighted] = transforms[weighted] @ anchor
    mean = np.mean([space.resliced(smooth[i], reference, transforms[i]) for i in weighted], axis=0)
    transforms[weighted] = transforms[weighted] @ _offset(Volume(mean, reference.affine), reference)
    return list(transforms)


def _offset(weighted: Volume, plain: Volume) -> Array:
    """Judged by the fine detail deep in the brain, allowing any relation between the two contrasts.

    This is good to about a millimetre only, so it is taken where it is clearly better than no offset.
    """

    def detail(data: Array) -> Array:
        return np.asarray(data - space.blurred(Volume(data, plain.affine), 10).data)

    brain = space.solid(space.blurred(weighted, 8).data > 1.5 * weighted.data.mean())
    where = space.at_most(motion.POINTS, ndimage.distance_transform_edt(brain, space.spacing(plain)) > INSIDE)
    if not where.any():
        return np.eye(4)
    level = plain.data / np.maximum(space.blurred(plain, 40).data, 1e-6)
    knots = np.quantile(level[where], [0, 0.5, 0.8, 0.95, 1])
    target = np.array([detail(np.clip(level, low, high))[where] for low, high in itertools.pairwise(knots)])
    logs = np.log(np.maximum(weighted.data, 0.05 * weighted.data.mean()))
    movable, points = Movable(Volume(detail(logs), plain.affine), 3), space.voxel_points(plain, where)
    before, after = (movable.align(points, target, np.eye(4), iterations=count, margin=0.5) for count in (1, 20))
    return after.transform if after.correlation > max(0.4, before.correlation + 0.1) else np.eye(4)


def head_motion(transforms: Sequence[Array], gradients: Gradients, grid: Volume, phase_axis: int) -> list[Array]:
    """The rigid part of each transform. Eddy currents leave the two other axes as they are."""
    axes, stack = polar(grid.affine[:3, :3])[0], np.array(transforms)
    rows = axes.T @ stack[:, :3, :3]
    rows[:, phase_axis] = np.linalg.det(axes) * np.cross(rows[:, phase_axis - 2], rows[:, phase_axis - 1])
    centre, along = space.centre(grid), axes[:, phase_axis]
    arrivals = stack[:, :3, :3] @ centre + stack[:, :3, 3]
    arrivals -= np.outer(gradients.induced(arrivals @ along), along)
    stack[:, :3, :3] = [polar(axes @ one)[0] for one in rows]
    stack[:, :3, 3] = arrivals - stack[:, :3, :3] @ centre
    return list(stack)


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
