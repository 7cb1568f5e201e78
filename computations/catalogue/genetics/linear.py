"""Least squares for each variant, with the covariates projected out at the centre."""

import numpy as np

from computations.arrays import Array, Integers
from computations.catalogue.genetics.quality import Counts, released_calls
from computations.catalogue.genetics.scan import COLLINEAR, MAX_BLOCKS, PERFECT, Scan, covariates, in_blocks
from computations.catalogue.multivariate import columns
from computations.cohort import Cohort
from computations.contract import site_step
from computations.errors import BadInput
from computations.sites import Sites
from computations.values import bounded


@site_step.sum("Sums of products of the outcome with the covariates", once=True)
def outcome_products(cohort: Cohort) -> Array:
    return np.asarray(covariates(cohort).T @ columns.standardised(cohort, cohort.parameters.outcome)[:, 0])


@site_step.sum("Sums of products of each variant's dosage with the outcome and the covariates")
def dosage_products(cohort: Cohort, variants: Integers, rows: int) -> Array:
    calls, mean = released_calls(cohort, variants)
    weights = np.hstack([covariates(cohort)[:, 1:], columns.standardised(cohort, cohort.parameters.outcome)])
    return bounded(calls.products(variants, mean, weights), 2 * rows)


SITE_STEPS = (*columns.SITE_STEPS, outcome_products, dosage_products)
MAX_ROUNDS = columns.ROUNDS + 1 + MAX_BLOCKS


async def linear_scan(sites: Sites, outcome: str, gram: Array, counts: Counts, variants: Integers) -> Scan:
    (sd,) = (await columns.pool_columns(sites, outcome)).sd
    whiten = np.linalg.inv(np.linalg.cholesky(gram))
    fitted = whiten @ await sites.sum(outcome_products)
    yy, df = sites.rows - 1 - fitted @ fitted, sites.rows - len(gram) - 1
    if yy < 1e-12 * sites.rows:
        raise BadInput(f"the covariates explain {outcome} fully, so nothing is left for the variants")

    async def fit(block: Integers) -> Scan:
        products = await sites.sum(dosage_products, block, sites.rows)
        explained = products[:, :-1] @ whiten[:, 1:].T  # Centred dosages are orthogonal to the intercept.
        gg = counts.squares[block] - np.einsum("ij,ij->i", explained, explained)
        gy = products[:, -1] - explained @ fitted
        with np.errstate(invalid="ignore", divide="ignore"):
            residual = yy - gy**2 / gg
            failure = np.select([gg < 1e-9 * counts.squares[block], residual < 1e-12 * yy], [COLLINEAR, PERFECT])
            return Scan(sd * gy / gg, sd * np.sqrt(residual / df / gg), failure)

    return await in_blocks(sites, variants, len(gram), fit)
