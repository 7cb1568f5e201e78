"""Sums over residuals, for which a site reads its outcomes again, and the robust errors that come of them."""

from collections.abc import Iterator

import numpy as np

from computations.arrays import Array, Mask
from computations.catalogue.statistics.contrasts import Hypotheses
from computations.catalogue.statistics.least_squares import Fit
from computations.catalogue.statistics.outcomes import PooledOutcomes, among, released_columns
from computations.cohort import Cohort
from computations.contract import site_step
from computations.design import PooledDesign
from computations.opening import pooled_design
from computations.sites import Sites

Residuals = tuple[Mask, Array, Array]
"""A choice among the released outcomes, with their coefficients and residual standard deviations."""
_LEVERAGE_POWER = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}


def standardised_residuals(cohort: Cohort, columns: Mask, estimate: Array, sd: Array) -> Iterator[tuple[slice, Array]]:
    for rows, y in cohort.blocks(cohort.parameters.outcomes, columns):
        y -= cohort.design()[rows] @ estimate
        y /= sd
        yield rows, y


def tested_outcomes(pooled: PooledOutcomes, fit: Fit) -> tuple[Mask, Residuals]:
    """Which of the fitted outcomes have residuals, and what a site needs to compute those."""
    tested = fit.variance > 0
    return tested, (among(pooled.chosen, tested), fit.estimate[:, tested], np.sqrt(fit.variance[tested]))


def _projection(design: PooledDesign, hypotheses: Hypotheses) -> tuple[Array, Array]:
    """What turns Zᵀy into the tested estimates, as unit rows and their lengths, which keeps the sums near 1."""
    projection = hypotheses.weights @ design.to_original @ np.linalg.inv(design.gram)
    length = np.linalg.norm(projection, axis=1)
    return projection / length[:, None], length


@site_step.sum("For each outcome and tested term, a weighted sum of squared residuals", once=True)
def weighted_residuals(cohort: Cohort, chosen: Mask, estimate: Array, sd: Array) -> Array:
    design, hypotheses = pooled_design(cohort), cohort.parameters.hypotheses(cohort.variables, cohort.roster)
    z, (first, second) = design.standardise(cohort.design()), hypotheses.pairs
    influence, leverage = _projection(design, hypotheses)[0] @ z.T, (z @ np.linalg.inv(design.gram) * z).sum(axis=1)
    weights = influence[first] * influence[second] / (1 - leverage) ** _LEVERAGE_POWER[cohort.parameters.robust]
    total = np.zeros((len(weights), len(sd)))
    for rows, residuals in standardised_residuals(cohort, released_columns(cohort, chosen), estimate, sd):
        total += weights[:, rows] @ np.square(residuals, out=residuals)
    return total


async def robust_covariance(sites: Sites, pooled: PooledOutcomes, fit: Fit, hypotheses: Hypotheses, kind: str) -> Array:
    """The sandwich estimator (MacKinnon and White 1985) at the hypotheses' pairs."""
    tested, (chosen, estimate, sd) = tested_outcomes(pooled, fit)
    total, length = await sites.sum(weighted_residuals, chosen, estimate, sd), _projection(sites.design, hypotheses)[1]
    first, second = hypotheses.pairs
    covariance = np.full((len(first), len(tested)), np.nan)
    covariance[:, tested] = total * np.outer(length[first] * length[second], sd**2)
    return covariance * (sites.rows / fit.df if kind == "HC1" else 1)
