"""Wald tests of the contrasts that have several rows."""

import numpy as np
from scipy.special import chdtrc, fdtrc

from computations.arrays import Array
from computations.catalogue.statistics.adjustment import false_discovery, holm
from computations.catalogue.statistics.contrasts import Hypotheses
from computations.catalogue.statistics.estimates import Estimates
from computations.catalogue.statistics.spline_curves import spline_curve
from computations.figures import Figure
from computations.results import Result, Table

PLOTTED_CURVES = 4


def wald(estimate: Array, covariance: Array) -> Array:
    """F for each outcome, from rows × outcomes and outcomes × rows × rows. NaN where the covariance is singular."""
    with np.errstate(invalid="ignore", divide="ignore"):
        se = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
        correlation, t = covariance / se[:, :, None] / se[:, None, :], estimate.T / se
    values, vectors = np.linalg.eigh(np.nan_to_num(correlation, posinf=0, neginf=0))
    values[values < 1e-13] = np.nan
    return np.asarray((np.einsum("mij,mi->mj", vectors, t) ** 2 / values).mean(axis=1))


def add_f_tests(
    result: Result, estimates: Estimates, hypotheses: Hypotheses, estimate: Array, covariance: Array, df: Array | float
) -> None:
    """`estimate` and `covariance` are of all the hypotheses' rows and pairs. An infinite `df` gives χ² tests."""
    if not (names := list(hypotheses.joint)):
        return
    f = np.array([wald(estimate[hypotheses.rows_of(name)], hypotheses.block(name, covariance)) for name in names])
    df1 = np.where(np.isnan(f), np.nan, [[len(rows)] for rows in hypotheses.joint.values()])
    df2 = np.where(np.isnan(f) | np.isinf(df), np.nan, df)
    p = np.where(np.isinf(df), chdtrc(df1, df1 * f), fdtrc(df1, df2, f))
    p_fdr = np.array([false_discovery(row) for row in p])
    if estimates.layout.names:
        numbers = {"f": f, "df1": df1, "df2": df2, "p": p, "p_fdr": p_fdr, "p_holm": np.array([holm(row) for row in p])}
        result.tables.append(Table("f_tests", "F tests", estimates.long({"contrast": names}, numbers)))
        for name, own_p, own_df in zip(names, p, np.broadcast_to(df, p.shape), strict=True):
            result.figures += _curves(estimates, hypotheses, name, estimate, covariance, own_df, own_p)
        return
    result.maps += estimates.maps_of(names, {"f": f, "p": p, "p_fdr": p_fdr})
    summary = {"contrast": names, "significant": (p_fdr < 0.05).sum(axis=1), "peak_f": np.fmax.reduce(f, axis=1)}
    result.tables.append(Table("f_tests", "F tests", summary, f"The {estimates.unit} with p (FDR) below 0.05."))


def _curves(
    estimates: Estimates, hypotheses: Hypotheses, name: str, estimate: Array, covariance: Array, df: Array, p: Array
) -> list[Figure]:
    """For the test of a spline, its curves in the outcomes where it is strongest."""
    columns = [c for c in hypotheses.columns if c.term == name and len(c.parts) == 1 and c.parts[0][0].knots]
    shown = [outcome for outcome in np.sort(np.argsort(p)[:PLOTTED_CURVES]) if columns and np.isfinite(p[outcome])]
    outcomes, own = np.array(estimates.layout.names)[estimates.columns], estimate[hypotheses.rows_of(name)]
    return [
        spline_curve(columns, outcomes[j], own[:, j], hypotheses.block(name, covariance[:, j]), df[j], p[j])
        for j in shown
    ]
