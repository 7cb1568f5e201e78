"""Newton's method for a block of variants at once, each starting from the model without a variant."""

from collections.abc import Awaitable, Callable

import numpy as np
from numpy.typing import DTypeLike

from computations import opening
from computations.arrays import Array, Integers, Mask
from computations.catalogue.genetics.cells import TooFew, few_alike, few_differ
from computations.catalogue.genetics.quality import released_calls
from computations.catalogue.genetics.scan import (
    COLLINEAR,
    DIVERGENT,
    MAX_BLOCKS,
    RARE_GENOTYPE,
    SMALL_CELL,
    Scan,
    covariates,
    in_blocks,
)
from computations.catalogue.statistics.outcome_cells import design_groups
from computations.cohort import Cohort
from computations.contract import site_step
from computations.design import Column
from computations.errors import BadInput, Refusal
from computations.sites import Sites
from computations.threads import blas_threads
from computations.values import bounded

MAX_ITERATIONS = 20
LARGEST_STEP = 2.0
SEPARATED = 12.0
"""Log odds that no finite optimum reaches. Beyond them, the sums would rest on ever fewer people."""
NEAR, SETTLED = 7e-4, 2e-7
"""Steps are taken in single precision until one is shorter than the first, and then in double precision."""
ROUGH_ITERATIONS = 6
ROUGH_INFLATION = 1e3
"""The variance inflation of a term beyond which single precision does not do."""


def _members(cohort: Cohort) -> Mask:
    return np.vstack([np.ones(len(cohort), bool), design_groups(cohort)])


@site_step.count("How many people are cases and controls in each group of the model, and in each two groups", once=True)
def group_counts(cohort: Cohort) -> tuple[Integers, Integers]:
    counts, cases = opening.census(cohort, {}, True), cohort.category(cohort.parameters.outcome) == 1
    return np.array([cohort.people((_members(cohort) & side).T) for side in (cases, ~cases)]), counts["inside"]


def _groups(cohort: Cohort, reweighted: bool) -> list[tuple[Column, ...]]:
    return opening.judged_groups(cohort.parameters, opening.levels_of(cohort.variables, cohort.roster), reweighted)


@site_step.sum("The score and information of the model without a variant")
def null_terms(cohort: Cohort, beta: Array) -> tuple[Array, Array]:
    outcome, (levels, cells) = cohort.parameters.outcome, cohort.pooled(group_counts)
    within = ["", *(f" and {cell.name}" for (cell,) in _groups(cohort, False))]
    for counts, level in zip(levels, cohort.variables[outcome].levels[::-1], strict=True):
        cohort.rules.require_cells(counts, [f"{outcome}[{level}]{group}" for group in within])
    cohort.rules.require_cells(cells, [" and ".join(cell.name for cell in group) for group in _groups(cohort, True)])
    cohort.remember("groups judged", True)
    z = covariates(cohort)
    p = (1 + np.tanh(z @ beta / 2)) / 2
    return z.T @ (cohort.category(outcome) - p), (z.T * (p * (1 - p))) @ z


@site_step.count("For each variant and group of the model, how many people have each genotype, or lack a call")
def carrier_counts(cohort: Cohort, variants: Integers) -> Integers:
    if not cohort.recall("groups judged") or variants.min() <= cohort.recall("block", np.array([-1])).max():
        raise Refusal("steps", "blocks of variants follow the model without a variant, and each comes once")
    cohort.remember("block", variants)
    cohort.remember("iterations", 0)
    return released_calls(cohort, variants)[0].counts(variants, _members(cohort))


def _withheld(counts: Integers, too_few: TooFew) -> Integers:
    """For each variant, a position in FAILURES."""
    return np.select([few_alike(counts[0], too_few), few_differ(counts, too_few)], [RARE_GENOTYPE, SMALL_CELL])


