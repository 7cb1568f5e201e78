"""The network methods on generated data at sites of unequal size, beside pooled tools."""

import json
import sys

import nibabel as nib
import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from benchmarks.harness import COMMISSURE, PEERS, compare, note, peer_python, time_process
from computations.images import write_volume
from workers.simulator.generated import Example
from workers.simulator.generated_fmri import Head, Runs, state_correlations, switching_series

SHARES = [9, 6, 5]


def matched(found, truth):
    """The size of the correlation of each row of `truth` with its own partner in `found`."""
    r = np.abs(np.corrcoef(truth, found)[: len(truth), len(truth) :])
    return r[linear_sum_assignment(-r)]


def simulate(study, repeats=1):
    timing = time_process([*COMMISSURE, "simulate", study, "--out", study.parent / "out"], repeats)
    return timing, json.loads((study.parent / "out/step/result.json").read_text())["rounds"]


def mask_of(head):
    return {"mask.nii.gz": lambda path: write_volume(path, head.brain, head.affine)}


def ica_study(folder, head, runs, volumes, noise, components):
    class FloatRuns(Runs):
        def __getitem__(self, row):
            return super().__getitem__(row) * np.float32(1.0137)

    series = list(np.random.default_rng(0).standard_normal((runs, volumes, head.networks)))
    step = {"name": "step", "computation": "group-ica", "images": "rest", "components": components}
    example = Example(
        variables={"rest": {"type": "image"}},
        steps=[step | {"mask": "mask.nii.gz"}],
        values={"rest": FloatRuns(head, series, noise)},
        affine=head.affine,
        attachments=mask_of(head),
        policy={"min_cohort": 5},
    )
    return example.write(folder, example.split(SHARES))


def group_ica(folder, networks, volumes, noise, components, repeats):
    head = Head((40, 48, 40), networks)
    ours, rounds = simulate(ica_study(folder, head, 20, volumes, noise, components), repeats)
    theirs = time_process([sys.executable, PEERS / "networks_canica.py", folder, components, folder / "canica.nii.gz"])
    files = folder / "out/step/maps/components.nii.gz", folder / "canica.nii.gz"
    own, other = (np.median(matched(nib.load(file).get_fdata()[head.brain].T, head.maps)) for file in files)
    agreement = f"median r with the planted maps {own:.3f} against {other:.3f}; {rounds} rounds"
    work = f"Group ICA, 20 runs of 40×48×40×{volumes}, noise {noise}, {components} components for {networks} networks"
    compare(work, ours, "nilearn CanICA", theirs, agreement)


def ica_memory(folder):
    head = Head((30, 36, 30), networks=10)
    peaks = [simulate(ica_study(folder / str(runs), head, runs, 60, 1, 10))[0].megabytes for runs in (30, 240)]
    note(
        "Group ICA, peak memory of three sites and the centre",
        "{:.0f} MB for 30 runs, {:.0f} MB for 240".format(*peaks),
    )


def dfnc_study(folder, truth):
    rng = np.random.default_rng(0)
    series = [switching_series(truth, 200, 1, rng)[0] for _ in range(300)]
    step = {"name": "step", "computation": "dfnc", "timeseries": "regions", "states": len(truth), "window": 22}
    example = Example({"regions": {"type": "timeseries"}}, [step], {"regions": series})
    return example.write(folder, example.split(SHARES))


def dfnc(folder):
    truth, upper = state_correlations(53, 5), np.triu_indices(53, 1)
    ours, rounds = simulate(dfnc_study(folder, truth), 3)
    theirs = time_process([sys.executable, PEERS / "networks_dfnc.py", folder, 5, 22, folder / "pooled.npy"])
    found = np.load(folder / "out/step/states.npy")[:, *upper]
    planted, pooled = (matched(found, other).min() for other in (truth[:, *upper], np.load(folder / "pooled.npy")))
    agreement = f"least r with the planted states {planted:.3f}, with the peer's {pooled:.4f}; {rounds} rounds"
    compare("dFNC, 300 people × 53 series × 200 points, 5 states", ours, "numpy and scikit-learn", theirs, agreement)


def trustworthiness(x, places, eligible, neighbours=10):
    """Venna and Kaski's measure, where row i may have only the `eligible[i]` as neighbours."""
    ranks = np.where(eligible, cdist(x, x), np.inf).argsort(axis=1).argsort(axis=1) + 1
    nearest = np.where(eligible, cdist(places, places), np.inf).argpartition(neighbours, axis=1)[:, :neighbours]
    excess = np.maximum(np.take_along_axis(ranks, nearest, axis=1) - neighbours, 0).sum(axis=1)
    return 1 - np.mean(2 * excess / (neighbours * (2 * eligible.sum(axis=1) - 3 * neighbours + 1)))


