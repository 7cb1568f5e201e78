"""Linear regression from noised sufficient statistics, with intervals that account for the noise.

With G = XᵀX + E and c = XᵀY + e as released, c − Gβ = Xᵀr + e − Eβ for the residuals r. All three terms
have known covariance, which gives the sandwich below.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from computations.arrays import Array
from computations.catalogue.statistics.estimates import Estimates
from computations.cohort import Cohort
from computations.contract import site_step
from computations.design import Column, design_matrix
from computations.errors import BadInput
from computations.formula import Factor
from computations.opening import columns_of, from_triangle, levels_of
from computations.parameters import Parameters
from computations.private import (
    middle_and_reach,
    noise_sd,
    privacy_sentence,
    require_bounds,
    stated_privacy,
    visit_weights,
    within_bounds,
)
from computations.results import Result
from computations.sites import Sites
from computations.values import noised_total
from computations.variables import Variable

GRAM, PRODUCTS, SQUARES = 0.4, 0.5, 0.1
_SETTINGS = {"where", "outcomes", "formula", "ridge", "contrasts", "epsilon", "delta"}
_SWAMPED = (
    "The noise is large beside what the design tells of some terms, so their estimates were pulled towards zero and "
    "their intervals widened. Use fewer terms or outcomes, tighter bounds, or a larger epsilon."
)


def check_private(parameters: Any, variables: Mapping[str, Variable]) -> None:
    """For `Regression.check`."""
    for name, field in type(parameters).model_fields.items():
        if name not in _SETTINGS and getattr(parameters, name) != field.default:
            raise BadInput(f"{name} and epsilon cannot be used in one step")
    if parameters.hypotheses(variables, parameters.provisional_roster()).joint:
        raise BadInput("contrasts: F tests and epsilon cannot be used in one step; test each row apart")
    if variables[parameters.outcomes].type == "image":
        raise BadInput("outcomes: with epsilon, use numbers or features; noise for every voxel would drown the maps")
    formula = parameters.design_formula
    if not formula.intercept:
        raise BadInput("formula: with epsilon it needs its intercept, since values are centred within their bounds")
    require_bounds([parameters.outcomes, *formula.variables()], variables)
    for factor in (factor for term in formula.terms for factor in term if factor.log):
        if variables[factor.variable].bounds[0] <= 0:  # type: ignore[index]
            raise BadInput(f"log({factor.variable}) needs bounds above zero")


@dataclass
class _Scaled:
    """Z = (X − centre) / reach lies in [−1, 1], and a row's squared length is at most `squared_length`."""

    columns: list[Column]
    centre: Array
    reach: Array
    squared_length: float

    @classmethod
    def of(cls, parameters: Parameters, variables: Mapping[str, Variable], roster: Sequence[str]) -> "_Scaled":
        columns = columns_of(parameters, levels_of(variables, roster))
        low, high = np.array([_limits(column, variables) for column in columns]).T
        # Columns that are zero outside their level stay so, since a row then has only one of them for each term.
        leveled = [tuple((f, level) for f, level in c.parts if level is not None and not f.knots) for c in columns]
        centred = np.array([bool(c.parts) and not own for c, own in zip(columns, leveled, strict=True)])
        centre = np.where(centred, (low + high) / 2, 0)
        reach = np.maximum(high - centre, centre - low)
        blocks = {(c.term, *(level for f, level in c.parts if f.knots)) for c in columns}
        return cls(columns, centre, np.where(reach > 0, reach, 1), len(blocks))

    @property
    def gram_length(self) -> float:
        """Of one row's upper triangle: (|z|⁴ + Σz⁴) / 2 bounds its square."""
        return math.sqrt((self.squared_length**2 + self.squared_length) / 2)


def _limits(column: Column, variables: Mapping[str, Variable]) -> tuple[float, float]:
    ranges = [_factor_limits(factor, level, variables) for factor, level in column.parts]
    corners = [math.prod(corner) for corner in itertools.product(*ranges)]
    return min(corners), max(corners)


def _factor_limits(factor: Factor, level: int | None, variables: Mapping[str, Variable]) -> tuple[float, float]:
    if level is not None and not factor.knots:
        return 0, 1
    middle, reach = middle_and_reach(variables[factor.variable])
    grid = middle + reach * np.linspace(-1, 1, 1001)
    values = design_matrix([Column("", "", ((factor, level),))], len(grid), lambda name: grid)
    return float(values.min()), float(values.max())


