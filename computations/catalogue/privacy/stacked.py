"""Sites train private classifiers of their own, and a lead site learns privately how to combine them.

This is the two-level scheme of Sarwate, Plis, Turner, Arbabshirani and Calhoun (2014), with the objective
perturbation of Chaudhuri, Monteleoni and Sarwate (2011, algorithm 2). The paper's penalty nΛ is fixed
here as a whole, so that nothing depends on a site's number of people. The features' scale, which
the method takes as given, is found privately first.
"""

import math
import random
from typing import Any

import numpy as np

from computations.arrays import Array
from computations.catalogue.privacy import scaling
from computations.catalogue.privacy.linear_rule import Rule, signs, soft_labels, with_intercept
from computations.catalogue.privacy.losses import LOSSES, Loss
from computations.cohort import Cohort
from computations.contract import site_step
from computations.errors import BadInput
from computations.private import pure_share_left
from computations.sites import Sites
from computations.values import perturbed

RIDGE = 30.0
"""In units of curvature / ε, so that a fifteenth of ε at most is lost to ε′."""
GAIN = 0.6
INTERCEPT = 0.3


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


def perturbed_fit(z: Array, y: Array, parameters: Any, share: float = 1) -> Array:
    """Private weights, the intercept last, at a share of epsilon. Rows are best near the length 1."""
    loss, epsilon = LOSSES[parameters.loss], float(share) * parameters.epsilon
    rows = with_intercept(np.nan_to_num(z, nan=0, posinf=0, neginf=0), INTERCEPT) * y[:, None]
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)
    slack, ridge = slack_and_ridge(epsilon, parameters.ridge or RIDGE * loss.curvature / epsilon, loss.curvature)
    weights = minimise(rows, loss, ridge, objective_noise(rows.shape[1], slack))
    return np.append(weights[:-1], INTERCEPT * weights[-1])


def lead_of(parameters: Any, roster: Any) -> str:
    if parameters.lead is not None and parameters.lead not in roster:
        raise BadInput(
            f'lead: "{parameters.lead}" is not a site of the run; it has {", ".join(roster)}', shareable=True
        )
    return str(parameters.lead or roster[0])


def _one_row_each(cohort: Cohort) -> tuple[Array, Array]:
    """The proof counts rows, so only a person's first is used."""
    rows = scaling.part_of(cohort, held_out=False)
    first = np.flatnonzero(np.diff(cohort.person[rows], prepend=-1))
    return scaling.features_of(cohort)[0][first], signs(cohort)[rows][first]


@site_step.collect("The weights of a classifier that this site trains privately, unless it leads", once=True)
def own_classifier(cohort: Cohort, centre: Array, scale: Array, share: float) -> Array:
    x, y = _one_row_each(cohort)
    if cohort.site == lead_of(cohort.parameters, cohort.roster):
        return perturbed(np.zeros(x.shape[1] + 1), 0, "training")
    return perturbed(perturbed_fit(scaling.scaled(x, centre, scale), y, cohort.parameters, share), share, "training")


@site_step.collect("If this site leads, the privately trained weights that combine the others' classifiers", once=True)
def combining_classifier(cohort: Cohort, first: Array, share: float) -> Array:
    if cohort.site != lead_of(cohort.parameters, cohort.roster):
        return perturbed(np.zeros(len(first) + 1), 0, "training")
    x, y = _one_row_each(cohort)
    return perturbed(perturbed_fit(soft_labels(x, first), y, cohort.parameters, share), share, "training")


SITE_STEPS = (*scaling.SITE_STEPS, own_classifier, combining_classifier)
ROUNDS = 2


async def train_stacked(sites: Sites, parameters: Any) -> tuple[Rule, float]:
    """The rule, and the size that its margins should have."""
    lead = lead_of(parameters, sites.names)
    found = await scaling.private_scaling(sites, parameters)
    share = pure_share_left(parameters, found.spent)
    own = await sites.collect(own_classifier, found.centre, found.scale, share)
    trained = [own[site] for site in sites.names if site != lead]
    # A unit direction takes a value near 1 / √features, so this spreads the soft labels over their range.
    first = np.array([found.unscaled(w * GAIN * math.sqrt(len(w) - 1) / np.linalg.norm(w)) for w in trained])
    weights = (await sites.collect(combining_classifier, first, share))[lead]
    return {"first": first, "weights": weights}, float(np.linalg.norm(weights) / 2)
