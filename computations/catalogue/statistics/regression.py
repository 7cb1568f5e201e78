"""Linear regression of many outcomes on one design."""

from typing import Any

import numpy as np

from computations.arrays import Array
from computations.catalogue.privacy import regression as private
from computations.catalogue.statistics import deletion, outcomes, per_site, residuals
from computations.catalogue.statistics.clusters import CLUSTER_P, add_clusters
from computations.catalogue.statistics.effect_sizes import cohens_d
from computations.catalogue.statistics.estimates import Estimates
from computations.catalogue.statistics.f_tests import add_f_tests
from computations.catalogue.statistics.least_squares import Fit, least_squares
from computations.catalogue.statistics.linear_model import predict, save_linear_model
from computations.catalogue.statistics.own_fit import own_fit
from computations.catalogue.statistics.regression_parameters import Regression
from computations.catalogue.statistics.smoothness import pool_smoothness, residual_roughness
from computations.contract import SiteStep, computation
from computations.errors import BadInput
from computations.results import Result, Table
from computations.sites import Sites

__all__ = ["Regression", "predict", "regression"]


def _site_steps(parameters: Regression) -> list[SiteStep[..., Any]]:
    if parameters.is_private:
        return list(private.SITE_STEPS)
    if parameters.per_outcome:
        return list(deletion.SITE_STEPS)
    return [
        *outcomes.SITE_STEPS,
        own_fit,
        *[residuals.weighted_residuals] * bool(parameters.robust),
        *[residual_roughness] * parameters.random_field,
        *per_site.SITE_STEPS * bool(parameters.per_site),
    ]


def _rounds(parameters: Regression) -> int:
    return deletion.ROUNDS if parameters.per_outcome else len(_site_steps(parameters))


@computation("regression", title="Linear regression", site_steps=_site_steps, max_rounds=_rounds)
async def regression(sites: Sites, parameters: Regression) -> Result:
    """Fits one linear model to each table column or voxel."""
    if parameters.is_private:
        return await private.private_regression(sites, parameters)
    design, layout = sites.design, sites.layouts[parameters.outcomes]
    hypotheses = parameters.hypotheses(sites.variables, sites.names)
    if parameters.random_field and layout.grid and layout.grid.surfaces:
        raise BadInput("random_field applies to volumes; for surfaces, add p_holm to extra_maps")
    fit: Fit | deletion.SeparateFits
    background: Array = np.empty(0)
    if parameters.per_outcome:
        fit = await deletion.fit_separately(sites)
        columns, notes = fit.columns, fit.notes
        rows, design_mean = fit.rows, fit.design_mean
    else:
        pooled = await outcomes.pool_outcomes(sites, parameters)
        fit = shared = least_squares(design, pooled.moments, parameters.ridge)
        await sites.each(own_fit, pooled.chosen, pooled.columns, fit.estimate)
        columns, background = pooled.columns, pooled.background
        notes = pooled.notes | {outcomes.EXPLAINED: pooled.widened(fit.variance == 0)}
        rows, design_mean = np.broadcast_to(sites.rows, layout.size), design.mean[:, None]

    variance = np.where(fit.variance > 0, fit.variance, np.nan)
    estimate = hypotheses.weights @ fit.estimate
    estimate[:, np.isnan(variance)] = np.nan
    classical = covariance = hypotheses.covariance(fit.unscaled) * variance
    if parameters.robust:
        covariance = await residuals.robust_covariance(sites, pooled, shared, hypotheses, parameters.robust)
    t_tests = slice(len(hypotheses.names))
    se = np.sqrt(covariance[t_tests])
    estimates = Estimates(layout, columns, hypotheses.names, estimate[t_tests], se, fit.df, rows, notes)
    if (layout.names or parameters.extra_maps) and not parameters.ridge:
        t = estimate[t_tests] / np.sqrt(classical[t_tests])
        estimates.extra = cohens_d(design.columns, t, fit.df, rows[columns], design_mean)

    result = estimates.result(background, parameters.extra_maps)
    result.methods = _methods(sites, parameters, estimates)
    add_f_tests(result, estimates, hypotheses, estimate, covariance, fit.df)
    if parameters.random_field and layout.grid and estimates.estimable.any():
        smoothness = await pool_smoothness(sites, pooled, shared, layout.grid)
        add_clusters(result, estimates, layout.grid, smoothness, parameters.cluster_p or CLUSTER_P, background)
    if parameters.per_site:
        chosen = per_site.chosen_rows(parameters.per_site, hypotheses)
        await per_site.add_per_site(sites, result, estimates, pooled.chosen, chosen)
    if layout.names:
        quality = {"r_squared": estimates.spread(fit.r_squared), "residual_sd": estimates.spread(np.sqrt(fit.variance))}
        result.tables.append(Table("fit", "Fit", {"outcome": layout.names, **quality, "note": estimates.note}))
    else:
        result.maps.append(estimates.map("r_squared", fit.r_squared))
    if sites.rows > sites.people:
        result.warnings.append(outcomes.REPEATED_VISITS)
    if layout.names or parameters.save_model:
        kept = estimates.estimable
        arrays = {"columns": outcomes.among(columns, kept), "residual_sd": np.sqrt(variance[kept])}
        model = save_linear_model(
            sites, "regression", parameters.formula, parameters.outcomes, fit.estimate[:, kept], **arrays
        )
        model.attach_to(result)
    return result


def _methods(sites: Sites, parameters: Regression, estimates: Estimates) -> str:
    method = f"ridge regression (penalty {parameters.ridge:g})" if parameters.ridge else "ordinary least squares"
    who = "people" if parameters.per_outcome else "people with complete data"
    freedom = (
        "Each outcome was fitted on those who had it, and tested by two-sided t tests"
        if parameters.per_outcome
        else f"Two-sided t tests had {estimates.df:.6g} degrees of freedom"
    )
    robust = f" and heteroscedasticity-consistent ({parameters.robust}) standard errors" * bool(parameters.robust)
    effect = bool(estimates.extra) and np.isfinite(estimates.extra["cohens_d"]).any()
    return (
        f"We modelled {parameters.outcomes} ({int(estimates.estimable.sum()):,} {estimates.unit}) on "
        f"{parameters.formula} by {method}, in {sites.people:,} {who} at {len(sites.names)} sites. Sites released "
        f"masked sums of squares and products, whose totals give the estimates of a pooled analysis. "
        f"{freedom}{robust}, and p values were adjusted for each term by the Benjamini-Hochberg method."
    ) + " Cohen's d was computed from t and the sizes of the two groups (Nakagawa and Cuthill 2007)." * bool(effect)
