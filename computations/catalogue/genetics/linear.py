"""Least squares for each variant, with the covariates projected out at the centre."""

import numpy as np

from computations.arrays import Array, Integers, Mask
from computations.catalogue.genetics.cells import few_differ
from computations.catalogue.genetics.quality import Counts, pooled_counts, released_calls
from computations.catalogue.genetics.scan import COLLINEAR, MAX_BLOCKS, PERFECT, SMALL_CELL, Scan, covariates, in_blocks
from computations.catalogue.multivariate import columns
from computations.cohort import Cohort
from computations.contract import site_step
from computations.design import cell_columns, design_matrix
from computations.errors import BadInput, Refusal
from computations.opening import levels_of
from computations.sites import Sites
from computations.values import bounded


@site_step.sum("Sums of products of the outcome with the covariates", once=True)
def outcome_products(cohort: Cohort) -> Array:
    return np.asarray(covariates(cohort).T @ columns.standardised(cohort, cohort.parameters.outcome)[:, 0])


def _measured(cohort: Cohort) -> Mask:
    """Columns × rows: where the outcome, and each column that holds measurements, is not zero.

    An indicator times a dosage is a count of alleles, and needs no rule.
    """
    cells = cell_columns(cohort.parameters.design_formula.all_terms, levels_of(cohort.variables, cohort.roster))
    values = design_matrix([cell for cell in cells if not cell.is_indicator], len(cohort), cohort.values)
    return np.vstack([cohort.number(cohort.parameters.outcome), values.T]) != 0


@site_step.count("How many people have the value zero in the outcome, and in each measure of the model", once=True)
def zero_counts(cohort: Cohort) -> Integers:
    return cohort.people(~_measured(cohort).T)


def _doubtful(variants: Integers, counts: Counts, zeros: Integers, min_cell: int) -> Integers:
    """Those whose carriers could be too few where a measure is not zero."""
    return variants[counts.differing[variants] - zeros.max() < min_cell]


@site_step.count("For each variant and measure, how many people with a value other than zero have each genotype")
def carrier_counts(cohort: Cohort, variants: Integers) -> Integers:
    cohort.remember("counted", variants)
    return released_calls(cohort, variants)[0].counts(variants, _measured(cohort)[cohort.pooled(zero_counts) > 0])


@site_step.sum("Sums of products of each variant's dosage with the outcome and the covariates")
def dosage_products(cohort: Cohort, variants: Integers, rows: int) -> Array:
    (calls, mean), rules = released_calls(cohort, variants), cohort.rules
    if len(doubtful := _doubtful(variants, pooled_counts(cohort), cohort.pooled(zero_counts), rules.min_cell)):
        counted = cohort.recall("counted")
        cleared = [] if counted is None else counted[~few_differ(cohort.pooled(carrier_counts), rules.too_few)]
        if not np.isin(doubtful, cleared).all():
            raise Refusal("min_cell", "a variant has too few carriers among those for whom a measure is not zero")
    weights = np.hstack([covariates(cohort)[:, 1:], columns.standardised(cohort, cohort.parameters.outcome)])
    return bounded(calls.products(variants, mean, weights), 2 * rows)


SITE_STEPS = (*columns.SITE_STEPS, outcome_products, zero_counts, carrier_counts, dosage_products)
MAX_ROUNDS = columns.ROUNDS + 2 + 2 * MAX_BLOCKS


async def linear_scan(sites: Sites, outcome: str, gram: Array, counts: Counts, variants: Integers) -> Scan:
    (sd,) = (await columns.pool_columns(sites, outcome)).sd
    whiten = np.linalg.inv(np.linalg.cholesky(gram))
    fitted = whiten @ await sites.sum(outcome_products)
    yy, df = sites.rows - 1 - fitted @ fitted, sites.rows - len(gram) - 1
    if yy < 1e-12 * sites.rows:
        raise BadInput(f"the covariates explain {outcome} fully, so nothing is left for the variants")
    zeros = await sites.sum(zero_counts)

    async def fit(block: Integers) -> Scan:
        allowed, products = np.ones(len(block), bool), np.full((len(block), len(gram)), np.nan)
        if len(doubtful := _doubtful(block, counts, zeros, sites.thresholds.min_cell)):
            found = await sites.sum(carrier_counts, doubtful)
            allowed = ~np.isin(block, doubtful[few_differ(found, sites.thresholds.too_few)])
        if allowed.any():
            products[allowed] = await sites.sum(dosage_products, block[allowed], sites.rows)
        explained = products[:, :-1] @ whiten[:, 1:].T  # Centred dosages are orthogonal to the intercept.
        gg = counts.squares[block] - np.einsum("ij,ij->i", explained, explained)
        gy = products[:, -1] - explained @ fitted
        with np.errstate(invalid="ignore", divide="ignore"):
            residual = yy - gy**2 / gg
            failure = np.select(
                [~allowed, gg < 1e-9 * counts.squares[block], residual < 1e-12 * yy], [SMALL_CELL, COLLINEAR, PERFECT]
            )
            return Scan(sd * gy / gg, sd * np.sqrt(residual / df / gg), failure)

    return await in_blocks(sites, variants, len(gram), fit)
