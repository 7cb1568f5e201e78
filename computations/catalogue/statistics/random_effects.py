"""The random terms of a formula, and the sums that sites release to fit them.

Random intercepts for sites alone need one round of per-site totals. With random terms for people,
each site keeps its per-person sums, and releases only their total at each trial of the variances.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from computations.arrays import Array, Integers, Mask
from computations.catalogue.statistics.differences import stencil
from computations.catalogue.statistics.groups import Groups
from computations.catalogue.statistics.outcomes import released_columns, released_moments
from computations.catalogue.statistics.reml import MAX_ITERATIONS, Reduction
from computations.catalogue.statistics.residuals import Residuals, standardised_residuals
from computations.catalogue.statistics.variance_space import VarianceSpace
from computations.cohort import Cohort
from computations.contract import site_step
from computations.design import Column, Levels, design_columns, design_matrix
from computations.errors import BadInput, Refusal
from computations.formula import Formula
from computations.opening import levels_of, pooled_design
from computations.sites import Sites
from computations.values import bounded

MAX_EFFECTS = 4


@dataclass
class RandomEffects:
    """Λ has the effects of a person first, and last that of the site."""

    formula: Formula
    levels: Levels

    @cached_property
    def blocks(self) -> list[list[Column]]:
        """The effects of a person. Those of one term are correlated."""
        terms = [term for term in self.formula.random if term.group == "person"]
        return [design_columns(term.slopes, term.intercept, self.levels) for term in terms]

    @property
    def columns(self) -> list[Column]:
        return [column for block in self.blocks for column in block]

    @property
    def has_site(self) -> bool:
        return any(term.group == "site" for term in self.formula.random)

    @cached_property
    def together(self) -> Mask:
        block = np.repeat(np.arange(len(self.blocks)), [len(block) for block in self.blocks])
        return np.asarray(block[:, None] == block)

    @cached_property
    def space(self) -> VarianceSpace:
        return VarianceSpace([*map(len, self.blocks), *[1] * self.has_site])

    def check(self) -> None:
        names = [column.name for column in self.columns]
        of_site = [term for term in self.formula.random if term.group == "site"]
        if not self.formula.random:
            raise BadInput("formula: add a random term, such as (1 | site) or (1 + age | person), or use regression")
        if len(of_site) > 1 or any(term.slopes or not term.intercept for term in of_site):
            raise BadInput("formula: sites take one random intercept and no slopes; write (1 | site)")
        if of_site and any(len(term) == 1 and term[0].variable == "site" for term in self.formula.terms):
            raise BadInput("formula: site is either a fixed term or (1 | site), not both")
        if not all(self.blocks) or len(set(names)) < len(names) or len(names) > MAX_EFFECTS:
            raise BadInput(f"formula: a person takes 1 to {MAX_EFFECTS} random effects, each of them once")


def _effects(cohort: Cohort) -> RandomEffects:
    return RandomEffects(cohort.parameters.design_formula, levels_of(cohort.variables, cohort.roster))


def _site_sums(cohort: Cohort, residuals: Residuals) -> tuple[Array, Array]:
    """Of the standardised design and residuals."""
    chosen, estimate, sd = residuals
    mean, local = cohort.design().mean(axis=0), released_moments(cohort, chosen)
    return len(cohort) * pooled_design(cohort).standardise(mean), len(cohort) * (local.mean - mean @ estimate) / sd


@site_step.sum("This site's own number of rows and sums of terms and outcomes, as a site term would show", once=True)
def site_totals(cohort: Cohort, residuals: Residuals) -> tuple[Array, ...]:
    own = np.array(cohort.roster) == cohort.site
    return tuple(np.outer(own, sums) for sums in (float(len(cohort)), *_site_sums(cohort, residuals)))


@site_step.count("How many people have more than one visit", once=True)
def returning(cohort: Cohort) -> int:
    return int((np.bincount(cohort.person) > 1).sum())


@site_step.sum("Sums of squares and products of the random terms", once=True)
def random_products(cohort: Cohort, residuals: Residuals) -> Array:
    cohort.rules.require_cells(np.array([cohort.pooled(returning)]), ["people with more than one visit"])
    cohort.remember("mixed.residuals", residuals)
    z = design_matrix(_effects(cohort).columns, len(cohort), cohort.values)
    return z.T @ z


def _people(cohort: Cohort, whitening: Array) -> Groups:
    """The design gains a column of ones, through which the site's own intercept is applied."""
    residuals = cohort.recall("mixed.residuals")
    z = design_matrix(_effects(cohort).columns, len(cohort), cohort.values) @ whitening
    x = np.column_stack([np.ones(len(z)), pooled_design(cohort).standardise(cohort.design())])
    first_visits = np.flatnonzero(np.diff(cohort.person, prepend=-1))
    outcomes = np.zeros((z.shape[1], len(first_visits), len(residuals[2])))
    for rows, block in standardised_residuals(cohort, released_columns(cohort, residuals[0]), *residuals[1:]):
        for person, effects, values in zip(cohort.person[rows], z[rows], block, strict=True):
            outcomes[:, person] += effects[:, None] * values
    gram = np.add.reduceat(z[:, :, None] * z[:, None, :], first_visits)
    return Groups(gram, np.add.reduceat(z.T[:, :, None] * x, first_visits, axis=1), outcomes)


