"""Linear regression of many outcomes on one design."""

import numpy as np
from pydantic import Field

from computations.catalogue.statistics import outcomes
from computations.catalogue.statistics.estimates import Estimates
from computations.catalogue.statistics.least_squares import least_squares
from computations.catalogue.statistics.own_fit import own_fit
from computations.contract import computation
from computations.parameters import FormulaText
from computations.results import Result, Table
from computations.sites import Sites


class Regression(outcomes.Outcomes):
    formula: FormulaText = Field(description="The terms of the model, such as age + sex + site.")
    ridge: float = Field(0, ge=0, description="A penalty on the squared coefficients, the intercept apart.")

    @property
    def is_penalised(self) -> bool:
        return self.ridge > 0


@computation("regression", title="Linear regression", site_steps=[*outcomes.SITE_STEPS, own_fit], max_rounds=4)
async def regression(sites: Sites, parameters: Regression) -> Result:
    """Fits one linear model to each table column or voxel."""
    pooled = await outcomes.pool_outcomes(sites, parameters)
    fit = least_squares(sites.design, pooled.moments, parameters.ridge)
    await sites.each(own_fit, pooled.chosen, pooled.columns, fit.estimate)

    constant = np.zeros_like(pooled.columns)
    constant[pooled.columns] = ~pooled.moments.varies
    notes = pooled.notes | {"not estimable: the same for everyone": constant}
    estimates = Estimates(
        pooled.layout, pooled.columns, sites.design.names, fit.estimate, fit.se, fit.df, sites.rows, notes
    )
    result = estimates.result(pooled.background)
    if pooled.layout.names:
        quality = {"r_squared": estimates.spread(fit.r_squared), "residual_sd": estimates.spread(np.sqrt(fit.variance))}
        result.tables.append(Table("fit", "Fit", {"outcome": pooled.layout.names, **quality}))
    else:
        result.maps.append(estimates.map("r_squared", fit.r_squared))
    if sites.rows > sites.people:
        result.warnings.append(
            "Some people have several visits, which this model treats as independent. "
            "The computation mixed-effects accounts for them."
        )
    method = f"ridge regression (penalty {parameters.ridge:g})" if parameters.ridge else "ordinary least squares"
    result.methods = (
        f"We modelled {parameters.outcomes} ({int(estimates.estimable.sum()):,} "
        f"{'outcomes' if pooled.layout.names else 'voxels'}) on {parameters.formula} by {method}, in "
        f"{sites.people:,} people with complete data at {len(sites.names)} sites. Sites released only masked sums of "
        "squares and products, whose totals give the estimates of a pooled analysis. Two-sided t tests had "
        f"{fit.df:.6g} degrees of freedom, and p values were adjusted for each term by the Benjamini-Hochberg method."
    )
    return result
