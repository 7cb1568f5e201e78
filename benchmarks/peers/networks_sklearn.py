"""Pooled k-means or SBM by scikit-learn. Arguments: the method, the study's folder, a number of parts, output file."""

import sys
from pathlib import Path

import numpy as np

method, folder, count, output = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
if method == "kmeans":
    import pandas as pd
    from sklearn.cluster import KMeans

    x = pd.concat(pd.read_csv(path, index_col=0) for path in folder.glob("*/x.csv"))
    np.save(output, KMeans(count, n_init=10, random_state=0).fit(x).inertia_)
else:
    import nibabel as nib
    from sklearn.decomposition import FastICA

    mask = nib.load(folder / "mask.nii.gz").get_fdata() > 0
    x = np.array([nib.load(path).get_fdata()[mask] for path in folder.glob("*/*_grey.nii.gz")])
    np.save(output, FastICA(count, whiten_solver="eigh", random_state=0).fit_transform((x - x.mean(axis=0)).T).T)
