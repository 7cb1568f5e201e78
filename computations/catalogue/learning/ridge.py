"""Exact ridge regression for every fold and penalty at once.

Sites hold Z: the inputs and, in the last column, the outcome, standardised over all who train. A model
leaves out one fold, or the last model none, and is centred and scaled on its own people alone.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from computations.arrays import Array
from computations.catalogue.learning.normalisation import Scaling
from computations.catalogue.learning.rare_products import count_shared, own_verdict
from computations.catalogue.learning.shards import update_members
from computations.cohort import Cohort
from computations.contract import site_step
from computations.errors import Refusal
from computations.opening import from_triangle
from computations.sites import Sites, State
from computations.threads import blas_threads
from computations.values import bounded

NARROW = 1000
"""Up to this many inputs, sites send whole matrices of products. Beyond, conjugate gradients need only vectors."""
MAX_ITERATIONS = 400
_TOLERANCE = 1e-9


def _by_fold(cohort: Cohort) -> tuple[list[Array], int]:
    """Z in each of the folds whose moments were pooled, and the pooled number of rows."""

    def split() -> tuple[list[Array], int]:
        observations, scaling = cohort.parameters.observations(cohort), Scaling.at(cohort)
        folds = [update_members(cohort, fold) for fold in cohort.recall("moment_groups")]
        return [scaling(observations[rows, 0]) for rows, _ in folds], sum(pooled for _, pooled in folds)

    return cohort.cached("ridge.folds", split)


@site_step.sum("Sums of products of the inputs and age in each fold of at least 32 people", once=True)
def fold_products(cohort: Cohort) -> Array:
    folds, rows = _by_fold(cohort)
    if Scaling.at(cohort).gain[own_verdict(cohort)].any():
        raise Refusal("min_cell", "the product of two sparse inputs would rest on too few people")
    upper = ~np.tri(columns := folds[0].shape[1], k=-1, dtype=bool)
    return bounded(np.stack([(z.T @ z)[upper] for z in folds]) / rows, 2 * columns)


@site_step.sum("Those sums of products, multiplied by one vector for each model")
def products_with(cohort: Cohort, vectors: Array) -> Array:
    folds, rows = _by_fold(cohort)
    total = np.zeros_like(vectors)
    for fold, z in enumerate(folds):
        total += (vectors @ z.T * (np.arange(len(vectors)) != fold)[:, None]) @ z
    return bounded(total / rows, 2 * vectors.shape[1])


@site_step.sum("The sum of absolute errors under each penalty, over the people whom each model left out", once=True)
def penalty_errors(cohort: Cohort, slopes: Array, intercepts: Array) -> Array:
    errors = np.zeros(slopes.shape[1])
    for z, slope, intercept in zip(_by_fold(cohort)[0], slopes, intercepts, strict=True):
        errors += np.abs(z[:, :-1] @ slope.T + intercept - z[:, -1:]).sum(axis=0)
    return errors


SITE_STEPS = (count_shared, fold_products, products_with, penalty_errors)


@dataclass(frozen=True)
class _Models:
    """How each model's own standardisation relates to that of Z."""

    rows: Array
    shift: Array
    """Models × columns of Z: the mean."""
    stretch: Array
    """Models × inputs."""


@dataclass(frozen=True)
class RidgePath:
    """Predicts the last column of Z from the others."""

    slopes: Array
    """Models × penalties × inputs."""
    intercepts: Array

    def weights(self, model: int, penalty: int) -> Array:
        return np.append(self.slopes[model, penalty], self.intercepts[model, penalty])


async def ridge_path(sites: Sites, common: Scaling, own: list[Scaling], rows: Array, penalties: Array) -> RidgePath:
    """`own` and `rows` have each model's scaling and number of rows."""
    gains = np.array([scaling.gain for scaling in own])
    stretch = np.divide(gains, common.gain, out=np.zeros_like(gains), where=common.gain > 0)
    models = _Models(rows, common(np.array([scaling.mean for scaling in own])), stretch[:, :-1])
    solve = _directly if models.stretch.shape[1] <= NARROW else _iteratively
    slopes = await solve(sites, models, penalties) * models.stretch[:, None]
    return RidgePath(slopes, models.shift[:, -1:] - np.einsum("mpi,mi->mp", slopes, models.shift[:, :-1]))


async def _directly(sites: Sites, models: _Models, penalties: Array) -> Array:
    by_fold, columns = await sites.sum(fold_products) * models.rows[-1], models.shift.shape[1]
    everyone = by_fold.sum(axis=0)

    def slopes(rows: float, shift: Array, stretch: Array, left_out: Array | int) -> Array:
        scatter = from_triangle(everyone - left_out, columns) - rows * np.outer(shift, shift)
        values, vectors = np.linalg.eigh(scatter[:-1, :-1] * np.outer(stretch, stretch))
        return np.asarray((scatter[-1, :-1] * stretch) @ vectors / (values + penalties[:, None]) @ vectors.T)

    # Decompositions of this size gain little from BLAS's threads, but can run side by side.
    with blas_threads(1), ThreadPoolExecutor(os.cpu_count()) as pool:
        return np.array(list(pool.map(slopes, models.rows, models.shift, models.stretch, [*by_fold, 0])))


async def _iteratively(sites: Sites, models: _Models, penalties: Array) -> Array:
    """Conjugate gradients on the least penalty, whose iterates solve the others too (Jegerlehner 1996)."""

    async def scatter_times(vectors: Array) -> Array:
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-300
        products = await sites.sum(products_with, vectors / lengths) * lengths * models.rows[-1]
        centred = products - (models.rows * _dots(models.shift, vectors))[:, None] * models.shift
        return np.asarray(centred[:, :-1] * models.stretch)

    async def iterate(state: State) -> bool:
        state["iteration"] += 1
        sites.status = f"conjugate gradients, iteration {state['iteration']}"
        direction, residual = state["directions"][:, 0], state["residual"]
        image = await scatter_times(np.pad(direction * models.stretch, ((0, 0), (0, 1)))) + penalties[0] * direction
        squares = _dots(residual, residual) + 1e-300
        alpha = (squares / (_dots(direction, image) + 1e-300))[:, None]
        ratio = 1 / (1 + alpha * (penalties - penalties[0] + state["beta"] / state["alpha"] * (1 - state["ratio"])))
        state["slopes"] += (alpha * ratio)[..., None] * state["directions"]
        residual -= alpha * image
        beta, zeta = (_dots(residual, residual) / squares)[:, None], state["zeta"] * ratio
        state["directions"] *= (beta * ratio**2)[..., None]
        state["directions"] += zeta[..., None] * residual[:, None]
        state.update(alpha=alpha, beta=beta, ratio=ratio, zeta=zeta)
        if (converged := np.all(_dots(residual, residual) <= goal)) or state["iteration"] < MAX_ITERATIONS:
            return bool(converged)
        sites.warnings.append(f"Under the least penalties, ridge had not converged after {MAX_ITERATIONS} rounds.")
        return True

    outcome = np.zeros_like(models.shift)
    outcome[:, -1] = 1
    right = await scatter_times(outcome)
    goal, directions = _TOLERANCE**2 * _dots(right, right), np.repeat(right[:, None], len(penalties), axis=1)
    start = {"iteration": 0, "residual": right, "directions": directions, "slopes": np.zeros_like(directions)}
    end = await sites.loop(iterate, start | {"alpha": 1.0, "beta": 0.0, "ratio": 1.0, "zeta": 1.0})
    return np.asarray(end["slopes"])


def _dots(first: Array, second: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", first, second))
