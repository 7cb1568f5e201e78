"""Canonical correlation analysis of two wide variables, with optional ridge, reduction and covariates."""

from collections.abc import Mapping
from typing import Annotated

import numpy as np
from pydantic import Field

from computations.arrays import Array
from computations.catalogue.multivariate import components, rare_pairs
from computations.catalogue.multivariate.canonical import Whitening, canonical_pairs, rotation_test, wilks_tests
from computations.catalogue.multivariate.columns import PooledColumns, pool_columns, standardised
from computations.catalogue.multivariate.eigenvectors import signs
from computations.catalogue.multivariate.loadings import add_loadings, component_names, component_ticks, scores_table
from computations.cohort import Cohort
from computations.contract import computation, site_step
from computations.errors import BadInput
from computations.figures import Plot, Trace
from computations.opening import from_triangle
from computations.parameters import Attachment, Output, Parameters, Terms, Uses
from computations.results import Result, Table
from computations.sites import Sites
from computations.values import bounded
from computations.variables import Variable


class Cca(Parameters):
    x: Annotated[str, Uses("features", "image")] = Field(description="The first set of measures.")
    y: Annotated[str, Uses("features", "image")] = Field(description="The second set of measures.")
    components: int = Field(ge=1, le=500, description="How many pairs of variates to find.")
    ridge: float = Field(
        0, ge=0, le=1, description="Shrinks each side's correlations: 0 is classical CCA, 1 is partial least squares."
    )
    reduce: int | None = Field(
        None, ge=1, le=500, description="A side with more columns is replaced by this many principal components."
    )
    formula: Annotated[str | None, Terms()] = Field(
        None, description="Covariates to remove from both sides first, such as age + sex + site."
    )
    rotations: int = Field(999, ge=99, le=99_999, description="Random rotations for the test of a ridge fit.")
    x_mask: Attachment = Field(None, description="An image that is non-zero at the voxels of x to analyse.")
    y_mask: Attachment = Field(None, description="An image that is non-zero at the voxels of y to analyse.")
    output: Output = None

    def outputs(self, variables: Mapping[str, Variable]) -> dict[str, Variable]:
        return {f"{self.output}.{side}": Variable(type="features") for side in "xy"} if self.output else {}

    def check(self, variables: Mapping[str, Variable]) -> None:
        super().check(variables)
        if self.x == self.y:
            raise BadInput("x and y must be different variables")
        if self.design_formula and not self.design_formula.intercept:
            raise BadInput("formula: correlations are taken about the mean, so the intercept must stay")


def _covariates(cohort: Cohort, centre: Array, scale: Array) -> Array:
    return np.asarray((cohort.design()[:, 1:] - centre) / scale)


@site_step.sum("Sums of products of every two columns, or principal components, and covariates", once=True)
def joint_products(cohort: Cohort, bases: list[Array | None], centre: Array, scale: Array, rows: int) -> Array:
    names = cohort.parameters.x, cohort.parameters.y
    rare_pairs.require_judged(cohort, [name for name, basis in zip(names, bases, strict=True) if basis is None])
    sides = [standardised(cohort, name) for name in names]
    sides = [z if basis is None else z @ basis.T for z, basis in zip(sides, bases, strict=True)]
    return components.upper_products(np.hstack([*sides, _covariates(cohort, centre, scale)]), rows)


@site_step.sum("Sums of products of each column with the variates. Each subject's scores stay at the site", once=True)
def variate_products(
    cohort: Cohort, sides: list[dict[str, Array]], centre: Array, scale: Array, rows: int
) -> list[Array]:
    parameters, products, scores = cohort.parameters, [], []
    for name, side in zip((parameters.x, parameters.y), sides, strict=True):
        z = standardised(cohort, name)
        scores.append(z @ side["weights"].T - _covariates(cohort, centre, scale) @ side["slopes"].T)
        components.require_anonymous(cohort, scores[-1] @ side["whitening"].T / np.sqrt(rows - 1))
        products.append(bounded(scores[-1].T @ z, 2 * rows))
    names = {letter: component_names(letter, scores[0].shape[1]) for letter in "xy"}
    if parameters.output:
        for letter, values in zip("xy", scores, strict=True):
            cohort.workspace.add_values(f"{parameters.output}.{letter}", cohort.subjects, values, names[letter])
    plot = Plot("First pair of variates", [Trace("", scores[0][:, 0], scores[1][:, 0], "points")], "x1", "y1")
    table = scores_table(cohort.subjects, [*names["x"], *names["y"]], np.hstack(scores))
    text = "This site's subjects on the pooled canonical variates. None of this has left the site."
    cohort.workspace.keep(Result(text, [table], figures=[plot]))
    return products


async def _bases(
    sites: Sites, pooled: list[PooledColumns], reduce: int | None
) -> list[tuple[PooledColumns, Array | None, Array]]:
    """For each side: its columns, weights that give principal components of variance 1 or None, and their SDs."""
    whole = [side for side in pooled if len(side.sd) <= (reduce or np.inf)]
    for side in whole:
        if len(side.sd) > components.NARROW:
            raise BadInput(
                f"{side.name} has {len(side.sd):,} {side.unit}, and a side may have {components.NARROW:,}. "
                "Set reduce to a number of principal components"
            )
    judged = {side.name: side for side in await rare_pairs.withhold_rare_pairs(sites, *whole)} if whole else {}
    bases: list[tuple[PooledColumns, Array | None, Array]] = []
    for side in pooled:
        if side.name in judged:
            bases.append((judged[side.name], None, np.ones(len(judged[side.name].sd))))
        else:
            (side,) = await rare_pairs.withhold_rare_pairs(sites, side)
            found = await components.principal_components(sites, side, min(reduce or 0, len(side.sd)), standardise=True)
            bases.append((side, found.loadings / np.sqrt(found.variance)[:, None], np.sqrt(found.variance)))
    return bases


