"""Pooled CCA by statsmodels, with its tests, weights and scores. Argument: the number of pairs to keep."""

import sys

import numpy as np
import pandas as pd
from pooled_files import table
from statsmodels.multivariate.cancorr import CanCorr

count, x, y = int(sys.argv[1]), table("x"), table("y")
fit = CanCorr(y.to_numpy(), x.to_numpy())
fit.corr_test().stats.rename(columns={"Canonical Correlation": "correlation"}).to_csv("correlations.csv")
weights = fit.x_cancoef[:, :count], fit.y_cancoef[:, :count]
pd.DataFrame(np.vstack(weights), [*x.columns, *y.columns]).to_csv("weights.csv")
pd.concat([(x - x.mean()) @ weights[0], (y - y.mean()) @ weights[1]], axis=1).to_csv("scores.csv")