@site_step.sum("Sums of squares and products over all people, weighted by trial values of the variances")
def weighted_products(
    cohort: Cohort, factors: Array, outcomes: Integers, whitening: Array, site_scale: float
) -> tuple[Array, Array]:
    residuals = cohort.recall("mixed.residuals")
    effects, rows = _effects(cohort), pooled_design(cohort).rows
    asked = cohort.recall("mixed.asked", 0) + np.bincount(outcomes, minlength=len(residuals[2]))
    if asked.max() > MAX_ITERATIONS or factors.shape[2] > stencil(effects.space.dimensions).shape[1]:
        raise Refusal("rounds", f"mixed-effects declares at most {MAX_ITERATIONS} iterations for an outcome")
    cohort.remember("mixed.asked", asked.astype(np.uint8))
    people = cohort.cached("mixed.people", lambda: _people(cohort, whitening))
    log_determinant, taken = people.reduction(factors[: len(whitening), : len(whitening)], outcomes)
    if effects.has_site:
        of_design, of_outcomes = cohort.cached("mixed.sums", lambda: _site_sums(cohort, residuals))
        sums = -taken[0]
        sums[:-1] += np.array([len(cohort), *of_design])[:, None, None]
        sums[-1] += of_outcomes[outcomes]
        ratio = (site_scale * factors[-1, -1]) ** 2
        log_determinant += np.log1p(ratio * sums[0])
        taken += sums[:, None] * (sums * (ratio / (1 + ratio * sums[0])))
    return bounded(log_determinant, 1000.0 * rows), bounded(taken[1:, 1:][np.triu_indices(len(taken) - 1)], 2.0 * rows)


SITE_ONLY_STEPS = (site_totals,)
PERSON_STEPS = (returning, random_products, weighted_products)


@dataclass
class Scaling:
    """Random effects are fitted in units in which a Λ of 1 makes a group about as variable as its noise."""

    site: float
    whitening: Array


async def prepare(sites: Sites, effects: RandomEffects, residuals: Residuals) -> tuple[Reduction, Scaling]:
    design, site_scale = sites.design, float(np.sqrt(len(sites.names) / sites.rows))
    if not effects.blocks:
        sizes, of_design, of_outcomes = await sites.sum(site_totals, residuals)
        groups = Groups(sizes[:, :, None], of_design[None], of_outcomes[None])

        async def at_centre(factors: Array, outcomes: Integers) -> tuple[Array, Array]:
            return groups.reduction(site_scale * factors, outcomes)

        return at_centre, Scaling(site_scale, np.empty((0, 0)))

    if await sites.sum(returning) == 0:
        raise BadInput("random terms for person need repeated visits; name the person column under subjects")
    gram = await sites.sum(random_products, residuals) * effects.together
    try:
        whitening = np.linalg.inv(np.linalg.cholesky(gram / sites.people)).T
    except np.linalg.LinAlgError:
        raise BadInput("formula: the random terms of a person are collinear; remove one") from None

    async def at_sites(factors: Array, outcomes: Integers) -> tuple[Array, Array]:
        log_determinant, triangle = await sites.sum(weighted_products, factors, outcomes, whitening, site_scale)
        size = len(design.columns) + 1
        taken, (i, j) = np.empty((size, size, *log_determinant.shape)), np.triu_indices(size)
        taken[i, j] = taken[j, i] = triangle
        return log_determinant, taken

    return at_sites, Scaling(site_scale, whitening)
