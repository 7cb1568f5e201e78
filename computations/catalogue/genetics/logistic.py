"""Newton's method for a block of variants at once, each starting from the model without a variant."""

from collections.abc import Awaitable, Callable

import numpy as np
from scipy.special import expit

from computations import opening
from computations.arrays import Array, Integers, Mask
from computations.catalogue.genetics.quality import released_calls
from computations.catalogue.genetics.scan import (
    COLLINEAR,
    DIVERGENT,
    MAX_BLOCKS,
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
from computations.values import bounded

MAX_ITERATIONS = 20
LARGEST_STEP = 2.0
SEPARATED = 12.0
"""Log odds that no finite optimum reaches. Beyond them, the sums would rest on ever fewer people."""


@site_step.count("How many people are cases and controls in each group of the model, and in each two groups", once=True)
def group_counts(cohort: Cohort) -> tuple[Integers, Integers]:
    counts, cases = opening.census(cohort, {}, True), cohort.category(cohort.parameters.outcome) == 1
    groups = np.vstack([np.ones(len(cohort), bool), design_groups(cohort)])
    return np.array([cohort.people((groups & side).T) for side in (cases, ~cases)]), counts["inside"]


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
    p = expit(z @ beta)
    return z.T @ (cohort.category(outcome) - p), (z.T * (p * (1 - p))) @ z


@site_step.count("For each variant and group of the model, how many people are carriers, or lack a call")
def carrier_counts(cohort: Cohort, variants: Integers) -> Integers:
    if not cohort.recall("groups judged") or variants.min() <= cohort.recall("block", np.array([-1])).max():
        raise Refusal("steps", "blocks of variants follow the model without a variant, and each comes once")
    cohort.remember("block", variants)
    cohort.remember("iterations", 0)
    counts = released_calls(cohort, variants)[0].counts(variants, design_groups(cohort))
    carriers = counts[:, 0] + counts[:, 1]
    return np.vstack([carriers, carriers + counts[:, 3]])


@site_step.sum("The score and information of each variant's model")
def variant_terms(cohort: Cohort, active: Mask, beta: Array, rows: int) -> Array:
    """Variants × (the score, then the upper triangle of the information). The dosage is the first term."""
    cohort.remember("iterations", cohort.recall("iterations") + 1)
    if cohort.rules.too_few(cohort.pooled(carrier_counts)[:, active]).any():
        raise Refusal("min_cell", "a variant has too few carriers in a group of the model")
    if cohort.recall("iterations") > MAX_ITERATIONS:
        raise Refusal("rounds", f"a block of variants takes at most {MAX_ITERATIONS} iterations")
    variants = cohort.recall("block")[active]
    calls, mean = released_calls(cohort, variants)
    z = calls.in_file_order(covariates(cohort))
    sign = calls.in_file_order(2.0 * cohort.category(cohort.parameters.outcome)[:, None] - 1)[:, 0]
    i, j = np.triu_indices(z.shape[1])
    pairs, size, half = z[:, i] * z[:, j], z.shape[1] + 1, beta / 2
    terms = np.empty((len(variants), 2 * size + len(i)))
    # With t = tanh(η / 2), which is fast and cannot overflow, y − p = (sign − t) / 2 and p (1 − p) = (1 − t²) / 4.
    for part, g in calls.dosages(variants, mean):
        g *= z[:, 0]  # The intercept is zero for the file's samples outside the cohort.
        work = g * half[part, :1]
        t = half[part, 1:] @ z.T
        np.tanh(np.add(t, work, out=t), out=t)
        residual = np.subtract(sign, t, out=work)
        terms[part, 0], terms[part, 1:size] = np.vecdot(residual, g), residual @ z
        weight = np.subtract(1, np.square(t, out=t), out=t)
        terms[part, 2 * size :] = weight @ pairs
        weight *= g
        terms[part, size], terms[part, size + 1 : 2 * size] = np.vecdot(weight, g), weight @ z
    return bounded(terms / np.where(np.arange(terms.shape[1]) < size, 2, 4), 2 * rows)


SITE_STEPS = (group_counts, null_terms, carrier_counts, variant_terms)
MAX_ROUNDS = (1 + MAX_ITERATIONS) * (1 + MAX_BLOCKS)
Terms = Callable[[Mask, Array], Awaitable[tuple[Array, Array]]]


async def _newton(terms: Terms, beta: Array, active: Mask) -> Scan:
    """Improve each active row of `beta` in place. The estimates are those of the first term."""
    se, failure = np.full(len(beta), np.nan), np.where(active, DIVERGENT, SMALL_CELL)
    for iteration in range(MAX_ITERATIONS):
        if not len(rows := np.flatnonzero(active)):
            break
        score, information = await terms(active, beta[rows])
        # A trace of ridge keeps one singular matrix from stopping the others. It shows as a vast variance.
        size = np.einsum("ijj->i", information)[:, None, None]
        inverse = np.linalg.inv(information + 1e-14 * size * np.eye(beta.shape[1]))
        singular = ~(np.abs(inverse[:, 0, 0]) * information[:, 0, 0] < 1e9)
        step = np.einsum("ijk,ik->ij", inverse, score)
        length = np.abs(step).max(axis=1)
        beta[rows] += step * (LARGEST_STEP / np.maximum(length, LARGEST_STEP))[:, None]
        settled = ~singular & (length < 2e-7)
        se[rows[settled]], failure[rows[settled]] = np.sqrt(inverse[settled, 0, 0]), 0
        failure[rows[singular]] = DIVERGENT if iteration else COLLINEAR
        active = active.copy()
        active[rows] = ~settled & ~singular & (np.abs(beta[rows, 0]) < SEPARATED)
    return Scan(beta[:, 0], se, failure)


async def logistic_scan(sites: Sites, outcome: str, gram: Array, variants: Integers) -> Scan:
    cases, controls = (await sites.sum(group_counts))[0][:, 0]
    if not cases or not controls:
        raise BadInput(f"{outcome} has the same level for everyone")

    async def without_variant(active: Mask, beta: Array) -> tuple[Array, Array]:
        score, information = await sites.sum(null_terms, beta[0])
        return score[None], information[None]

    null, size = np.zeros((1, len(gram))), len(gram) + 1
    null[0, 0] = np.log(cases / controls)
    if (await _newton(without_variant, null, np.ones(1, bool))).failure[0]:
        raise BadInput(f"the covariates alone separate the levels of {outcome}. Remove a term or merge levels")
    i, j = np.triu_indices(size)

    async def with_variant(active: Mask, beta: Array) -> tuple[Array, Array]:
        terms, information = await sites.sum(variant_terms, active, beta, sites.rows), np.empty((len(beta), size, size))
        information[:, i, j] = information[:, j, i] = terms[:, size:]
        return terms[:, :size], information

    async def fit(block: Integers) -> Scan:
        allowed = ~sites.thresholds.too_few(await sites.sum(carrier_counts, block)).any(axis=0)
        return await _newton(with_variant, np.tile([0, *null[0]], (len(block), 1)), np.asarray(allowed))

    return await in_blocks(sites, variants, size + len(i), fit)
