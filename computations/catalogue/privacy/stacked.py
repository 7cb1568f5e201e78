"""Sites train private classifiers of their own, and a lead site learns privately how to combine them.

This is the two-level scheme of Sarwate, Plis, Turner, Arbabshirani and Calhoun (2014), with the objective
perturbation of Chaudhuri, Monteleoni and Sarwate (2011, algorithm 2). The paper's penalty nΛ is fixed
here as a whole, so that nothing depends on a site's number of people.
"""

import math
import random
from typing import Any

import numpy as np

from computations.arrays import Array
from computations.catalogue.privacy.linear_rule import Rule, signs, soft_labels, with_intercept
from computations.catalogue.privacy.losses import LOSSES, Loss
from computations.catalogue.privacy.scaling import part_of, training_features
from computations.cohort import Cohort
from computations.contract import site_step
from computations.errors import BadInput
from computations.sites import Sites
from computations.values import perturbed

RIDGE = 10.0
"""In units of curvature / ε, so that the penalty's cost is about a fifth of ε and the rest goes to ε′."""
GAIN = 3.0
"""The length of a site's weights in its soft labels, for features whose spread is a third of their reach."""


def slack_and_ridge(epsilon: float, ridge: float, curvature: float) -> tuple[float, float]:
    """The paper's ε′, and its penalty n(Λ + Δ)."""
    slack = epsilon - 2 * math.log1p(curvature / ridge)
    return (slack, ridge) if slack > 0 else (epsilon / 2, curvature / math.expm1(epsilon / 4))


def objective_noise(size: int, slack: float) -> Array:
    """A vector with density proportional to exp(−ε′|b| / 2), from the operating system's entropy."""
    secret = random.SystemRandom()
    direction = np.array([secret.gauss() for _ in range(size)])
    return np.asarray(direction / np.linalg.norm(direction) * secret.gammavariate(size, 2 / slack))


def minimise(signed: Array, loss: Loss, ridge: float, noise: Array) -> Array:
    """Of Σ loss(y x·w) + ridge |w|² / 2 + noise·w."""
    from scipy.optimize import minimize

    def objective(w: Array) -> tuple[float, Array]:
        margin = signed @ w
        return loss.value(margin).sum() + w @ (ridge * w / 2 + noise), loss.slope(margin) @ signed + ridge * w + noise

    options = {"ftol": 0, "gtol": 1e-10, "maxiter": 5000}
    return np.asarray(minimize(objective, -noise / ridge, jac=True, method="L-BFGS-B", options=options).x)


def perturbed_fit(x: Array, y: Array, parameters: Any) -> Array:
    """Private weights, the intercept last, for features within [−1, 1]."""
    loss, length = LOSSES[parameters.loss], math.sqrt(x.shape[1] + 1)
    wanted = parameters.ridge or RIDGE * loss.curvature / parameters.epsilon
    slack, ridge = slack_and_ridge(parameters.epsilon, wanted, loss.curvature)
    noise = objective_noise(x.shape[1] + 1, slack)
    return minimise(with_intercept(x) * y[:, None] / length, loss, ridge, noise) / length


def lead_of(parameters: Any, roster: Any) -> str:
    if parameters.lead is not None and parameters.lead not in roster:
        raise BadInput(
            f'lead: "{parameters.lead}" is not a site of the run; it has {", ".join(roster)}', shareable=True
        )
    return str(parameters.lead or roster[0])


def _one_row_each(cohort: Cohort) -> tuple[Array, Array]:
    """The proof counts rows, so only a person's first is used."""
    rows = part_of(cohort, held_out=False)
    first = np.flatnonzero(np.diff(cohort.person[rows], prepend=-1))
    return training_features(cohort)[0][first], signs(cohort)[rows][first]


@site_step.collect("The weights of a classifier that this site trains privately, unless it leads", once=True)
def own_classifier(cohort: Cohort) -> Array:
    x, y = _one_row_each(cohort)
    if cohort.site == lead_of(cohort.parameters, cohort.roster):
        return perturbed(np.zeros(x.shape[1] + 1), 0, "training")
    return perturbed(perturbed_fit(x, y, cohort.parameters), 1, "training")


@site_step.collect("If this site leads, the privately trained weights that combine the others' classifiers", once=True)
def combining_classifier(cohort: Cohort, first: Array) -> Array:
    if cohort.site != lead_of(cohort.parameters, cohort.roster):
        return perturbed(np.zeros(len(first) + 1), 0, "training")
    x, y = _one_row_each(cohort)
    # Whatever was sent as `first`, the proof needs numbers within [−1, 1].
    return perturbed(perturbed_fit(np.nan_to_num(soft_labels(x, first)), y, cohort.parameters), 1, "training")


SITE_STEPS = (own_classifier, combining_classifier)


async def train_stacked(sites: Sites, parameters: Any) -> tuple[Rule, float]:
    """The rule, and the size that its margins should have."""
    lead = lead_of(parameters, sites.names)
    own = await sites.collect(own_classifier)
    first = np.array([own[site] for site in sites.names if site != lead])
    first *= GAIN / np.linalg.norm(first, axis=1, keepdims=True)
    weights = (await sites.collect(combining_classifier, first))[lead]
    return {"first": first, "weights": weights}, float(np.linalg.norm(weights) / 2)
