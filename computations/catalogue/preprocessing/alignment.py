"""Linear registration, by Gauss-Newton ascent of a correlation (Evangelidis and Psarakis, 2008)."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.linalg import expm

from computations.arrays import Array
from computations.catalogue.preprocessing.interpolation import trilinear
from computations.catalogue.preprocessing.space import edge_distance, moved
from computations.cohort import Volume

# A family of transforms is a stack of generators, each the top three rows of a 4 × 4 matrix.
AFFINE = np.eye(12).reshape(12, 3, 4)
RIGID = np.array([*AFFINE[[3, 7, 11]], *(AFFINE[4 * i + j] - AFFINE[4 * j + i] for i, j in ((2, 1), (0, 2), (1, 0)))])
SIMILARITY = np.array([*RIGID, np.eye(3, 4)])


def with_eddy_currents(direction: Array) -> Array:
    """Rigid motion, with the stretch and two shears that eddy currents cause along the phase encoding."""
    return np.array([*RIGID, *(np.outer(direction, axis) for axis in np.eye(3, 4))])


@dataclass(frozen=True)
class Alignment:
    transform: Array
    """From the target's space to the image's."""
    correlation: float
    overlap: float
    """The share of the target's points that the image covers."""

    @property
    def score(self) -> float:
        """For choosing among starts, since a small overlap correlates well by chance."""
        return float(self.correlation * self.overlap**0.5)


class Movable:
    """An image with its gradient, ready to be aligned."""

    def __init__(self, volume: Volume, order: int = 1) -> None:
        self.volume, self._order = volume, order
        self._to_voxels = np.linalg.inv(volume.affine)
        self._spline = ndimage.spline_filter(volume.data, order, np.float32) if order > 1 else volume.data
        self._gradient = np.gradient(volume.data)

    def _linearised(self, transform: Array, points: Array) -> tuple[Array, Array]:
        """The values at the transformed points, and their derivatives by the points' coordinates."""
        voxels = moved(self._to_voxels @ transform, points)
        values = ndimage.map_coordinates(self._spline, voxels, float, self._order, "mirror", prefilter=False)
        slopes = trilinear(self._gradient, voxels)
        return values, (self._to_voxels @ transform)[:3, :3].T @ slopes

    def align(
        self,
        points: Array,
        target: Array,
        start: Array,
        family: Array = RIGID,
        iterations: int = 20,
        tolerance: float = 0.02,
        stiffness: float = 0,
        margin: float = 0,
    ) -> Alignment:
        """Find the transform under which the image at `points` is most like `target`.

        A target with several rows stands for their best linear mixture, which lets it fit any contrast.
        `stiffness` penalises stretching and shearing. Points within `margin` voxels of the image's edge
        are ignored. The ascent ends once a step moves no point by `tolerance` millimetres.
        """
        centre = np.eye(4)
        centre[:3, 3] = points.mean(axis=1)
        around = np.vstack([points - centre[:3, 3:], np.ones(points.shape[1])])
        strains = (family[:, :, :3] + family[:, :, :3].transpose(0, 2, 1)).reshape(-1, 9) / 2
        found, last, pace = Alignment(start, 0, 0), np.zeros((4, 1)), 1.0
        for _ in range(iterations):
            transform = found.transform
            weights = np.clip(edge_distance(self.volume, moved(transform, points)) + 0.5 - margin, 0, 1)
            if weights.sum() < 4 * len(family):
                return Alignment(transform, 0, 0)
            values, slopes = self._linearised(transform, points)
            jacobian = family.reshape(-1, 12) @ (slopes[:, None] * around).reshape(12, -1)
            values, jacobian, basis = (_centred(part, weights) for part in (values, jacobian, np.atleast_2d(target)))
            wanted = basis[0] if len(basis) == 1 else np.linalg.lstsq(basis @ basis.T, basis @ values)[0] @ basis
            if not (values.any() and wanted.any()):
                return Alignment(transform, 0, 0)
            size, wanted = np.linalg.norm(values), wanted / np.linalg.norm(wanted)
            values, jacobian = values / size, jacobian / size
            correlation = float(values @ wanted)
            strain = (transform[:3, :3].T @ transform[:3, :3] - np.eye(3)).ravel() / 2
            jacobian -= np.outer(jacobian @ values, values)
            step = np.linalg.lstsq(
                jacobian @ jacobian.T + stiffness * strains @ strains.T,
                jacobian @ wanted / max(correlation, 0.2) - stiffness * strains @ strain,
            )[0]
            generator = np.vstack([np.tensordot(step, family, 1), np.zeros(4)])
            moves = generator @ around
            # On a sharp image the gradient is too shallow and steps overshoot, which shows as a reversal.
            pace = pace / 2 if (moves * last).sum() < -0.5 * (last * last).sum() else pace
            last, reach = moves, pace * np.abs(moves).max()
            change = centre @ expm(pace * generator / max(1, reach / 20)) @ np.linalg.inv(centre)
            found = Alignment(transform @ change, correlation, float(weights.mean()))
            if reach < tolerance:
                break
        return found


def _centred(values: Array, weights: Array) -> Array:
    return np.asarray((values - (values @ weights)[..., None] / weights.sum(dtype=float)) * np.sqrt(weights))
