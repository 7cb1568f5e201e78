"""A Gaussian mixture with spatial priors and a smooth bias field (Van Leemput et al., 1999)."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre

from computations.arrays import Array
from computations.catalogue.preprocessing.template import CORNER, EXTENT
from computations.cohort import Volume

GREY, WHITE, FLUID, NUCLEI, LESION, BONE = range(6)
"""The deep nuclei are grey matter with a Gaussian of their own, midway to white matter's.

Lesions are white matter that is brighter than grey matter, and are expected only in FLAIR.
"""
OTHERS = 3
"""Gaussians for what lies outside the cavity: bone and air, muscle and dura, fat."""
PURE = BONE + OTHERS
BORDERS = np.array([(GREY, WHITE), (GREY, FLUID), (WHITE, FLUID), (GREY, BONE)])
"""A voxel on a border holds half of each of two tissues (Tohka et al., 2004)."""
BORDER_SHARE = 0.5
OUTSIDE = [1 / 3] * 3
LEAST_DEVIATION = 0.02
CONTENTS = np.vstack([np.eye(PURE), np.eye(PURE)[BORDERS].mean(axis=1)]).astype(np.float32)
"""Classes × the pure ones that they are made of."""
_TISSUES = np.array(
    [CONTENTS[:, GREY] + CONTENTS[:, NUCLEI], CONTENTS[:, WHITE] + CONTENTS[:, LESION], CONTENTS[:, FLUID]]
)
BIAS_DEGREE = 3
_BIAS_TERMS = np.indices((BIAS_DEGREE + 1,) * 3).sum(axis=0) <= BIAS_DEGREE
# No tissue is ruled out inside the cavity, so that a ventricle or sulcus larger than the template's is still found.
PRIOR_FLOOR = 0.02
# The density of intensities that fit no class, such as lesions and vessels, with white matter at about 1.
OUTLIER_DENSITY = 0.002
# Means come from where a tissue's prior is highest, or partial volumes would draw them together.
CORE_POWER = 8
# Allows for real variation within a tissue, and keeps the priors from being overruled by a narrow class.
LEAST_DEVIATION = 0.04
# As multiples of grey matter's mean.
LESION_BRIGHTNESS, LESION_SPREAD = 1.4, 0.15


@dataclass(frozen=True)
class Mixture:
    means: Array
    deviations: Array
    bias: Array
    """Legendre coefficients of the field's logarithm, over the standard bounding box."""
    lesions: float
    """The prior share of white matter that is lesion."""

    def classes(self) -> tuple[Array, Array]:
        """The mean and standard deviation of every class, as columns."""
        first, second = self.means[BORDERS].T
        variances = CONTENTS @ self.deviations**2 + np.r_[np.zeros(PURE), (first - second) ** 2 / 48]
        return (CONTENTS @ self.means).astype(np.float32)[:, None], np.sqrt(variances, dtype=np.float32)[:, None]

    def posterior(self, corrected: Array, weights: Array) -> Array:
        """Classes × points. An intensity of zero was masked out; NaN was not scanned, and leaves the prior."""
        means, deviations = self.classes()
        density = np.exp(-0.5 * np.minimum(((corrected - means) / deviations) ** 2, 50)) / deviations + OUTLIER_DENSITY
        density[:, np.isnan(corrected)] = 1
        density[:, corrected <= 0] = (_TISSUES.sum(axis=0) == 0)[:, None]
        density *= weights
        return np.asarray(density / np.maximum(density.sum(axis=0), 1e-30))

    def tissues(self, corrected: Array, priors: Array) -> Array:
        """The expected shares of grey matter, white matter and fluid × points."""
        return np.asarray(_TISSUES @ self.posterior(corrected, _class_weights(priors, self.lesions)))

    def field(self, grid: Volume) -> Volume:
        """The factor by which the scanner scaled each voxel of a standard grid."""
        x, y, z = [
            _unit(grid.affine[:3, 3:] + np.diag(grid.affine)[:3, None] * np.arange(count))[axis]
            for axis, count in enumerate(grid.data.shape)
        ]
        coefficients = np.zeros(_BIAS_TERMS.shape)
        coefficients[_BIAS_TERMS] = self.bias
        # Far from the brain the polynomial is unconstrained.
        logarithm = np.clip(legendre.leggrid3d(x, y, z, coefficients), self.bias[0] - 1.5, self.bias[0] + 1.5)
        return Volume(np.exp(logarithm).astype(np.float32), grid.affine)


