"""What is done to fMRI along time. Matrices are time points × columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.linalg import orth

from computations.arrays import Array
from computations.cohort import Volume
from computations.errors import BadInput

MAX_UNSTEADY = 10
LEAST_FREEDOM = 5


def unsteady_volumes(run: Volume) -> int:
    """How many first volumes are brighter than the steady state: by 1%, and by five robust deviations."""
    level = run.data.mean(axis=(0, 1, 2), dtype=float)[:50]
    median = np.median(level)
    bright = level - median > max(0.01 * median, 5 * 1.4826 * np.median(np.abs(level - median)))
    return min(int(np.argmin(bright)), MAX_UNSTEADY)


def correct_slice_timing(run: Volume, sidecar: Mapping[str, Any], repetition_time: float) -> None:
    """Interpolate each slice, in place, to the middle of its volume's acquisition."""
    direction, times = sidecar.get("SliceEncodingDirection", "k"), sidecar["SliceTiming"]
    if direction not in ("i", "j", "k", "i-", "j-", "k-"):
        raise BadInput("the sidecar's SliceEncodingDirection is not i, j or k", code="acquisition")
    slices = np.moveaxis(run.data, "ijk".index(direction[0]), 0)
    if not isinstance(times, list) or len(times) != len(slices):
        raise BadInput(f"the sidecar's SliceTiming does not list the run's {len(slices)} slices", code="acquisition")
    if not all(isinstance(time, int | float) and 0 <= time <= repetition_time for time in times):
        raise BadInput(f"the sidecar's SliceTiming is not within 0 to {repetition_time:g} s", code="acquisition")
    steps = np.arange(run.data.shape[3])
    interpolate = CubicSpline(steps, np.eye(len(steps), dtype=np.float32), bc_type="natural")
    for one, time in zip(slices, times[::-1] if direction.endswith("-") else times, strict=True):
        weights = interpolate(np.clip(steps + 0.5 - time / repetition_time, 0, steps[-1])).astype(np.float32)
        one[:] = (one.reshape(-1, len(steps)) @ weights.T).reshape(one.shape)


def stop_band(length: int, repetition_time: float, high_pass: float, low_pass: float | None) -> Array:
    """The cosines outside the band that is kept."""
    orders = np.arange(1, length)
    frequency = orders / (2 * length * repetition_time)
    removed = orders[(frequency < high_pass) | (frequency > (low_pass or np.inf))]
    return np.cos(np.pi * np.outer(np.arange(length) + 0.5, removed) / length)


def nuisance_basis(*parts: Array) -> Array:
    """Orthonormal columns of zero mean that span the parts. Raises BadInput unless enough of the run is left."""
    columns = np.hstack(parts)
    columns = columns - columns.mean(axis=0)
    basis = orth(columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-9), 1e-6) if columns.size else columns
    if len(basis) - basis.shape[1] - 1 < LEAST_FREEDOM:
        message = f"{len(basis)} volumes are too few for {basis.shape[1]} confounds and filtered frequencies"
        raise BadInput(message, code="acquisition")
    return np.asarray(basis)


def cleaned(values: Array, nuisance: Array) -> Array:
    """One projection for confounds and filter, so that neither brings back what the other took (Lindquist, 2019)."""
    basis = nuisance.astype(values.dtype)
    return np.asarray(values - basis @ (basis.T @ (values - values.mean(axis=0))))
