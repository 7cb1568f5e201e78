"""ComBat, PCA and CCA on generated data: federated and masked here, pooled in the peers."""

import sys

import nibabel as nib
import numpy as np
import pandas as pd

from benchmarks.harness import COMMISSURE, Timing, compare, peer_python, time_process
from tests.examples import cca, combat, pca

READ = """
import glob, sys, time
import nibabel as nib, numpy as np, pandas as pd
folder = sys.argv[1]
def table(name):
    paths = sorted(glob.glob(f"{folder}/*/{name}.csv"))
    return pd.concat(pd.read_csv(path, index_col=0).assign(site=path.split("/")[-2]) for path in paths).sort_index()
def images(people):
    paths = [f"{folder}/{site}/{key}_data.nii.gz" for key, site in people.site.items()]
    return np.stack([nib.load(path).get_fdata().ravel() for path in paths])
"""
NEUROCOMBAT = """
from neuroCombat import neuroCombat
people, wide = table("participants"), sys.argv[2] == "images"
data = images(people) if wide else table("data").drop(columns="site").to_numpy()
start = time.perf_counter()
clean = neuroCombat(data.T, people, "site", categorical_cols=["sex"], continuous_cols=["age"])["data"].T
print(time.perf_counter() - start)
if wide:
    first = nib.load(glob.glob(f"{folder}/*/*_data.nii.gz")[0])
    for key, row in zip(people.index, clean):
        nib.Nifti1Image(row.reshape(first.shape).astype("f4"), first.affine).to_filename(f"{folder}/{key}.nii.gz")
else:
    pd.DataFrame(clean, people.index).to_csv(f"{folder}/clean.csv")
"""
SKLEARN_PCA = """
from sklearn.decomposition import PCA
fit = PCA(10, svd_solver=sys.argv[2], random_state=0)
fit.fit_transform(images(table("participants")))
np.save(f"{folder}/loadings.npy", fit.components_)
"""
STATSMODELS_CCA = """
from statsmodels.multivariate.cancorr import CanCorr
fit = CanCorr(*(table(name).drop(columns="site").to_numpy() for name in ("tests", "brain")))
fit.corr_test()
np.save(f"{folder}/correlations.npy", fit.cancorr)
"""


def ours(case, folder, sites=None):
    return time_process([*COMMISSURE, "simulate", case.write(folder / "data", sites), "--out", folder / "out"])


def harmonise(folder, people, shape):
    case, kind = combat.example(people, shape), "images" if len(shape) == 3 else "table"
    case.values["data"] = case.values["data"].astype(np.float32) if kind == "images" else case.values["data"].round(4)
    python = peer_python("neuroCombat==0.2.12", "nibabel", "pandas")
    timing = ours(case, folder, np.arange(people) % 3)
    theirs = time_process([python, "-c", READ + NEUROCOMBAT, folder / "data", kind])
    if kind == "images":
        kept = sorted(folder.glob("out/sites/*/harmonise/harmonised/*"))[::25]
        pairs = [(path, folder / "data" / path.name.replace("_harmonised", "")) for path in kept]
        error = max(np.abs(nib.load(a).get_fdata() - nib.load(b).get_fdata()).max() for a, b in pairs)
    else:
        kept = pd.concat(pd.read_csv(p, index_col=0) for p in folder.glob("out/sites/*/harmonise/harmonised.csv"))
        error = np.abs(kept.sort_index().to_numpy() - pd.read_csv(folder / "data/clean.csv", index_col=0)).max(
            axis=None
        )
    work = f"ComBat, {people:,} × {np.prod(shape):,}, {kind}"
    compare(work, timing, "neuroCombat, files to files", theirs, f"largest difference {error:.1g}")
    if kind == "images":
        compare(work, timing, "neuroCombat, its call alone", Timing(float(theirs.output.split()[-1])))


def decompose(folder, people, shape, planted):
    """Components beyond those planted lie in the noise, where iteration is slowest."""
    case = pca.example(people, shape, planted, components=10)
    case.values["data"] = case.values["data"].astype(np.float32)
    timing = ours(case, folder)
    loadings = nib.load(folder / "out/patterns/maps/loadings.nii.gz").get_fdata().reshape(-1, 10).T
    for solver in ("arpack", "randomized"):
        theirs = time_process([sys.executable, "-c", READ + SKLEARN_PCA, folder / "data", solver])
        error = np.abs(np.load(folder / "data/loadings.npy") - loadings).max()
        work = f"PCA, {people:,} × {np.prod(shape):,}, 10 components, {planted} planted"
        compare(work, timing, f"scikit-learn, {solver}", theirs, f"loadings differ by {error:.1g}")


def correlate(folder, people, columns):
    timing = ours(cca.example(people, columns, columns, components=5), folder)
    theirs = time_process([sys.executable, "-c", READ + STATSMODELS_CCA, folder / "data"])
    found = pd.read_csv(folder / "out/coupling/correlations.csv").correlation
    error = np.abs(np.load(folder / "data/correlations.npy")[:5] - found).max()
    compare(f"CCA, {people:,} × ({columns} + {columns})", timing, "statsmodels", theirs, f"differ by {error:.1g}")


def main(folder):
    harmonise(folder / "images", 1000, (50, 50, 40))
    harmonise(folder / "table", 2000, (2000,))
    decompose(folder / "patterns", 600, (50, 50, 40), planted=50)
    decompose(folder / "noise", 600, (50, 50, 40), planted=3)
    correlate(folder / "cca", 10_000, 200)
