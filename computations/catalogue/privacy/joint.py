"""One linear classifier for all sites, by accelerated descent on noised sums of clipped gradients."""

import math
from typing import Any

import numpy as np

from computations.arrays import Array
from computations.catalogue.privacy import scaling
from computations.catalogue.privacy.linear_rule import Rule, signs, with_intercept
from computations.catalogue.privacy.losses import LOSSES
from computations.cohort import Cohort
from computations.contract import site_step
from computations.private import noise_sd
from computations.sites import Sites, State
from computations.values import noised

# Chosen on generated data of 5 to 40 features. The errors change little within a factor of two of each.
CLIP = 0.4
"""Of a typical person's first gradient. Clipping this hard loses less signal than it saves in noise."""
LEADING = 0.6
"""The largest eigenvalue that the scaled features' covariance is taken to have. Its trace is near 1."""
INTERCEPT = 0.5
"""The least size of the intercept's feature, below which it is learnt too slowly."""


def _constant(features: int) -> float:
    return max(1 / math.sqrt(features), INTERCEPT)


def _clip(parameters: Any) -> float:
    return -float(LOSSES[parameters.loss].slope(np.zeros(1))[0]) * CLIP


@site_step.sum("The noised sum of the people's clipped gradients")
def noised_gradient(cohort: Cohort, centre: Array, scale: Array, weights: Array, share: float) -> Array:
    x, weight = scaling.features_of(cohort)
    kept, key = cohort.cached("joint.signed", dict[bytes, Array]), np.append(centre, scale).tobytes()
    if key not in kept:
        kept.clear()
        sign = signs(cohort)[scaling.part_of(cohort, held_out=False), None]
        kept[key] = with_intercept(scaling.scaled(x, centre, scale), _constant(x.shape[1]))
        kept[key] *= sign
    z = kept[key]
    slope = LOSSES[cohort.parameters.loss].slope(z @ np.ravel(weights))
    gradients = np.multiply(weight * slope[:, None], z, out=cohort.cached("joint.gradients", lambda: np.empty_like(z)))
    return noised(gradients, _clip(cohort.parameters), share, "training")


SITE_STEPS = (*scaling.SITE_STEPS, noised_gradient)


async def train_jointly(sites: Sites, parameters: Any) -> tuple[Rule, float]:
    """The rule, and the size that its margins should have."""
    found = await scaling.private_scaling(sites, parameters)
    size, rounds, left = len(found.centre), parameters.rounds, 1 - found.spent
    curvature = LOSSES[parameters.loss].curvature
    # The penalty keeps the weights from following the noise: that of sampling, and that of all rounds together.
    noise = noise_sd(sites, parameters, _clip(parameters), left)
    ridge = (parameters.ridge or noise * math.sqrt(curvature) + curvature) / found.people
    step = 1 / (LEADING * curvature + ridge)
    root = math.sqrt(step * ridge)
    momentum = min((1 - root) / (1 + root), 1 - 3 / (rounds + 2))

    async def advance(state: State) -> bool:
        ahead = state["weights"] + momentum * state["velocity"]
        total = await sites.sum(noised_gradient, found.centre, found.scale, ahead, left / rounds)
        state["velocity"] = momentum * state["velocity"] - step * (total / found.people + ridge * ahead)
        state["weights"] = state["weights"] + state["velocity"]
        state["round"] += 1
        if state["round"] > rounds // 10:
            state["later"].append(state["weights"])
        sites.status = f"training, {state['round']} of {rounds}"
        return bool(state["round"] == rounds)

    zero = np.zeros(size + 1)
    state = await sites.loop(advance, {"weights": zero, "velocity": zero, "later": [], "round": 0})
    weights = np.mean(state["later"], axis=0)
    rule = {"weights": found.unscaled(np.append(weights[:-1], weights[-1] * _constant(size)))}
    return rule, float(np.linalg.norm(weights) / math.sqrt(size))
