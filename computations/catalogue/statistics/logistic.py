"""Logistic regression by Newton's method, which says so where the classes are separated."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from scipy.special import chdtrc, expit, xlogy

from computations.arrays import Array, Integers, Mask
from computations.catalogue.statistics.contrasts import Contrasted
from computations.catalogue.statistics.estimate_figures import rows_of_interest
from computations.catalogue.statistics.estimates import Estimates
from computations.catalogue.statistics.f_tests import add_f_tests
from computations.catalogue.statistics.linear_model import linear_predictor, save_linear_model
from computations.cohort import Cohort
from computations.contract import computation, site_step
from computations.design import Column, PooledDesign, cell_columns, design_matrix
from computations.errors import BadInput
from computations.figures import Intervals
from computations.formula import parse_formula
from computations.layout import Layout
from computations.opening import levels_of, pooled_design
from computations.parameters import FormulaText, Uses
from computations.results import Result, Table
from computations.saved_model import NewData, SavedModel
from computations.sites import Sites
from computations.variables import Variable

MAX_ITERATIONS = 60
CERTAIN = 0.999
"""Someone whose own class has this probability adds next to nothing to the sums."""


class Logistic(Contrasted):
    outcome: Annotated[str, Uses("category", "number")] = Field(
        description="A category of two levels, whose second is the event, or a number that is 0 or 1."
    )
    formula: FormulaText = Field(description="The terms of the model, such as age + sex.")

    def check(self, variables: Mapping[str, Variable]) -> None:
        super().check(variables)
        if self.outcome == "site" or len(variables[self.outcome].levels) > 2:
            raise BadInput(f"outcome: {self.outcome} must have exactly two levels; map the others onto those")
        if self.outcome in parse_formula(self.formula).variables():
            raise BadInput(f"formula: {self.outcome} is the outcome, and cannot also be a term")


def _event(cohort: Cohort) -> Mask:
    values = cohort.values(cohort.parameters.outcome)
    if not np.isin(values, (0, 1)).all():
        raise BadInput(f"outcome: {cohort.parameters.outcome} has values other than 0 and 1", shareable=True)
    return np.asarray(values == 1)


def _cells(cohort: Cohort) -> list[Column]:
    return cell_columns([(), *cohort.parameters.design_formula.terms], levels_of(cohort.variables, cohort.roster))


@site_step.count("How many people have the event, and how many do not, in each group of the model", once=True)
def classes(cohort: Cohort) -> tuple[Integers, int]:
    members, event = design_matrix(_cells(cohort), len(cohort), cohort.values) != 0, _event(cohort)[:, None]
    return np.array([cohort.people(members & ~event), cohort.people(members & event)]), int(event.sum())


@site_step.count("How many people the current coefficients misclassify, and how many they leave in doubt")
def doubtful(cohort: Cohort, beta: Array) -> Integers:
    # The first score is the sum of each term over those with the event, so these groups are cells.
    names = [f"one class of {cohort.parameters.outcome}{f' in {c.name}' * bool(c.name)}" for c in _cells(cohort)]
    cohort.rules.require_cells(cohort.pooled(classes)[0].ravel(), names * 2)
    cohort.remember("beta", beta)
    own = expit(np.where(_event(cohort), 1, -1) * (cohort.design() @ beta))
    return np.array([cohort.people(own <= 0.5), cohort.people(own < CERTAIN)])


@site_step.sum("The deviance, score and information of the model at the current coefficients")
def newton_terms(cohort: Cohort) -> tuple[float, Array, Array]:
    cohort.rules.require_cells(np.maximum(cohort.pooled(doubtful)[1:], 1), ["those who still shape the fit"])
    z, sign = pooled_design(cohort).standardise(cohort.design()), np.where(_event(cohort), 1, -1)
    margin = sign * (cohort.design() @ cohort.recall("beta"))
    other = expit(-margin)
    return 2 * np.logaddexp(0, -margin).sum(), z.T @ (sign * other), (z.T * (other * expit(margin))) @ z


async def _newton(sites: Sites) -> tuple[str, dict[str, Any]]:
    """How the search ended, and its last state. Coefficients are those of the standardised design."""
    design = sites.design
    beta = step = np.zeros(len(design.columns))
    state: dict[str, Any] = {"deviance": np.inf}
    for iteration in range(1, MAX_ITERATIONS + 1):
        sites.status = f"iteration {iteration}"
        misclassified, in_doubt = await sites.sum(doubtful, design.to_original @ (beta + step))
        if misclassified == 0 or in_doubt < sites.thresholds.min_cell:
            return "complete", state
        deviance, score, information = await sites.sum(newton_terms)
        if deviance > state["deviance"] + 1e-9 * sites.rows:
            step = step / 2
            continue
        inverse = np.linalg.pinv(information, 1e-15, hermitian=True)
        beta, step = beta + step, inverse @ score
        state = {"beta": beta + step, "step": step, "inverse": inverse, "deviance": deviance}
        if np.abs(step).max() < 1e-8:
            return "converged", state
        # Steps that stay long while the likelihood stands still run towards infinity (Albert and Anderson 1984).
        if step @ score < 1e-8 and np.abs(step).max() > 0.01:
            return "partial", state
    return "stalled", state


_REASONS = {
    "complete": "not estimable: separation, since the terms tell the two classes apart all but perfectly",
    "partial": "not estimable: separation, since one class is absent from a group that this term singles out",
    "stalled": f"not estimable: the fit did not converge in {MAX_ITERATIONS} iterations",
}


@computation(
    "logistic",
    title="Logistic regression",
    site_steps=[classes, doubtful, newton_terms],
    max_rounds=1 + 2 * MAX_ITERATIONS,
    reweighted=True,
)
async def logistic(sites: Sites, parameters: Logistic) -> Result:
    """Models the odds of a two-level outcome."""
    design, hypotheses = sites.design, parameters.hypotheses(sites.variables, sites.names)
    events = (await sites.sum(classes))[1]
    if events in (0, sites.rows):
        raise BadInput(f"outcome: {parameters.outcome} is the same for everyone")
    ending, state = await _newton(sites)

    estimate, covariance = np.full((len(hypotheses.weights), 1), np.nan), np.full((len(hypotheses.pairs[0]), 1), np.nan)
    if ending in ("converged", "partial"):
        weights = hypotheses.weights @ design.to_original
        drift = np.abs(weights @ state["step"]) / np.linalg.norm(weights, axis=1)
        finite = drift <= max(1e-5 * np.abs(state["step"]).max(), 1e-7)
        estimate[finite, 0] = (weights @ state["beta"])[finite]
        both = finite[hypotheses.pairs[0]] & finite[hypotheses.pairs[1]]
        covariance[both] = hypotheses.covariance(state["inverse"], design.to_original)[both]
    names, layout = hypotheses.names, Layout(names=(parameters.outcome,))
    log_odds, se = estimate[: len(names)], np.sqrt(covariance[: len(names)])
    estimates = Estimates(layout, np.ones(1, bool), names, log_odds, se, np.inf, sites.rows, {})
    result = _report(design, estimates, _REASONS.get(ending, ""))
    add_f_tests(result, estimates, hypotheses, estimate, covariance, np.inf)
    for table in result.tables:
        table.columns["note"][np.isnan(table.columns["p"])] = _REASONS.get(ending, "")  # type: ignore[index]

    event = (sites.variables[parameters.outcome].levels or ("0", "1"))[1]
    result.methods = (
        f"We modelled the odds of {parameters.outcome} = {event} on {parameters.formula} by logistic regression, in "
        f"{sites.people:,} people with complete data at {len(sites.names)} sites. In each Newton iteration, "
        "sites released masked sums of the score and information, whose totals give the maximum likelihood estimates "
        "of a pooled analysis. Tests and 95% intervals are Wald's."
    )
    if sites.rows > sites.people:
        result.warnings.append("Some people have several visits, which this model treats as independent.")
    if ending == "converged":
        result.tables.append(_fit_table(sites, events, state["deviance"]))
        coefficients = estimate[: len(design.columns)]
        save_linear_model(sites, "logistic", parameters.formula, parameters.outcome, coefficients).attach_to(result)
    return result


def _report(design: PooledDesign, estimates: Estimates, reason: str) -> Result:
    low, high = estimates.estimate - estimates.margin, estimates.estimate + estimates.margin
    with np.errstate(over="ignore"):
        odds = {"odds_ratio": estimates.estimate, "odds_ratio_low": low, "odds_ratio_high": high}
        estimates.extra = {name: np.exp(values) for name, values in odds.items()}
    result = Result(tables=[estimates.table()])
    if lost := [term for term, found in zip(estimates.terms, estimates.estimate, strict=True) if np.isnan(found[0])]:
        result.warnings.append(f"{', '.join(lost)}: {reason}. Drop or merge the terms that are responsible.")
    if rows := [row for row in rows_of_interest(estimates) if estimates.terms[row] not in lost]:
        sds = np.sqrt(np.diag(design.scatter) / (design.rows - 1))
        spread = {c.name: sd for c, sd in zip(design.columns, sds, strict=True) if not c.is_indicator}
        terms, found = [estimates.terms[row] for row in rows], estimates.p[rows, 0] < 0.05
        labels, unit = [term + ", per SD" * (term in spread) for term in terms], [spread.get(t, 1) for t in terms]
        centre, left, right = (values[rows, 0] * unit for values in (estimates.estimate, low, high))
        caption = "95% intervals; filled where p is below 0.05."
        result.figures.append(Intervals("Odds", labels, centre, left, right, "Log odds ratio", found, caption=caption))
    return result


def _fit_table(sites: Sites, events: int, deviance: float) -> Table:
    counts, terms = np.array([events, sites.rows - events]), len(sites.design.columns)
    null = -2 * xlogy(counts, counts / sites.rows if sites.design.has_intercept else 0.5).sum()
    tested = terms - sites.design.has_intercept
    fit: dict[str, Any] = {
        "n": sites.rows,
        "events": events,
        "log_likelihood": -deviance / 2,
        "aic": deviance + 2 * terms,
    }
    fit |= {"mcfadden_r_squared": 1 - deviance / null, "p": chdtrc(tested, null - deviance) if tested else None}
    caption = "p is that of the likelihood ratio test against the model without terms."
    return Table("fit", "Fit", {name: [value] for name, value in fit.items()}, caption)


def predict(model: SavedModel, new: NewData) -> Result:
    probability = expit(linear_predictor(model, new)[:, 0])
    return Result(tables=[Table("predictions", "Predictions", {"subject": new.subjects, "probability": probability})])
