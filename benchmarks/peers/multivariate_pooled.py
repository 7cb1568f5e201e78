"""Pooled ComBat, PCA and CCA over the sites' folders: `python multivariate_pooled.py FOLDER METHOD [SETTING]`."""

import sys
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

folder = Path(sys.argv[1])


def table(name):
    paths = sorted(folder.glob(f"*/{name}.csv"))
    return pd.concat(pd.read_csv(path, index_col=0).assign(site=path.parent.name) for path in paths).sort_index()


def features(name):
    return table(name).drop(columns="site").to_numpy()


def images(people):
    paths = [folder / site / f"{key}_data.nii.gz" for key, site in people.site.items()]
    return np.stack([nib.load(path).get_fdata().ravel() for path in paths])


def combat(kind):
    """Prints the seconds that the call to neuroCombat took."""
    from neuroCombat import neuroCombat

    people = table("participants")
    data = images(people) if kind == "images" else features("data")
    start = time.perf_counter()
    clean = neuroCombat(data.T, people, "site", categorical_cols=["sex"], continuous_cols=["age"])["data"].T
    print(time.perf_counter() - start)
    if kind == "images":
        first = nib.load(next(folder.glob("*/*_data.nii.gz")))
        for key, row in zip(people.index, clean, strict=True):
            nib.Nifti1Image(row.reshape(first.shape).astype("f4"), first.affine).to_filename(folder / f"{key}.nii.gz")
    else:
        pd.DataFrame(clean, people.index).to_csv(folder / "clean.csv")


def pca(solver):
    from sklearn.decomposition import PCA

    fit = PCA(10, svd_solver=solver, random_state=0)
    fit.fit_transform(images(table("participants")))
    np.save(folder / "loadings.npy", fit.components_)


def cca():
    from statsmodels.multivariate.cancorr import CanCorr

    fit = CanCorr(features("tests"), features("brain"))
    fit.corr_test()
    np.save(folder / "correlations.npy", fit.cancorr)


{"combat": combat, "pca": pca, "cca": cca}[sys.argv[2]](*sys.argv[3:])