@site_step.sum("The score and information of each variant's model")
def variant_terms(cohort: Cohort, active: Mask, beta: Array, rough: Mask, rows: int) -> Array:
    """Active variants × (the score, then the upper triangle of the information). The dosage is the first term."""
    cohort.remember("iterations", cohort.recall("iterations") + 1)
    variants = cohort.recall("block")
    withheld = cohort.cached(
        f"withheld.{variants[0]}", lambda: _withheld(cohort.pooled(carrier_counts), cohort.rules.too_few) > 0
    )
    if withheld[active].any():
        raise Refusal("min_cell", "too few people have one of a variant's genotypes, in all or in a group of the model")
    if cohort.recall("iterations") > MAX_ITERATIONS:
        raise Refusal("rounds", f"a block of variants takes at most {MAX_ITERATIONS} iterations")
    terms = np.empty((len(beta), beta.shape[1] * (beta.shape[1] + 3) // 2))
    for which, precision in ((rough, np.float32), (~rough, np.float64)):
        if which.any():
            terms[which] = _terms(cohort, variants[active][which], beta[which], precision)
    return bounded(terms, 2 * rows)


@blas_threads(1)
def _terms(cohort: Cohort, variants: Integers, beta: Array, precision: DTypeLike) -> Array:
    """With t = tanh(η / 2), which is fast and cannot overflow, y − p = (sign − t) / 2 and p (1 − p) = (1 − t²) / 4."""
    calls, mean = released_calls(cohort, variants)
    z = calls.in_file_order(covariates(cohort)).astype(precision)
    sign = calls.in_file_order(2.0 * cohort.category(cohort.parameters.outcome)[:, None])[:, 0].astype(precision) - 1
    # The file's samples outside the cohort are controls with an offset so low that they add nothing.
    predictors, half = (
        np.vstack([z.T, z[:, 0] - 1]),
        np.column_stack([beta / 2, np.full(len(beta), 1e3)]).astype(precision),
    )
    i, j = np.triu_indices(z.shape[1])
    pairs, size = np.asfortranarray(z[:, i] * z[:, j]), z.shape[1] + 1
    terms, buffers = np.empty((len(variants), 2 * size + len(i)), precision), None
    # In the first step all variants have the same model, so one row of residuals and weights serves them all.
    models = None if beta[:, 0].any() or (beta != beta[0]).any() else 1
    for part, g in calls.dosages(variants, mean, precision):
        buffers = np.empty((2, *g.shape), precision) if buffers is None else buffers
        (t, work), weighted = buffers[:, : len(g)][:, :models], buffers[1, : len(g)]
        np.matmul(half[part, 1:][:models], predictors, out=t)
        t += np.multiply(g[:models], half[part, :1][:models], out=work)
        residual = np.subtract(sign, np.tanh(t, out=t), out=work)
        terms[part, 0], terms[part, 1:size] = np.vecdot(residual, g), residual @ z
        weight = np.subtract(1, np.square(t, out=t), out=t)
        terms[part, 2 * size :] = weight @ pairs
        np.multiply(weight, g, out=weighted)
        terms[part, size], terms[part, size + 1 : 2 * size] = np.vecdot(weighted, g), weighted @ z
    return np.asarray(terms / np.where(np.arange(terms.shape[1]) < size, 2, 4))


SITE_STEPS = (group_counts, null_terms, carrier_counts, variant_terms)
MAX_ROUNDS = (1 + MAX_ITERATIONS) * (1 + MAX_BLOCKS)
Terms = Callable[[Mask, Array, Mask], Awaitable[tuple[Array, Array]]]


async def _newton(terms: Terms, beta: Array, withheld: Integers, start_rough: bool) -> Scan:
    """Improve each row of `beta` that is not withheld, in place. The estimates are those of the first term."""
    active, moved, rough = withheld == 0, np.zeros(len(beta), bool), np.full(len(beta), start_rough)
    se, failure = np.full(len(beta), np.nan), np.where(active, DIVERGENT, withheld)
    for iteration in range(MAX_ITERATIONS):
        if not len(rows := np.flatnonzero(active)):
            break
        beta[active & rough] = beta[active & rough].astype(np.float32)
        score, information = await terms(active, beta[rows], rough[rows])
        exact = ~rough[rows]
        # A trace of ridge keeps one singular matrix from stopping the others. It shows as a vast variance.
        diagonal = np.einsum("ijj->ji", information)
        inverse = np.linalg.inv(information + 1e-14 * diagonal.sum(axis=0)[:, None, None] * np.eye(beta.shape[1]))
        inflation = np.abs(np.einsum("ijj->ji", inverse).copy() * diagonal.copy())
        singular, trusted = exact & ~(inflation[0] < 1e9), exact | (inflation.max(axis=0) < ROUGH_INFLATION)
        step = np.where(trusted, np.einsum("ijk,ik->ji", inverse, score), 0)
        length = np.abs(step, order="C").max(axis=0)
        beta[rows] += (step * (LARGEST_STEP / np.maximum(length, LARGEST_STEP))).T
        settled = exact & ~singular & (length < SETTLED)
        se[rows[settled]], failure[rows[settled]] = np.sqrt(inverse[settled, 0, 0]), 0
        failure[rows[singular & ~moved[rows]]] = COLLINEAR
        moved[rows] |= trusted
        rough[rows] &= (length > NEAR) & (iteration + 1 < ROUGH_ITERATIONS)
        active = active.copy()
        active[rows] = ~settled & ~singular & (np.abs(beta[rows, 0]) < SEPARATED)
    return Scan(beta[:, 0], se, failure)


async def logistic_scan(sites: Sites, outcome: str, gram: Array, variants: Integers) -> Scan:
    cases, controls = (await sites.sum(group_counts))[0][:, 0]
    if not cases or not controls:
        raise BadInput(f"{outcome} has the same level for everyone")

    async def without_variant(active: Mask, beta: Array, rough: Mask) -> tuple[Array, Array]:
        score, information = await sites.sum(null_terms, beta[0])
        return score[None], information[None]

    null, size = np.zeros((1, len(gram))), len(gram) + 1
    null[0, 0] = np.log(cases / controls)
    if (await _newton(without_variant, null, np.zeros(1, int), False)).failure[0]:
        raise BadInput(f"the covariates alone separate the levels of {outcome}. Remove a term or merge levels")
    (i, j), places = np.triu_indices(size), np.empty((size, size), int)
    places[i, j] = places[j, i] = size + np.arange(len(i))

    async def with_variant(active: Mask, beta: Array, rough: Mask) -> tuple[Array, Array]:
        terms = await sites.sum(variant_terms, active, beta, rough, sites.rows)
        return terms[:, :size], terms.take(places, axis=1)

    async def fit(block: Integers) -> Scan:
        withheld = _withheld(await sites.sum(carrier_counts, block), sites.thresholds.too_few)
        return await _newton(with_variant, np.tile([0, *null[0]], (len(block), 1)), withheld, True)

    return await in_blocks(sites, variants, size + len(i), fit)
