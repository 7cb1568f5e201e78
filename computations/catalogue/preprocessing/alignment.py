"""Linear registration, by Gauss-Newton ascent of a correlation (Evangelidis and Psarakis, 2008)."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import expm

from computations.arrays import Array
from computations.catalogue.preprocessing.interpolation import interpolated, spline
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
        self._spline = spline(volume.data, order)
        self._gradient = np.gradient(volume.data)

    def _linearised(self, transform: Array, points: Array) -> tuple[Array, Array]:
        """The values at the transformed points, and their derivatives by the points' coordinates."""
        voxels = moved(self._to_voxels @ transform, points)
        values = interpolated([self._spline], voxels, self._order)[0].astype(float)
        slopes = interpolated(self._gradient, voxels)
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
            jacobian = np.dot(family.reshape(-1, 12), (slopes[:, None] * around).reshape(12, -1))
            products = _products(np.vstack([values, jacobian, target]), weights)
            moving, fixed = slice(1, 1 + len(family)), slice(1 + len(family), None)
            among = products[fixed, fixed]
            mixture = np.ones(1) if len(among) == 1 else np.linalg.lstsq(among, products[fixed, 0])[0]
            if not (energy := products[0, 0] * (mixture @ among @ mixture)) > 0:
                return Alignment(transform, 0, 0)
            # With the values and the target scaled to length 1, and the derivatives made orthogonal to the values.
            wanted, own = products[:, fixed] @ mixture / np.sqrt(energy), products[moving, 0] / products[0, 0]
            correlation = float(wanted[0])
            strain = (transform[:3, :3].T @ transform[:3, :3] - np.eye(3)).ravel() / 2
            step = np.linalg.lstsq(
                products[moving, moving] / products[0, 0] - np.outer(own, own) + stiffness * strains @ strains.T,
                (wanted[moving] - own * correlation) / max(correlation, 0.2) - stiffness * strains @ strain,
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


def _products(rows: Array, weights: Array) -> Array:
    """Weighted sums of products about the means. Unlike `@`, `dot` lets other threads run meanwhile."""
    rows -= np.dot(rows, weights.astype(float))[:, None] / weights.sum(dtype=float)
    rows *= np.sqrt(weights)
    return np.asarray(np.dot(rows, rows.T))
