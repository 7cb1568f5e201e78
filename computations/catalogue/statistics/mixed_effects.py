"""Linear mixed models of many outcomes, with random terms for sites, for people, or for people within sites."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from computations.arrays import Array, Mask
from computations.catalogue.statistics import outcomes, random_effects, reml
from computations.catalogue.statistics.contrasts import Contrasted
from computations.catalogue.statistics.estimates import Estimates
from computations.catalogue.statistics.f_tests import add_f_tests
from computations.catalogue.statistics.least_squares import least_squares
from computations.catalogue.statistics.random_effects import RandomEffects, Scaling
from computations.catalogue.statistics.reml import Status
from computations.catalogue.statistics.residuals import tested_outcomes
from computations.catalogue.statistics.variance_space import factor_at, is_singular
from computations.contract import SiteStep, computation
from computations.formula import parse_formula
from computations.opening import levels_of
from computations.parameters import Terms
from computations.results import Map, Result, Table
from computations.sites import Sites
from computations.variables import Variable

_FAILURES = {
    Status.STALLED: f"not estimable: the fit did not converge in {reml.MAX_ITERATIONS} iterations",
    Status.NO_RESIDUAL: "not estimable: the random terms leave no residual variance",
    Status.CONFOUNDED: "not estimable: the fixed terms leave nothing by which to estimate a random term",
}
ARBITRARY = "fitted with arbitrary variances: a singular fit, in which the data cannot tell the variances apart"
SINGULAR = "fitted at a boundary: a singular fit, in which a random effect has no variance of its own"


class MixedEffects(Contrasted, outcomes.Outcomes):
    formula: Annotated[str, Terms(random=True)] = Field(
        min_length=1, description="Fixed and random terms, such as age + (1 | site) + (1 + age | person)."
    )

    def has_random(self, group: str) -> bool:
        return any(term.group == group for term in parse_formula(self.formula).random)

    @property
    def is_reweighted(self) -> bool:
        return self.has_random("person")

    def check(self, variables: Mapping[str, Variable]) -> None:
        super().check(variables)
        RandomEffects(parse_formula(self.formula), levels_of(variables, self.provisional_roster())).check()


def _site_steps(parameters: MixedEffects) -> list[SiteStep[..., Any]]:
    own = random_effects.PERSON_STEPS if parameters.has_random("person") else random_effects.SITE_ONLY_STEPS
    return [*outcomes.SITE_STEPS, *own]


@computation(
    "mixed-effects",
    title="Linear mixed model",
    site_steps=_site_steps,
    max_rounds=lambda parameters: len(_site_steps(parameters)) + reml.MAX_ROUNDS * parameters.has_random("person"),
    depends_on_sites=lambda parameters: parameters.has_random("site"),
)
async def mixed_effects(sites: Sites, parameters: MixedEffects) -> Result:
    """Fits a linear model with random effects of sites and people to each table column or voxel."""
    hypotheses = parameters.hypotheses(sites.variables, sites.names)
    effects = RandomEffects(parse_formula(parameters.formula), levels_of(sites.variables, sites.names))
    pooled = await outcomes.pool_outcomes(sites, parameters)
    # The model is fitted to standardised least squares residuals, which changes nothing but the conditioning.
    plain = least_squares(sites.design, pooled.moments)
    tested, residuals = tested_outcomes(pooled, plain)
    _, offset, sd = residuals
    reduction, scaling = await random_effects.prepare(sites, effects, residuals)
    # A round carries as much as is convenient to send, and a batch at the centre what fits the cache.
    search = reml.Reml(sites, hypotheses, effects.space, reduction, batch_values=2**22 if effects.blocks else 2**18)
    fit = await search.fit(len(sd))

    columns, converged = pooled.widened(tested), fit["status"] == Status.CONVERGED
    notes = pooled.notes | {outcomes.EXPLAINED: pooled.widened(plain.variance == 0)}
    notes |= {reason: outcomes.among(columns, fit["status"] == status) for status, reason in _FAILURES.items()}
    notes[ARBITRARY] = outcomes.among(columns, converged & fit["flat"] & ~is_singular(fit["point"]))
    notes[SINGULAR] = outcomes.among(columns, converged & is_singular(fit["point"]))
    estimate, covariance = hypotheses.weights @ offset + fit["estimate"] * sd, fit["covariance"] * sd**2
    t_tests = slice(len(hypotheses.names))
    se, df = np.sqrt(covariance[t_tests]), fit["df"][t_tests]
    estimates = Estimates(pooled.layout, columns, hypotheses.names, estimate[t_tests], se, df, sites.rows, notes)
    result = estimates.result(pooled.background)
    add_f_tests(result, estimates, hypotheses, estimate, covariance, fit["df"][t_tests.stop :])

    components = _components(effects, scaling, factor_at(fit["point"]), fit["variance"] * sd**2)
    _add_variances(result, estimates, components)
    deviance = fit["deviance"] + 2 * search.df * np.log(sd) + 2 * np.log(sites.design.scale).sum()
    _add_fit(
        result, estimates, np.where(converged, -deviance / 2, np.nan), (notes[SINGULAR] | notes[ARBITRARY])[columns]
    )
    if sites.rows > sites.people and not effects.blocks:
        result.warnings.append("Some people have several visits, which count as independent. Add (1 | person).")
    result.methods = (
        f"We modelled {parameters.outcomes} ({int(estimates.estimable.sum()):,} {estimates.unit}) on "
        f"{parameters.formula} by a linear mixed model, in {sites.rows:,} observations of {sites.people:,} people at "
        f"{len(sites.names)} sites. Variances were estimated by restricted maximum likelihood from masked sums, whose "
        "totals give the estimates of a pooled analysis. Two-sided t tests had Satterthwaite's degrees of freedom, and "
        "p values were adjusted for each term by the Benjamini-Hochberg method."
    )
    return result


_Components = dict[tuple[str, str, str], Array]
"""Variances, and covariances, by group, term and other term."""


def _components(effects: RandomEffects, scaling: Scaling, factor: Array, residual: Array) -> _Components:
    found = {}
    if effects.has_site:
        found["site", "intercept", ""] = residual * (scaling.site * factor[-1, -1]) ** 2
    names = [column.name for column in effects.columns]
    factor = np.einsum("ab,bcm->acm", scaling.whitening, factor[: len(names)])
    for i, j in sorted(zip(*np.nonzero(np.triu(effects.together)), strict=True), key=lambda pair: pair[0] != pair[1]):
        found["person", names[i], names[j] * int(i != j)] = residual * (factor[i] * factor[j]).sum(axis=0)
    return found | {("residual", "", ""): residual}


def _add_variances(result: Result, estimates: Estimates, components: _Components) -> None:
    variance = np.array(list(components.values()))
    labels = dict(zip(("group", "term", "other_term"), zip(*components, strict=True), strict=True))
    if not estimates.layout.names:
        result.maps += estimates.maps_of(["_".join(filter(None, key)) for key in components], {"variance": variance})
        median = [np.median(row[estimates.estimable]) if estimates.estimable.any() else None for row in variance]
        result.tables.append(Table("variances", "Variances", {**labels, "median_variance": median}, "Over the mask."))
        return
    sd, correlation = np.full((2, *variance.shape), np.nan)
    for row, (group, term, other) in enumerate(components):
        if not other:
            sd[row] = np.sqrt(variance[row])
            continue
        with np.errstate(invalid="ignore", divide="ignore"):
            correlation[row] = variance[row] / np.sqrt(components[group, term, ""] * components[group, other, ""])
    numbers = {"variance": variance, "sd": sd, "correlation": correlation}
    caption = "A row with two terms holds their covariance."
    result.tables.append(Table("variances", "Variances", estimates.long(labels, numbers), caption))


def _add_fit(result: Result, estimates: Estimates, log_likelihood: Array, singular: Mask) -> None:
    if estimates.layout.names:
        fit: dict[str, Any] = {"outcome": estimates.layout.names, "log_likelihood": estimates.spread(log_likelihood)}
        result.tables.append(Table("fit", "Fit", {**fit, "note": estimates.note}, "The restricted log likelihood."))
    else:
        result.maps.append(Map("singular", estimates.layout, singular, estimates.columns))
