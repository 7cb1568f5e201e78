"""Pooled MANCOVA by statsmodels, followed up with t tests of all outcomes at once in numpy."""

import numpy as np
import pandas as pd
from pooled_files import table
from scipy import stats
from statsmodels.multivariate.manova import MANOVA

y = table("data")
design = pd.get_dummies(table("participants"), drop_first=True, dtype=float).assign(intercept=1.0)
x, rows = design.to_numpy(), np.eye(design.shape[1])
terms = [(term, rows[design.columns.str.startswith(term)]) for term in ("age", "sex", "diagnosis")]
tests = MANOVA(y.to_numpy(), x).mv_test(terms).results
wilks = pd.DataFrame({term: test["stat"].loc["Wilks' lambda"] for term, test in tests.items()}).T
wilks.rename(columns={"F Value": "f"}).to_csv("multivariate.csv")

inverse, df = np.linalg.inv(x.T @ x), len(x) - x.shape[1]
estimate = inverse @ (x.T @ y.to_numpy())
t = estimate / np.sqrt(np.outer(np.diag(inverse), ((y.to_numpy() - x @ estimate) ** 2).sum(axis=0) / df))
p = stats.false_discovery_control(2 * stats.t.sf(np.abs(t), df), axis=1)
pd.DataFrame(np.vstack([estimate, t, p]).T, y.columns).to_csv("estimates.csv")
