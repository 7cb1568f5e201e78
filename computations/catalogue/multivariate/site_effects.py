"""ComBat's empirical Bayes estimate of one site's effects (Johnson, Li and Rabinovic, 2007).

The priors are taken over the features of that site alone, so nothing here needs another site.
"""

from dataclasses import dataclass

import numpy as np

from computations.arrays import Array, Mask
from computations.catalogue.statistics.outcomes import Moments

MAX_ITERATIONS = 1000


@dataclass
class Reference:
    """The pooled model to which every site is moved."""

    columns: Mask
    """The columns of the layout that are harmonised. Others pass through."""
    coefficients: Array
    """The intercept and the kept terms × `columns`."""
    sd: Array


@dataclass
class SiteEffects:
    """In units of the reference's standard deviation: as observed, and shrunk towards the site's priors."""

    reference: Reference
    observed_shift: Array
    observed_variance: Array
    shift: Array
    variance: Array

    def removal(self) -> tuple[Array, Array]:
        """(a, B) over all columns of the layout, such that the harmonised values are a y + x B."""
        columns, coefficients = self.reference.columns, self.reference.coefficients
        factor, offsets = np.ones(columns.size), np.zeros((len(coefficients), columns.size))
        factor[columns] = shrink = 1 / np.sqrt(self.variance)
        offsets[:, columns] = coefficients * (1 - shrink)
        offsets[0, columns] -= self.shift * self.reference.sd * shrink
        return factor, offsets


def estimate_site_effects(reference: Reference, design: Array, local: Moments) -> SiteEffects:
    """From the site's design and its moments of the reference's columns."""
    n, beta = local.rows, reference.coefficients
    centred = design - design.mean(axis=0)
    squares = local.squares + np.einsum("ij,ij->j", beta, centred.T @ centred @ beta - 2 * local.products)
    observed_shift = (local.mean - design.mean(axis=0) @ beta) / reference.sd
    observed_variance = np.maximum(squares, 0) / (n - 1) / reference.sd**2

    # Priors by the method of moments: normal for the shifts, inverse gamma for the variances.
    centre, spread = observed_shift.mean(), _variance(observed_shift)
    m, s2 = observed_variance.mean(), _variance(observed_variance)
    if m == 0:  # The site's values do not vary, so there is no scale to correct.
        return SiteEffects(reference, observed_shift, observed_variance, observed_shift, np.ones_like(observed_shift))
    variance = np.full_like(observed_variance, m)
    for _ in range(MAX_ITERATIONS):
        shift = (n * spread * observed_shift + variance * centre) / (n * spread + variance)
        residual = (n - 1) * observed_variance + n * (observed_shift - shift) ** 2
        # The posterior mean, multiplied through by s2 so that it holds for a single feature too.
        previous, variance = variance, (s2 * (residual / 2 + m) + m**3) / (s2 * (n / 2 + 1) + m**2)
        if np.abs(variance / previous - 1).max() < 1e-12:
            break
    return SiteEffects(reference, observed_shift, observed_variance, shift, variance)


def _variance(values: Array) -> float:
    return float(values.var(ddof=1)) if len(values) > 1 else 0.0