def tsne(folder, clusters):
    rng = np.random.default_rng(clusters)
    x = rng.normal(0, 1.5, (clusters, 50))[rng.integers(clusters, size=3000)] + rng.normal(size=(3000, 50))
    example = Example({"x": {"type": "features"}}, [{"name": "step", "computation": "tsne", "features": "x"}], {"x": x})
    site = example.split(SHARES)
    ours, rounds = simulate(example.write(folder, site), 3)
    np.save(folder / "x.npy", x)
    peer = [peer_python("openTSNE==1.0.*"), PEERS / "networks_opentsne.py", folder / "x.npy", folder / "pooled.npy"]
    theirs = time_process(peer)
    kept = pd.concat(map(pd.read_csv, folder.glob("out/sites/*/step/embedding.csv"))).sort_values("subject")
    maps, others = (kept[["x", "y"]].to_numpy(), np.load(folder / "pooled.npy")), ~np.eye(len(x), dtype=bool)
    scopes = {"overall": others, "within sites": others & (site == site[:, None]), "across": site != site[:, None]}
    scores = [
        "{} {:.3f} against {:.3f}".format(scope, *(trustworthiness(x, places, eligible) for places in maps))
        for scope, eligible in scopes.items()
    ]
    agreement = f"trustworthiness {', '.join(scores)}; {rounds} rounds"
    compare(f"t-SNE, 3,000 × 50 in {clusters} clusters", ours, "openTSNE", theirs, agreement)


def kmeans(folder):
    rng = np.random.default_rng(0)
    x = (rng.normal(0, 0.4, (8, 100))[rng.integers(8, size=20_000)] + rng.normal(size=(20_000, 100))).round(5)
    step = {"name": "step", "computation": "kmeans", "features": "x", "clusters": 8, "elbow": 0}
    example = Example({"x": {"type": "features"}}, [step], {"x": x})
    ours, rounds = simulate(example.write(folder, example.split(SHARES)), 3)
    theirs = time_process([sys.executable, PEERS / "networks_sklearn.py", "kmeans", folder, 8, folder / "pooled.npy"])
    ratio = pd.read_csv(folder / "out/step/fit.csv").inertia[0] / np.load(folder / "pooled.npy")
    agreement = f"inertia {ratio:.5f} of the peer's; {rounds} rounds"
    compare("k-means, 20,000 × 100, 8 clusters, 10 restarts", ours, "scikit-learn", theirs, agreement)


def sbm(folder):
    rng, head = np.random.default_rng(0), Head((61, 73, 61), networks=10)
    rows = (0.5 + 0.05 * rng.normal(size=10) @ head.maps + rng.normal(0, 0.03, head.maps.shape[1]) for _ in range(300))
    step = {"name": "step", "computation": "sbm", "images": "grey", "components": 10, "mask": "mask.nii.gz"}
    images = {"grey": [head.image(row.astype(np.float32)) for row in rows]}
    example = Example({"grey": {"type": "image"}}, [step], images, affine=head.affine, attachments=mask_of(head))
    ours, rounds = simulate(example.write(folder, example.split(SHARES)))
    theirs = time_process([sys.executable, PEERS / "networks_sklearn.py", "sbm", folder, 10, folder / "pooled.npy"])
    found = nib.load(folder / "out/step/maps/components.nii.gz").get_fdata()[head.brain].T
    own, other = (np.median(matched(maps, head.maps)) for maps in (found, np.load(folder / "pooled.npy")))
    agreement = f"median r with the planted maps {own:.3f} against {other:.3f}; {rounds} rounds"
    compare("SBM, 300 maps of 61×73×61, 10 sources", ours, "scikit-learn FastICA, one start", theirs, agreement)


def main(folder):
    group_ica(folder / "ica", networks=20, volumes=150, noise=1.5, components=20, repeats=3)
    dfnc(folder / "dfnc")
    for clusters in (3, 12):
        tsne(folder / f"tsne-{clusters}", clusters)
    ica_memory(folder / "memory")
    group_ica(folder / "noisy", networks=8, volumes=60, noise=4, components=12, repeats=1)
    kmeans(folder / "kmeans")
    sbm(folder / "sbm")
