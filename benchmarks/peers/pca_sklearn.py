"""Pooled PCA by scikit-learn. Arguments: table or images, the solver, the number of components."""

import sys

import pandas as pd
from pooled_files import Masked, table
from sklearn.decomposition import PCA

fit = PCA(int(sys.argv[3]), svd_solver=sys.argv[2], copy=False, random_state=0)
if sys.argv[1] == "images":
    images = Masked("data")
    scores = pd.DataFrame(fit.fit_transform(images.values), images.ids)
    images.save(fit.components_, "loadings.nii.gz")
else:
    data = table("data")
    scores = pd.DataFrame(fit.fit_transform(data.to_numpy(copy=True)), data.index)
    pd.DataFrame(fit.components_.T, data.columns).to_csv("loadings.csv")
scores.to_csv("scores.csv")
print(fit.explained_variance_ratio_)
