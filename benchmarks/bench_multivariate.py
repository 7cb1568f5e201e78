"""ComBat, PCA and CCA on generated data: federated and masked here, pooled in the peers."""

import sys

import nibabel as nib
import numpy as np
import pandas as pd

from benchmarks.harness import COMMISSURE, PEERS, Timing, compare, peer_python, time_process
from tests.examples import cca, combat, pca

POOLED = PEERS / "multivariate_pooled.py"


def ours(case, folder, sites=None):
    return time_process([*COMMISSURE, "simulate", case.write(folder / "data", sites), "--out", folder / "out"])


def harmonise(folder, people, shape):
    case, kind = combat.example(people, shape), "images" if len(shape) == 3 else "table"
    case.values["data"] = case.values["data"].astype(np.float32) if kind == "images" else case.values["data"].round(4)
    python = peer_python("neuroCombat==0.2.12", "nibabel", "pandas")
    timing = ours(case, folder, np.arange(people) % 3)
    theirs = time_process([python, POOLED, folder / "data", "combat", kind])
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
        theirs = time_process([sys.executable, POOLED, folder / "data", "pca", solver])
        error = np.abs(np.load(folder / "data/loadings.npy") - loadings).max()
        work = f"PCA, {people:,} × {np.prod(shape):,}, 10 components, {planted} planted"
        compare(work, timing, f"scikit-learn, {solver}", theirs, f"loadings differ by {error:.1g}")


def correlate(folder, people, columns):
    timing = ours(cca.example(people, columns, columns, components=5), folder)
    theirs = time_process([sys.executable, POOLED, folder / "data", "cca"])
    found = pd.read_csv(folder / "out/coupling/correlations.csv").correlation
    error = np.abs(np.load(folder / "data/correlations.npy")[:5] - found).max()
    compare(f"CCA, {people:,} × ({columns} + {columns})", timing, "statsmodels", theirs, f"differ by {error:.1g}")


def main(folder):
    harmonise(folder / "images", 1000, (50, 50, 40))
    harmonise(folder / "table", 2000, (2000,))
    decompose(folder / "patterns", 600, (50, 50, 40), planted=50)
    decompose(folder / "noise", 600, (50, 50, 40), planted=3)
    correlate(folder / "cca", 10_000, 200)
