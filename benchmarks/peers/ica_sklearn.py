"""Pooled spatial ICA by scikit-learn, from one start. Arguments: sbm or parallel, and the number of sources.

For parallel ICA, each modality is unmixed alone and the loadings are correlated; nothing couples them.
"""

import sys

import numpy as np
import pandas as pd
from pooled_files import Masked, table
from scipy import stats
from sklearn.decomposition import FastICA


def sources(data):
    fit = FastICA(int(sys.argv[2]), whiten_solver="eigh", random_state=0)
    return fit.fit_transform((data - data.mean(axis=0)).T).T, fit.mixing_


images = Masked("grey")
maps, loadings = sources(images.values)
if sys.argv[1] == "sbm":
    images.save(maps, "components.nii.gz")
else:
    images.save(maps, "x_components.nii.gz")
    markers = table("markers")
    profiles, others = sources(markers.to_numpy())
    pd.DataFrame(profiles.T, markers.columns).to_csv("y_components.csv")
    r, p = (values.ravel() for values in stats.pearsonr(loadings[:, :, None], others[:, None, :]))
    pd.DataFrame({"uncoupled": r, "p": p, "p_fdr": stats.false_discovery_control(p)}).to_csv("correlations.csv")
    loadings = np.hstack([loadings, others])
pd.DataFrame(loadings, images.ids).to_csv("loadings.csv")
