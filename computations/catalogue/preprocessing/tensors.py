"""The diffusion tensor. A field of tensors is 6 × voxels: xx, xy, yy, xz, yz and zz, in mm²/s."""

import numpy as np

from computations.arrays import Array

LEAST_SIGNAL = 1e-4
LEAST_DIFFUSIVITY = 1e-9
_BLOCK = 4096


def design(strengths: Array, directions: Array) -> Array:
    """Volumes × 7, from b values and volumes × 3 unit vectors. It takes µm²/ms and log S0 to the log signal."""
    x, y, z = directions.T
    products = np.array([x * x, 2 * x * y, y * y, 2 * x * z, 2 * y * z, z * z])
    return np.column_stack([*(-strengths / 1000 * products), np.ones(len(strengths))])


def fit_tensors(signals: Array, matrix: Array) -> Array:
    """Least squares on log signals, weighted by the squares of an unweighted fit's predictions (Salvador et al., 2005).

    `signals` is volumes × voxels.
    """
    hat = matrix @ np.linalg.pinv(matrix)
    products = (matrix[:, :, None] * matrix[:, None]).reshape(len(matrix), -1).T
    tensors = np.empty((6, signals.shape[1]))
    for start in range(0, signals.shape[1], _BLOCK):
        logs = np.log(np.maximum(signals[:, start : start + _BLOCK], LEAST_SIGNAL), dtype=float)
        predicted = hat @ logs
        weights = np.exp(2 * np.maximum(predicted - predicted.max(axis=0), -15))
        solved = _solve((products @ weights).reshape(7, 7, -1), matrix.T @ (weights * logs))
        tensors[:, start : start + _BLOCK] = solved[:6] / 1000
    return tensors


def _solve(systems: Array, sides: Array) -> Array:
    """Gaussian elimination of many positive definite systems, each along the last axis, in place."""
    for pivot in range(len(sides)):
        systems[pivot, pivot] = np.maximum(systems[pivot, pivot], 1e-30)
        factors = systems[pivot + 1 :, pivot] / systems[pivot, pivot]
        systems[pivot + 1 :, pivot + 1 :] -= factors[:, None] * systems[pivot, pivot + 1 :]
        sides[pivot + 1 :] -= factors * sides[pivot]
    for pivot in reversed(range(len(sides))):
        sides[pivot] /= systems[pivot, pivot]
        sides[:pivot] -= systems[:pivot, pivot] * sides[pivot]
    return sides


def eigenvalues(tensors: Array) -> Array:
    """3 × voxels, largest first, in closed form (Smith, 1961)."""
    xx, xy, yy, xz, yz, zz = tensors
    mean = (xx + yy + zz) / 3
    a, b, c = xx - mean, yy - mean, zz - mean
    spread = np.sqrt((a * a + b * b + c * c + 2 * (xy * xy + xz * xz + yz * yz)) / 6) + 1e-30
    determinant = a * (b * c - yz * yz) - xy * (xy * c - yz * xz) + xz * (xy * yz - b * xz)
    angle = np.arccos(np.clip(determinant / (2 * spread**3), -1, 1)) / 3
    return np.asarray(mean + 2 * spread * np.cos(angle + np.array([[0], [4], [2]]) * np.pi / 3))


def scalars(values: Array) -> dict[str, Array]:
    """Fractional anisotropy and mean, axial and radial diffusivity. A negative eigenvalue is noise."""
    values = np.maximum(values, LEAST_DIFFUSIVITY)
    mean = values.mean(axis=0)
    anisotropy = np.sqrt(1.5 * ((values - mean) ** 2).sum(axis=0) / (values**2).sum(axis=0))
    return {"fa": anisotropy, "md": mean, "ad": values[0], "rd": values[1:].mean(axis=0)}


def principal_directions(tensors: Array, values: Array) -> Array:
    """Unit vectors of either sign: the longest column of (D − λ₂)(D − λ₃), by the Cayley-Hamilton theorem."""
    full, identity = tensors[[[0, 1, 3], [1, 2, 4], [3, 4, 5]]], np.eye(3)[..., None]
    columns = np.einsum("ijn,jkn->ikn", full - values[1] * identity, full - values[2] * identity)
    longest = columns[:, (columns**2).sum(axis=0).argmax(axis=0), np.arange(tensors.shape[1])]
    return np.asarray(longest / (np.linalg.norm(longest, axis=0) + 1e-300))
