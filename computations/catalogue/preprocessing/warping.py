"""Non-linear registration by compositive demons (Vercauteren et al., 2009), on tissue probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from computations.arrays import Array
from computations.catalogue.preprocessing import space
from computations.catalogue.preprocessing.interpolation import interpolated
from computations.cohort import Volume

# Standard deviations in voxels, for each update and for the whole field.
FLUID_SIGMA, ELASTIC_SIGMA = 1.5, 1.0
LONGEST_STEP = 1.0


@dataclass(frozen=True)
class Warp:
    """A displacement in millimetres, 3 × a grid whose axes are those of the world."""

    shifts: Array
    affine: Array

    @classmethod
    def none(cls, grid: Volume) -> "Warp":
        return cls(np.zeros((3, *grid.data.shape), np.float32), grid.affine)

    def shift(self, points: Array) -> Array:
        return interpolated(self.shifts, space.moved(np.linalg.inv(self.affine), points))

    def __call__(self, points: Array) -> Array:
        return points + self.shift(points)

    def on(self, grid: Volume) -> "Warp":
        return Warp(self.shift(space.voxel_points(grid)).reshape(3, *grid.data.shape), grid.affine)

    def inverse(self, iterations: int = 8) -> "Warp":
        """By damped fixed-point iteration, from the inverse on a grid of half the resolution."""
        grid = Volume(self.shifts[0], self.affine)
        points = space.voxel_points(grid)
        if self.affine[0, 0] < 4:
            coarse = self.on(space.thinned(grid, 2)).inverse(iterations)
            back, iterations = coarse.shift(points), 3
        else:
            back = -self.shifts.reshape(3, -1)
        for _ in range(iterations):
            back -= 0.7 * (back + self.shift(points + back))
        return Warp(back.reshape(self.shifts.shape), self.affine)

    def jacobian(self) -> Volume:
        """The factor by which the warp changes each voxel's volume."""
        (a, b, c), (d, e, f), (g, h, i) = (np.gradient(part, float(self.affine[0, 0])) for part in self.shifts)
        a, e, i = a + 1, e + 1, i + 1
        return Volume(a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g), self.affine)


def demons(fixed: Sequence[Volume], moving: Sequence[Volume], start: Warp, iterations: int) -> Warp:
    """Refine a warp so that each moving image, read through it, matches its fixed one. All share a grid."""
    size = np.float32(fixed[0].affine[0, 0])
    voxels = np.indices(fixed[0].data.shape, np.float32)
    shifts = start.on(fixed[0]).shifts / size
    for _ in range(iterations):
        force, resistance = np.zeros_like(shifts), np.full_like(shifts[0], 1e-3)
        for target, warped in zip(fixed, interpolated([one.data for one in moving], voxels + shifts), strict=True):
            gap, slope = target.data - warped, np.array(np.gradient(warped + target.data)) / 2
            force += gap * slope
            resistance += (slope**2).sum(axis=0) + (gap / (2 * LONGEST_STEP)) ** 2
        step = _smooth(force / resistance, FLUID_SIGMA)
        shifts = _smooth(step + interpolated(shifts, voxels + step), ELASTIC_SIGMA)
    return Warp(shifts * size, fixed[0].affine)


def _smooth(field: Array, sigma: float) -> Array:
    return np.asarray(ndimage.gaussian_filter(field, (0, sigma, sigma, sigma), mode="nearest", truncate=2.5))
