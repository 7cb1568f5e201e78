"""What the linear and the logistic scan share: covariates, blocks of variants and the estimates."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import numpy as np

from computations.arrays import Array, Integers
from computations.cohort import Cohort
from computations.contract import site_step
from computations.errors import BadInput
from computations.sites import Sites, State

BLOCK_VALUES = 2**21
"""About how many numbers one round sums."""
MAX_BLOCKS = 5000
FAILURES = (
    "",
    "not estimable: the covariates explain the variant",
    "not estimable: the variant explains the outcome fully",
    "not estimable: the fit does not converge, as when all carriers are cases or all are controls",
    "withheld: it would single out too few people in a group of the model",
    "withheld: a logistic fit would single out the few people who have one of its genotypes, or lack a call",
)
COLLINEAR, PERFECT, DIVERGENT, SMALL_CELL, RARE_GENOTYPE = range(1, len(FAILURES))


def covariates(cohort: Cohort) -> Array:
    """The standardised design, with its intercept first, and any ancestry scores."""
    centre, scale = cohort.recall("scaling")
    return np.hstack([(cohort.design() - centre) / scale, cohort.recall("ancestry", np.empty((len(cohort), 0)))])


@site_step.sum("Sums of squares and products of the covariates and ancestry scores", once=True)
def covariate_products(cohort: Cohort, centre: Array, scale: Array) -> Array:
    cohort.remember("scaling", (centre, scale))
    z = covariates(cohort)
    cohort.rules.require_model_size(z.shape[1] + 1)
    return z.T @ z


async def pool_covariates(sites: Sites) -> Array:
    """ZᵀZ of `covariates`."""
    gram = await sites.sum(covariate_products, sites.design.centre, sites.design.scale)
    if np.linalg.eigvalsh(gram)[0] < 1e-11 * sites.rows:
        raise BadInput("the design is collinear: an ancestry component repeats terms of the formula", code="collinear")
    return gram


@dataclass
class Scan:
    """For each variant. `failure` is a position in FAILURES, and the numbers are NaN unless it is 0."""

    estimate: Array
    se: Array
    failure: Integers


async def in_blocks(sites: Sites, variants: Integers, width: int, fit: Callable[[Integers], Awaitable[Scan]]) -> Scan:
    """Fit `variants` a block at a time. `width` is how many numbers a round sums for each."""
    size = max(BLOCK_VALUES // width, -(-len(variants) // MAX_BLOCKS))

    async def advance(state: State) -> bool:
        part = slice(state["done"], state["done"] + size)
        sites.status = f"{part.start:,} of {len(variants):,} variants"
        for name, values in vars(await fit(variants[part])).items():
            state[name][part] = values
        state["done"] = part.stop
        return bool(part.stop >= len(variants))

    empty = Scan(np.zeros(len(variants)), np.zeros(len(variants)), np.zeros(len(variants), np.int8))
    state = await sites.loop(advance, vars(empty) | {"done": 0})
    failed = state["failure"] > 0
    return Scan(np.where(failed, np.nan, state["estimate"]), np.where(failed, np.nan, state["se"]), state["failure"])