def fit_mixture(values: Array, points: Array, priors: Array, mixture: Mixture, iterations: int) -> Mixture:
    """Expectation-maximisation over positive intensities at points of the standard space."""
    x, y, z = _unit(points)
    basis = legendre.legvander3d(x, y, z, [BIAS_DEGREE] * 3)[:, _BIAS_TERMS.ravel()]
    weights = _class_weights(priors, mixture.lesions)
    cores = (weights[:PURE] / weights[:PURE].max(axis=1, keepdims=True).clip(1e-6)) ** CORE_POWER
    for _ in range(iterations):
        corrected = (values / np.exp(basis @ mixture.bias)).astype(np.float32)
        means, deviations = mixture.classes()
        typical = mixture.posterior(corrected, weights) * (np.abs(corrected - means) < 3.5 * deviations)
        # One imaginary voxel at the former value keeps an empty class in place.
        members = typical[:PURE] * cores
        mass = members.sum(axis=1) + 0.01
        pure = (members @ corrected + 0.01 * mixture.means) / mass
        pure[NUCLEI], pure[LESION] = pure[:FLUID].mean(), LESION_BRIGHTNESS * pure[GREY]
        scatter = (typical[:PURE] * (corrected - pure[:, None]) ** 2).sum(axis=1)
        spread = np.sqrt(scatter / (typical[:PURE].sum(axis=1) + 0.01) + LEAST_DEVIATION**2)
        spread[LESION] = LESION_SPREAD * pure[GREY]

        means = np.maximum(CONTENTS @ pure, 0.01)
        certainty = (CONTENTS[:, [GREY, WHITE, NUCLEI]].sum(axis=1) == 1) * (means / deviations[:, 0]) ** 2
        total = certainty @ typical
        residual = total * np.log(values) - (certainty * np.log(means)) @ typical
        damping = 1e-5 * total.sum() * np.diag(np.arange(basis.shape[1]) > 0)
        bias = np.linalg.lstsq(np.dot(basis.T * total, basis) + damping, np.dot(residual, basis))[0]
        bias[0] += np.log(pure[WHITE])
        mixture = Mixture(pure / pure[WHITE], spread / pure[WHITE], bias, mixture.lesions)
    return mixture


def _class_weights(priors: Array, lesions: float) -> Array:
    cavity = np.minimum(priors.sum(axis=0), 1)
    pure = np.vstack([priors, lesions * priors[WHITE], *[(1 - cavity) / OTHERS] * OTHERS])
    pure[WHITE] -= pure[LESION]
    pure[:NUCLEI] += PRIOR_FLOOR * cavity
    borders = 2 * BORDER_SHARE * pure[BORDERS].prod(axis=1)
    return np.vstack([pure - CONTENTS[PURE:].T @ borders, borders])


def first_guess(values: Array, priors: Array, lesions: float) -> Mixture:
    cores = np.quantile(
        np.broadcast_to(values, priors.shape), 0.5, axis=1, weights=priors**4 + 1e-9, method="inverted_cdf"
    )
    means = np.array([*cores, LESION_BRIGHTNESS * cores[GREY]]) / cores[WHITE]
    deviations = np.array([0.1, 0.1, 0.15, 0.1, LESION_SPREAD, 0.1, 0.2, 0.4])
    return Mixture(
        np.r_[means, 0.15, 0.55, 1.2], deviations, np.log(cores[WHITE]) * np.eye(_BIAS_TERMS.sum())[0], lesions
    )


def _unit(points: Array) -> Array:
    return np.asarray(2 * (points - CORNER[:, None]) / EXTENT[:, None] - 1)
