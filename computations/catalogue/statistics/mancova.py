"""Multivariate analysis of covariance, with a test of each outcome to follow it up."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from computations.catalogue.multivariate import components, rare_pairs
from computations.catalogue.multivariate.columns import pool_columns
from computations.catalogue.statistics import outcomes
from computations.catalogue.statistics.estimates import Estimates
from computations.catalogue.statistics.least_squares import least_squares
from computations.catalogue.statistics.multivariate_tests import Scatter, select_backward
from computations.contract import computation
from computations.design import PooledDesign
from computations.errors import BadInput
from computations.figures import Plot, Trace
from computations.formula import Term, parse_formula, term_name
from computations.parameters import FormulaText, OneOrMore
from computations.results import Result, Table
from computations.sites import Sites
from computations.variables import Variable

DEFAULT_COMPONENTS = 20


class Mancova(outcomes.Outcomes):
    formula: FormulaText = Field(description="The terms of the model, such as age + sex + diagnosis.")
    components: int | None = Field(
        None,
        ge=1,
        le=components.NARROW,
        description="Test this many principal components. Without it, outcomes are reduced only if they are too many.",
    )
    standardise: bool = Field(False, description="Give all outcomes equal weight in the principal components.")
    backward: float | None = Field(None, gt=0, lt=1, description="Drop terms one by one while their p is above this.")
    keep: Annotated[tuple[str, ...], OneOrMore] = Field((), description="Terms that backward selection never drops.")

    def check(self, variables: Mapping[str, Variable]) -> None:
        super().check(variables)
        formula = parse_formula(self.formula)
        if not formula.intercept or not formula.terms:
            raise BadInput("formula: mancova needs an intercept and at least one term")
        names = [term_name(term) for term in formula.terms]
        if unknown := set(self.keep) - set(names):
            raise BadInput(f'keep: "{min(unknown)}" is not a term of the formula, which has {", ".join(names)}')


@computation(
    "mancova",
    title="MANCOVA",
    site_steps=[*outcomes.SITE_STEPS, *components.SITE_STEPS],
    max_rounds=len(outcomes.SITE_STEPS) + components.MAX_ROUNDS,
)
async def mancova(sites: Sites, parameters: Mancova) -> Result:
    """Tests each term against all outcomes together, and then against each."""
    pooled = await outcomes.pool_outcomes(sites, parameters)
    scatter, tested = await _responses(sites, parameters, pooled)
    terms = list(parse_formula(parameters.formula).terms)
    if not (directions := scatter.whitening(terms).shape[1]):
        raise BadInput(f"outcomes: the terms explain {parameters.outcomes} exactly, so there is nothing to test")
    if directions < len(scatter.squares):
        sites.warnings.append(
            f"Some outcomes follow from the others or the terms; the tests span {directions} dimensions."
        )
    dropped = select_backward(scatter, terms, parameters.backward, parameters.keep) if parameters.backward else {}
    terms = [term for term in terms if term not in dropped]

    result = _follow_up(sites.design, pooled, scatter, terms)
    tests = scatter.tests(terms)
    names = next(iter(tests.values()), ("wilks", "pillai", "f", "p"))
    columns: dict[str, list[Any]] = {
        "term": [*map(term_name, terms)],
        **{name: [test[name] for test in tests.values()] for name in names},
    }
    result.tables.insert(0, Table("multivariate", "Multivariate tests", columns, "f and p are those of Wilks' lambda."))
    if terms:
        bars = Trace("", np.arange(len(terms)), columns["partial_eta_squared"], "bars")
        ticks = list(enumerate(columns["term"]))
        result.figures.insert(0, Plot("Multivariate effect sizes", [bars], "", "Partial η² (Pillai)", ticks))
    selection = ""
    if parameters.backward:
        steps: dict[str, list[Any]] = {"term": [*map(term_name, dropped)], "p": list(dropped.values())}
        result.tables.insert(1, Table("selection", "Dropped terms", steps, "In the order in which they went."))
        selection = f" Terms with p above {parameters.backward:g} were removed by backward selection."
        result.warnings.append("The terms were selected on the same data, so their p values are too small.")
    if sites.rows > sites.people:
        result.warnings.append(outcomes.REPEATED_VISITS)
    result.methods = (
        f"We tested {parameters.formula} against {tested} by multivariate analysis of covariance, in "
        f"{sites.people:,} people with complete data at {len(sites.names)} sites. Sites released only masked sums of "
        "squares and products, whose totals give the tests of a pooled analysis. Each term was tested given all "
        f"others, by Wilks' lambda with Rao's F and by Pillai's trace.{selection} We followed up with a t test of each "
        "outcome, adjusted for each term by the Benjamini-Hochberg method."
    )
    return result


async def _responses(sites: Sites, parameters: Mancova, pooled: outcomes.PooledOutcomes) -> tuple[Scatter, str]:
    """The standardised outcomes or their principal components, and what to call them."""
    varying = await pool_columns(sites, parameters.outcomes, pooled.widened(pooled.moments.varies))
    (varying,) = await rare_pairs.withhold_rare_pairs(sites, varying)
    sites.warnings += replace(varying, notes={rare_pairs.WITHHELD: varying.notes[rare_pairs.WITHHELD]}).warnings()
    products, size = pooled.moments.products[:, varying.columns[pooled.columns]] / varying.sd, len(varying.sd)
    count, described = parameters.components, f"{parameters.outcomes} ({size:,} {varying.unit})"
    df = sites.rows - len(sites.design.columns)
    if count is None and size < min(df, components.NARROW):
        correlations = await components.pool_correlations(sites, varying)
        return Scatter(sites.design, products, correlations * (sites.rows - 1)), described
    if count is None:
        count = max(min(DEFAULT_COMPONENTS, sites.people // 10), 1)
        sites.warnings.append(f"The outcomes are too many to test together, and were reduced to {count} components.")
    if count >= df:
        raise BadInput(f"components: the model leaves {df} degrees of freedom, so ask for fewer than that")
    found = await components.principal_components(sites, varying, count, parameters.standardise)
    share = f"{len(found.variance)} principal components, holding {found.explained.sum():.0%} of the variance,"
    scatter = Scatter(sites.design, products @ found.weights.T, np.diag(found.variance * (sites.rows - 1)))
    return scatter, f"{share} of {described}"


def _follow_up(full: PooledDesign, pooled: outcomes.PooledOutcomes, scatter: Scatter, terms: list[Term]) -> Result:
    keep = scatter.columns_of(terms)
    design = full.select(keep)
    fit = least_squares(design, replace(pooled.moments, products=pooled.moments.products[keep]))
    explained = fit.variance == 0
    estimate, se = np.where(explained, np.nan, [fit.estimate, fit.se])
    notes = pooled.notes | {outcomes.EXPLAINED: pooled.widened(explained)}
    estimates = Estimates(pooled.layout, pooled.columns, design.names, estimate, se, fit.df, design.rows, notes)
    return estimates.result(pooled.background)
