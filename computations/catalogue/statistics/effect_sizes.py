"""Cohen's d from t, as ENIGMA reports it (Nakagawa and Cuthill 2007, equations 10 and 17)."""

from collections.abc import Sequence

import numpy as np

from computations.arrays import Array, Integers
from computations.design import Column


def cohens_d(
    columns: Sequence[Column], t: Array, df: Array | float, rows: Integers | int, design_mean: Array
) -> dict[str, Array]:
    """For each level of a category against its reference, and NaN in the other rows of `t`.

    A category that also enters an interaction has no single difference, and so no d. `design_mean`
    is columns × outcomes, or has one column for all outcomes.
    """
    d, se = np.full((2, *t.shape), np.nan)
    interacting = {factor for column in columns if len(column.parts) > 1 for factor, _ in column.parts}
    for row, column in enumerate(columns):
        if len(column.parts) != 1 or not column.is_indicator or column.parts[0][0] in interacting:
            continue
        levels = [other for other, sibling in enumerate(columns) if sibling.term == column.term]
        if column.term == "site" or columns[levels[0]].parts[0][1] == 0:
            continue
        own, reference = rows * design_mean[row], rows * (1 - design_mean[levels].sum(axis=0))
        with np.errstate(invalid="ignore", divide="ignore"):
            d[row] = t[row] * (own + reference) / np.sqrt(own * reference * df)
            se[row] = np.sqrt(1 / own + 1 / reference + d[row] ** 2 / (2 * (own + reference - 2)))
    return {"cohens_d": d, "cohens_d_se": se}
