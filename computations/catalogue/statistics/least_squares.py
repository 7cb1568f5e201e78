"""Least squares and ridge from moments, for many outcomes that share a design."""

from dataclasses import dataclass

import numpy as np

from computations.arrays import Array
from computations.catalogue.statistics.moments import Moments
from computations.design import PooledDesign

ROUNDING = 1e-13
"""A residual below this share of the total sum of squares is rounding error."""


@dataclass
class Fit:
    estimate: Array
    """Terms × outcomes."""
    unscaled: Array
    """The covariance of the estimates, before it is multiplied by an outcome's `variance`."""
    variance: Array
    df: float
    r_squared: Array

    @property
    def se(self) -> Array:
        return np.asarray(np.sqrt(np.outer(np.diag(self.unscaled), self.variance)))


def least_squares(design: PooledDesign, outcomes: Moments, ridge: float = 0) -> Fit:
    """Minimise |y − Xβ|² + ridge |β|², the intercept unpenalised. A constant outcome gives NaN."""
    gram, scale = design.gram, design.scale
    right, total = outcomes.products / scale[:, None], outcomes.squares
    penalty = ridge / scale**2
    if design.has_intercept:
        penalty[0] = 0
    else:
        right += np.outer(design.rows * design.mean / scale, outcomes.mean)
        total = total + design.rows * outcomes.mean**2
    inverse = np.linalg.inv(gram + np.diag(penalty))
    standardised = inverse @ right
    explained = np.einsum("ij,ij->j", standardised, right + penalty[:, None] * standardised if ridge else right)
    residual = np.maximum(total - explained, 0)
    # With a penalty, the residual degrees of freedom are n − tr(2H − H²) for the hat matrix H.
    hat = inverse @ gram
    df = design.rows - (float(np.trace(2 * hat - hat @ hat)) if ridge else len(gram))

    transform = design.to_original
    estimate = transform @ standardised
    if design.has_intercept:
        estimate[0] += outcomes.mean
    residual[residual < ROUNDING * total] = 0
    estimate[:, ~outcomes.varies] = residual[~outcomes.varies] = np.nan
    with np.errstate(invalid="ignore", divide="ignore"):
        return Fit(estimate, transform @ hat @ inverse @ transform.T, residual / df, df, 1 - residual / total)


def residual_squares(design: PooledDesign, outcomes: Moments, estimate: Array) -> Array:
    """|y − Xβ|² for coefficients that were fitted elsewhere."""
    bias = outcomes.mean - design.mean @ estimate
    spread = outcomes.squares + np.einsum("ij,ij->j", estimate, design.scatter @ estimate - 2 * outcomes.products)
    return np.asarray(np.maximum(spread, 0) + design.rows * bias**2)
