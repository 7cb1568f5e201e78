"""The fitted curve of a spline, which says more than its coefficients do."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from computations.arrays import Array
from computations.design import Column, design_matrix
from computations.figures import Plot, Trace


def spline_curve(
    columns: Sequence[Column], outcome: str, estimate: Array, covariance: Array, df: float, p: float
) -> Plot:
    """Between the outer knots, against its value at the middle one. `columns` are those of the spline."""
    factor = columns[0].parts[0][0]
    middle = factor.knots[(len(factor.knots) - 1) // 2]
    x = np.union1d(np.linspace(factor.knots[0], factor.knots[-1], 80), middle)
    basis = design_matrix(columns, len(x), lambda _: x)
    basis -= basis[x == middle]
    y, reach = basis @ estimate, stdtrit(df, 0.975) * np.sqrt(np.einsum("ij,jk,ik->i", basis, covariance, basis))
    return Plot(
        f"{outcome} by {factor.variable}",
        [Trace("", x, y, low=y - reach, high=y + reach)],
        factor.variable,
        f"Difference from {factor.variable} = {middle:g}",
        caption=f"With a 95% band, the other terms held fixed. Test of the whole curve: p = {p:.2g}.",
    )
