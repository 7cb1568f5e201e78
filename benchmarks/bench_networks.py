"""Group ICA, dFNC and t-SNE on generated data at sites of unequal size, beside pooled tools."""

import json
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from benchmarks.harness import COMMISSURE, compare, note, peer_python, time_process
from computations.images import write_volume
from workers.simulator.generated import Example
from workers.simulator.generated_fmri import Head, Runs, state_correlations, switching_series

PEERS = Path(__file__).with_name("peers")
SHARES = [9, 6, 5]


def matched(found, truth):
    """The size of the correlation of each row of `truth` with its own partner in `found`."""
    r = np.abs(np.corrcoef(truth, found)[: len(truth), len(truth) :])
    return r[linear_sum_assignment(-r)]


def simulate(study, repeats=1):
    timing = time_process([*COMMISSURE, "simulate", study, "--out", study.parent / "out"], repeats)
    return timing, json.loads((study.parent / "out/step/result.json").read_text())["rounds"]


def ica_study(folder, head, runs, volumes, noise):
    class FloatRuns(Runs):
        def __getitem__(self, row):
            return super().__getitem__(row) * np.float32(1.0137)

    series = list(np.random.default_rng(0).standard_normal((runs, volumes, head.networks)))
    step = {"name": "step", "computation": "group-ica", "images": "rest", "components": head.networks}
    example = Example(
        variables={"rest": {"type": "image"}},
        steps=[step | {"mask": "mask.nii.gz"}],
        values={"rest": FloatRuns(head, series, noise)},
        affine=head.affine,
        attachments={"mask.nii.gz": lambda path: write_volume(path, head.brain, head.affine)},
        policy={"min_cohort": 5},
    )
    return example.write(folder, example.split(SHARES))


def group_ica(folder):
    head = Head((40, 48, 40), networks=20)
    ours, rounds = simulate(ica_study(folder, head, runs=20, volumes=150, noise=1.5), 3)
    theirs = time_process([sys.executable, PEERS / "networks_canica.py", folder, 20, folder / "canica.nii.gz"])
    files = folder / "out/step/maps/components.nii.gz", folder / "canica.nii.gz"
    own, other = (np.median(matched(nib.load(file).get_fdata()[head.brain].T, head.maps)) for file in files)
    agreement = f"median r with the planted maps {own:.3f} against {other:.3f}; {rounds} rounds"
    compare("Group ICA, 20 runs of 40×48×40×150, 20 components", ours, "nilearn CanICA", theirs, agreement)


def ica_memory(folder):
    head = Head((30, 36, 30), networks=10)
    peaks = [simulate(ica_study(folder / str(runs), head, runs, 60, 1))[0].megabytes for runs in (30, 240)]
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


def main(folder):
    group_ica(folder / "ica")
    ica_memory(folder / "memory")
    dfnc(folder / "dfnc")
    for clusters in (3, 12):
        tsne(folder / f"tsne-{clusters}", clusters)
