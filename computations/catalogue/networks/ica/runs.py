"""A site's fMRI runs, each read once and reduced to its own principal components on disk."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np

from computations.arrays import Array, Integers, Mask
from computations.catalogue.networks.ica.smoothing import smoothed_changes
from computations.catalogue.networks.spool import Spool
from computations.cohort import Cohort
from computations.contract import site_step
from computations.errors import BadInput
from computations.layout import Grid
from computations.threads import blas_threads
from computations.values import bounded

COVERAGE = 0.8
"""The share of people in whose brain a voxel must lie."""


def brain_of(series: Array, mask: Mask | None) -> tuple[Mask, Array]:
    """The voxels that vary, and are in the mask or else as bright as a head; and the mean image."""
    with np.errstate(invalid="ignore"):
        mean, extent = series.mean(axis=0), np.ptp(series, axis=0)
        brain = extent > 1e-7 * np.abs(mean)
    if mask is not None:
        brain &= mask
    elif brain.any():
        bright = brain & (mean > mean[brain].mean() / 8)
        # Series from which the mean was removed beforehand have no brightness to go by.
        if bright.any() and (level := mean[bright].mean()) > extent[bright].mean():
            brain &= mean > 0.3 * level
    return brain, mean


def reduce_run(x: Array, count: int, standardise: bool) -> tuple[Array, Array]:
    """x ≈ courses @ patterns with orthonormal patterns, less each voxel's trend and each volume's mean."""
    x -= x.mean(axis=0)
    ramp = np.linspace(-1, 1, len(x), dtype=x.dtype)
    ramp /= np.linalg.norm(ramp)
    slope = ramp @ x
    for volume, weight in zip(x, ramp, strict=True):
        volume -= weight * slope
    if standardise:
        x /= np.maximum(np.sqrt(np.einsum("ij,ij->j", x, x)), np.finfo(x.dtype).tiny)
    x -= x.mean(axis=1, keepdims=True)
    variance, axes = np.linalg.eigh((x @ x.T).astype(float))
    kept = np.flatnonzero(variance > 1e-6 * variance[-1])[::-1][:count]
    size = np.sqrt(variance[kept])
    return axes[:, kept] * size, ((axes[:, kept] / size).T.astype(x.dtype) @ x).astype(np.float32)


@dataclass
class Reduced:
    courses: Array
    """Time points × the run's own components."""
    patterns: Array
    repetition_time: float | None


@dataclass
class _Runs:
    arrays: Spool
    """For each run: its brain among the candidate voxels, its courses and its patterns."""
    repetition_times: list[float | None]
    covered: Integers
    brightness: Array


@blas_threads(1)
def _read(cohort: Cohort) -> _Runs:
    (candidates, count), parameters = cohort.recall("runs.chosen"), cohort.parameters
    size, own = int(candidates.sum()), parameters.subject_components or max(count * 3 // 2, count + 10)
    runs = _Runs(Spool(cohort.workspace.scratch / "runs"), [], np.zeros(size, np.int64), np.zeros(size))
    seen, grid = np.zeros(size, bool), cast(Grid, cohort.layout(parameters.images).grid)
    for row, subject in enumerate(cohort.subjects):
        series = cohort.series(parameters.images, row)
        place = f"{parameters.images}: the run of {subject}"
        if len(series.values) < count + 2:
            message = f"{place} has {len(series.values)} volumes, but {count} components need {count + 2}"
            raise BadInput(message, variable=parameters.images)
        brain, mean = brain_of(series.values, candidates if parameters.mask else None)
        if brain.sum() <= count:
            raise BadInput(f"{place} has only {brain.sum()} voxels that vary", variable=parameters.images)
        changes = smoothed_changes(series.values, mean, brain, grid, parameters.smoothing)
        brain, mean = brain[candidates], mean[candidates]
        for array in (brain, *reduce_run(changes, own, parameters.standardise)):
            runs.arrays.append(array)
        runs.repetition_times.append(series.repetition_time)
        seen &= row > 0 and cohort.person[row] == cohort.person[row - 1]
        runs.covered += brain & ~seen
        seen |= brain
        runs.brightness[brain] += np.abs(mean[brain]) / (np.abs(mean[brain]).mean() or 1)
        del series, changes  # Or two runs would be in memory while the next is read.
        cohort.progress((row + 1) / len(cohort))
    return runs


def _runs(cohort: Cohort) -> _Runs:
    return cohort.cached("runs", lambda: _read(cohort))


@site_step.count("For each voxel, in how many people's brain it lies", once=True)
def brain_counts(cohort: Cohort, candidates: Mask, components: int) -> tuple[Integers, int]:
    cohort.remember("runs.chosen", (candidates, components))
    return _runs(cohort).covered, cohort.people()


def common_brain(covered: Integers, people: int, min_cell: int) -> Mask:
    return np.asarray(covered >= max(COVERAGE * people, min_cell))


def _common(cohort: Cohort) -> Mask:
    return cohort.cached("runs.common", lambda: common_brain(*cohort.pooled(brain_counts), cohort.rules.min_cell))


def reduced_runs(cohort: Cohort) -> Iterator[Reduced]:
    """Each row's run on the common brain. It is zero where the run has no brain."""
    runs, common = _runs(cohort), _common(cohort)
    arrays = iter(runs.arrays)
    for repetition_time, brain, courses, patterns in zip(runs.repetition_times, arrays, arrays, arrays, strict=True):
        if not np.array_equal(brain, common):
            patterns = patterns.take((np.cumsum(brain) - 1)[common], axis=1)
            patterns *= brain[common]
        yield Reduced(courses, patterns, repetition_time)


@site_step.sum("The sum of the mean images, each scaled to the same brightness", once=True)
def brightness_sums(cohort: Cohort) -> Array:
    return _runs(cohort).brightness[_common(cohort)]


@site_step.sum("The sums of products of voxels over all runs, multiplied by trial components")
@blas_threads(1)
def pattern_product(cohort: Cohort, vectors: Array, mark: Array, rows: int) -> tuple[Array, Array]:
    total, single = np.zeros_like(vectors), vectors.astype(np.float32)
    for run in reduced_runs(cohort):
        total += (single @ run.patterns.T) @ run.patterns
    return bounded(total, 2 * rows), mark


SITE_STEPS = (brain_counts, brightness_sums, pattern_product)