@computation(
    "cca",
    title="Canonical correlation analysis",
    site_steps=[*components.SITE_STEPS, joint_products, variate_products],
    max_rounds=2 * components.MAX_ROUNDS + 3,
    large_model=lambda parameters: parameters.ridge > 0,
)
async def cca(sites: Sites, parameters: Cca) -> Result:
    """Finds the combinations of two sets of measures that are most correlated. Scores stay at the sites."""
    pooled = [
        await pool_columns(sites, parameters.x, parameters.x_mask),
        await pool_columns(sites, parameters.y, parameters.y_mask),
    ]
    (pooled[0], x_basis, x_sd), (pooled[1], y_basis, y_sd) = await _bases(sites, pooled, parameters.reduce)
    centre, scale = (sites.design.centre[1:], sites.design.scale[1:]) if parameters.formula else (np.empty(0),) * 2
    sd = np.concatenate([x_sd, y_sd, np.ones(len(centre))])
    await sites.each(components.check_count, len(sd))
    upper = await sites.sum(joint_products, [x_basis, y_basis], centre, scale, sites.rows)
    covariance = from_triangle(upper, len(sd)) * np.outer(sd, sd) / (sites.rows - 1)

    x, y, z = slice(len(x_sd)), slice(len(x_sd), len(x_sd) + len(y_sd)), slice(len(x_sd) + len(y_sd), None)
    slopes = np.linalg.solve(covariance[z, z], covariance[z])
    partial = covariance - covariance[:, z] @ slopes
    x_white, y_white = Whitening.of(partial[x, x], parameters.ridge), Whitening.of(partial[y, y], parameters.ridge)
    count, df = parameters.components, sites.rows - 1 - len(centre)
    if count > (most := min(x_white.rank, y_white.rank)):
        raise BadInput(f"components: the smaller side has {most} independent columns, so ask for at most {most}")
    pairs = canonical_pairs(x_white, y_white, partial[x, y])
    if parameters.ridge:
        p = rotation_test(pairs.strength, x_white, y_white, df, parameters.rotations, sites.rng("rotations"))
        tests = {"penalised": pairs.strength, "p": p}
    elif x_white.rank + y_white.rank >= df:
        raise BadInput("there are as many columns as people, so any two sides correlate fully. Set reduce or ridge")
    else:
        tests = wilks_tests(pairs.correlation, x_white.rank, y_white.rank, df)

    def variates(part: slice, basis: Array | None, weights: Array) -> dict[str, Array]:
        return {
            "weights": weights if basis is None else (weights * sd[part]) @ basis,
            "slopes": weights @ slopes[:, part].T,
            "whitening": np.linalg.inv(np.linalg.cholesky(weights @ partial[part, part] @ weights.T)),
        }

    sign = signs(pairs.x_weights[:count] @ partial[x, x])  # The largest loading of x is positive.
    sides = [variates(x, x_basis, sign * pairs.x_weights[:count]), variates(y, y_basis, sign * pairs.y_weights[:count])]
    products = await sites.sum(variate_products, sides, centre, scale, sites.rows)

    correlations = {"correlation": pairs.correlation} | tests
    result = _result(pooled, {name: values[:count] for name, values in correlations.items()})
    for letter, columns, side, product in zip("xy", pooled, sides, products, strict=True):
        names, title = component_names(letter, count), f"Correlations of {columns.name} with its variates"
        add_loadings(result, columns, f"{letter}_loadings", title, names, product / (sites.rows - 1))
        title = f"Weights of standardised {columns.name}"
        add_loadings(result, columns, f"{letter}_weights", title, names, side["weights"], plot=False)
    result.methods = _methods(sites, parameters, pooled)
    return result


def _result(pooled: list[PooledColumns], correlations: dict[str, Array]) -> Result:
    numbers = np.arange(1, len(correlations["p"]) + 1)
    caption = (
        "p tests whether this pair and all later ones are uncorrelated."
        if "wilks" in correlations
        else "p is the share of random rotations whose strongest pair reached this penalised correlation."
    )
    table = Table("correlations", "Canonical correlations", {"component": numbers, **correlations}, caption)
    bars = [Trace("", numbers, correlations["correlation"], "bars")]
    note = "Correlations in the sample are above those that new data would give."
    plot = Plot("Canonical correlations", bars, "Pair", "Correlation", component_ticks(len(numbers)), caption=note)
    return Result(tables=[table], figures=[plot], warnings=[*pooled[0].warnings(), *pooled[1].warnings()])


def _methods(sites: Sites, parameters: Cca, pooled: list[PooledColumns]) -> str:
    x, y = (
        f"{side.name} ({len(side.sd):,} {side.unit}"
        + (
            f", reduced to {parameters.reduce} principal components)"
            if len(side.sd) > (parameters.reduce or np.inf)
            else ")"
        )
        for side in pooled
    )
    removal = f" and {parameters.formula} was regressed out of both sides" if parameters.formula else ""
    test = (
        f"Each side's correlation matrix was shrunk towards the identity by {parameters.ridge:g}, and each pair was "
        f"tested against the strongest pair of {parameters.rotations:,} random rotations (Langsrud, 2005)."
        if parameters.ridge
        else "Pairs were tested in sequence by Wilks' lambda with Rao's F approximation."
    )
    return (
        f"We related {x} to {y} by canonical correlation analysis in {sites.people:,} people at {len(sites.names)} "
        f"sites. Columns were standardised with pooled statistics{removal}. Sites released only masked sums of "
        f"products, whose totals give the result of a pooled analysis, and kept their subjects' scores. {test}"
    )