@site_step.sum("Noised sums of squares and products of the model's terms and the outcomes", once=True)
def noised_moments(cohort: Cohort) -> tuple[Array, Array, Array]:
    scaled = _Scaled.of(cohort.parameters, cohort.variables, cohort.roster)

    def clipped(name: str) -> Array:
        bounds = cohort.variables[name].bounds if name != "site" and not cohort.variables[name].levels else None
        return np.clip(cohort.values(name), *bounds) if bounds else cohort.values(name)

    z = np.clip((design_matrix(scaled.columns, len(cohort), clipped) - scaled.centre) / scaled.reach, -1, 1)
    y, weight = within_bounds(cohort, cohort.parameters.outcomes), visit_weights(cohort)
    weighted, outcomes = z.T * weight, y.shape[1]
    return (
        noised_total((weighted @ z)[np.triu_indices(z.shape[1])], scaled.gram_length, GRAM),
        noised_total(weighted @ y, math.sqrt(scaled.squared_length * outcomes), PRODUCTS),
        noised_total(np.append(weight @ y**2, weight.sum()), math.sqrt(outcomes + 1), SQUARES),
    )


SITE_STEPS = (noised_moments,)


async def private_regression(sites: Sites, parameters: Any) -> Result:
    scaled, layout = _Scaled.of(parameters, sites.variables, sites.names), sites.layouts[parameters.outcomes]
    triangle, products, squares = await sites.sum(noised_moments)
    size = len(scaled.columns)
    gram = from_triangle(triangle, size)
    gram_noise = noise_sd(sites, parameters, scaled.gram_length, GRAM)
    product_noise = noise_sd(sites, parameters, math.sqrt(scaled.squared_length * layout.size), PRODUCTS)
    square_noise = noise_sd(sites, parameters, math.sqrt(layout.size + 1), SQUARES)
    people = max(float(np.average([squares[-1], gram[0, 0]], weights=[square_noise**-2, gram_noise**-2])), 1)

    middle, reach = middle_and_reach(sites.variables[parameters.outcomes])
    penalty = np.diag(parameters.ridge / scaled.reach**2 * (np.arange(size) > 0))
    # Directions that the noise could have made up are damped, and the pull on them counts as error.
    values, vectors = np.linalg.eigh(gram + penalty)
    floor = 2 * gram_noise * math.sqrt(size)
    inverse = vectors / np.maximum(values, floor) @ vectors.T
    pull = vectors * (1 - np.clip(values / floor, None, 1)) @ vectors.T
    beta = inverse @ products
    df = max(people - size, 1)
    variance = _residual_variance(gram, products, squares[:-1], beta, df, (gram_noise, product_noise, square_noise))

    to_original = np.diag(1 / scaled.reach)
    to_original[0] -= scaled.centre / scaled.reach
    hypotheses = parameters.hypotheses(sites.variables, sites.names)
    target = hypotheses.weights[: len(hypotheses.names)] @ to_original
    carried, unknown = target @ inverse, np.sum(pull**2)
    sampling = np.einsum("ij,jk,ik->i", carried, (vectors * np.maximum(values, 0)) @ vectors.T, carried)
    lengths = np.sum(carried**2, axis=1)[:, None]
    from_gram = lengths * (np.sum(beta**2, axis=0) + unknown) + (carried @ beta) ** 2 - carried**2 @ beta**2
    from_noise = product_noise**2 * lengths + gram_noise**2 * from_gram + np.sum((target @ pull) ** 2, axis=1)[:, None]
    estimate = reach * target @ beta + middle * hypotheses.weights[: len(target), :1]
    se = reach * np.sqrt(np.outer(sampling, variance) + from_noise)

    estimates = Estimates(layout, np.ones(layout.size, bool), hypotheses.names, estimate, se, df, round(people), {})
    estimates.extra = {"noise_se": reach * np.sqrt(from_noise)}
    result = estimates.result(np.empty(0))
    result.warnings += [_SWAMPED] * bool(values[0] < floor)
    result.privacy = stated_privacy(parameters)
    result.methods = (
        f"We modelled {parameters.outcomes} ({layout.size:,} outcomes) on {parameters.formula} by least squares on "
        f"noised sums of squares and products, in about {people:,.0f} people at {len(sites.names)} sites. "
        f"{privacy_sentence(sites, parameters)} Standard errors add the variance of that noise to the sampling "
        "variance, and p values were adjusted for each term by the Benjamini-Hochberg method."
    )
    return result


def _residual_variance(
    gram: Array, products: Array, squares: Array, beta: Array, df: float, noise: tuple[float, float, float]
) -> Array:
    """Never below what the noise could hide, and never above what the bounds allow."""
    residual = squares - np.einsum("ij,ij->j", beta, 2 * products - gram @ beta)
    length = np.sum(beta**2, axis=0)
    blur = np.sqrt(2 * (noise[0] * length) ** 2 + 4 * noise[1] ** 2 * length + noise[2] ** 2)
    return np.asarray(np.minimum(np.maximum(residual, blur) / df, 1))
