"""What a site keeps from a regression: its own fit, and how well the pooled model fits its data."""

import numpy as np

from computations.arrays import Array, Mask
from computations.catalogue.statistics.estimates import Estimates
from computations.catalogue.statistics.least_squares import Fit, least_squares, residual_squares
from computations.catalogue.statistics.moments import Moments
from computations.catalogue.statistics.outcomes import CONSTANT, among, released_moments
from computations.cohort import Cohort
from computations.contract import site_step
from computations.design import PooledDesign
from computations.opening import columns_of, levels_of
from computations.results import Map, Result, Table


def local_design(cohort: Cohort) -> PooledDesign:
    columns = columns_of(cohort.parameters, levels_of(cohort.variables, cohort.roster))
    x = cohort.design()
    mean = x.mean(axis=0)
    return PooledDesign(columns, len(x), mean, (x - mean).T @ (x - mean))


def independent_columns(design: PooledDesign) -> Mask:
    """The columns that a site can estimate alone: `site` drops out, and so does sex at an all-male site."""
    gram = design.gram / design.rows
    keep = np.zeros(len(gram), bool)
    for j in range(len(gram)):
        if gram[j, j] > 1e-9 and keep.sum() < design.rows - 1:
            keep[j] = True
            gram = gram - np.outer(gram[j], gram[j]) / gram[j, j]
    return keep


def fit_alone(cohort: Cohort, local: Moments) -> tuple[Mask, Fit]:
    """The `independent_columns`, and their fit to this site's rows."""
    keep = independent_columns(local_design(cohort))
    moments = Moments(local.rows, local.mean, local.products[keep], local.squares)
    return keep, least_squares(local_design(cohort).select(keep), moments, cohort.parameters.ridge)


@site_step.each("The site's own fit, and how well the pooled model fits its data")
def own_fit(cohort: Cohort, chosen: Mask, columns: Mask, pooled_estimate: Array) -> None:
    local, whole = released_moments(cohort, chosen), local_design(cohort)
    keep, fit = fit_alone(cohort, local)
    names = whole.select(keep).names
    residual = residual_squares(whole, local, pooled_estimate)
    with np.errstate(invalid="ignore", divide="ignore"):
        quality = {
            "own_r_squared": fit.r_squared,
            "pooled_r_squared": np.where(local.varies, 1 - residual / local.squares, np.nan),
            "pooled_rmse": np.sqrt(residual / local.rows),
        }
    layout = cohort.layout(cohort.parameters.outcomes)
    notes = {"left out of the pooled fit": ~columns, CONSTANT: among(columns, ~local.varies)}
    estimates = Estimates(layout, columns, names, fit.estimate, fit.se, fit.df, local.rows, notes)
    result = Result("The step's model, fitted to this site's subjects alone. None of this has left the site.")
    if dropped := [name for name, kept in zip(whole.names, keep, strict=True) if not kept and "site[" not in name]:
        result.warnings.append(f"This site alone cannot estimate {', '.join(dropped)}.")
    if layout.names:
        spread = {name: estimates.spread(values) for name, values in quality.items()}
        result.tables = [estimates.table(), Table("fit", "Fit at this site", {"outcome": layout.names, **spread})]
    else:
        for row, term in enumerate(names):
            quality |= {f"{term}_estimate": fit.estimate[row], f"{term}_t": estimates.statistic[row]}
        result.maps = [Map(name, layout, np.nan_to_num(v).astype(np.float32), columns) for name, v in quality.items()]
    cohort.workspace.keep(result)
