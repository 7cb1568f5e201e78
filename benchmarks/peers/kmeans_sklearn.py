"""Pooled k-means by scikit-learn, with ten restarts. Argument: the number of clusters. Prints the inertia."""

import sys
from pathlib import Path

import pandas as pd
from sklearn.cluster import KMeans

x = pd.concat(pd.read_csv(path, index_col=0) for path in Path().glob("?/x.csv"))
fit = KMeans(int(sys.argv[1]), n_init=10, random_state=0).fit(x)
pd.Series(fit.labels_, x.index).to_csv("clusters.csv")
print(fit.inertia_)
