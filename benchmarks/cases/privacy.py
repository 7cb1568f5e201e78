"""Descriptions of a sample, and the steps that are differentially private."""

import numpy as np
import pandas as pd

from benchmarks.trial import Peer, Trial, at_least, script, within
from workers.simulator.generated import Example

DIFFPRIVLIB = ("diffprivlib==0.6.6", "scikit-learn==1.6.1", "pandas")
EPSILON, FEATURES = 2, 30
VARIABLES = {
    "age": {"type": "number", "bounds": [18, 80]},
    "sex": {"type": "category", "levels": ["male", "female"]},
    "diagnosis": {"type": "category", "levels": ["control", "patient"]},
    "volumes": {"type": "features", "bounds": [0, 10]},
}
TABLE_ONE = {"computation": "describe", "variables": ["age", "sex", "volumes"], "by": "diagnosis"}


def volumes(rng, ill):
    return (rng.normal(5, 1, (len(ill), FEATURES)) - 0.4 * ill[:, None]).clip(0, 10).round(4)


def drawn(folder, rng, large, step):
    """The people's values, and a function from peers to the trial."""
    ill = rng.random(100_000 if large else 600) < 0.4
    values = {
        "age": rng.uniform(18, 80, len(ill)).round(1),
        "sex": rng.choice(["male", "female"], len(ill)),
        "diagnosis": np.where(ill, "patient", "control"),
        "volumes": volumes(rng, ill),
    }
    study = Example(VARIABLES, [{"name": "step", **step}], values).write(folder / "data")
    return values, lambda *peers: Trial(f"{len(ill):,} × {FEATURES}", study, peers)


def pooled(work, requirements=DIFFPRIVLIB):
    return script("privacy_pooled", work, EPSILON, requirements=requirements)


def summary(out, group):
    return pd.read_csv(out / "step/summary.csv").query("group == @group and level.isna()")


def noisy_agreement(quantity, ours, noise, theirs, exact):
    """Two noisy answers cannot be equal. Ours must be as near the exact one as it says; both errors are given."""
    within(f"{quantity}, in units of their noise,", np.max(np.abs(ours - exact) / noise), 6)
    return "median error of {} {:.2g} against {:.2g}".format(
        quantity, *np.median(np.abs([ours - exact, theirs - exact]), 1)
    )


def describe(folder, rng, large):
    def with_pandas(out, printed):
        ours, theirs = summary(out, "patient"), pd.read_csv(folder / "pandas.csv", index_col=0).loc["patient"]
        within("counts", np.abs(ours.n.values - theirs["count"].values).max(), 0)
        moments = np.abs(ours[["mean", "sd"]].values - theirs[["mean", "std"]].values).max()
        quartiles = (
            np.abs(ours[["q25", "median", "q75"]].values - theirs[["25%", "50%", "75%"]].values).T / ours.sd.values
        )
        return f"{within('means and SDs', moments, 1e-9)}, {within('quartiles, in SDs,', quartiles.max(), 0.3)}"

    def with_tableone(out, printed):
        return within("means", np.abs(summary(out, "control")["mean"] - np.array(printed.split(), float)).max(), 1e-6)

    return drawn(folder, rng, large, TABLE_ONE)[1](
        Peer("a pandas script", pooled("pandas", ["pandas"]), with_pandas),
        Peer("tableone", pooled("tableone", ["tableone"]), with_tableone),
    )


def private_describe(folder, rng, large):
    values, trial = drawn(folder, rng, large, TABLE_ONE | {"epsilon": EPSILON})
    exact = np.column_stack([values["age"], values["volumes"]])[values["diagnosis"] == "control"].mean(axis=0)

    def agreement(out, printed):
        ours, theirs = summary(out, "control"), pd.read_csv(folder / "private.csv", index_col=0).loc["control", "0"]
        return noisy_agreement("means", ours["mean"].values, ours.mean_noise_sd.values, theirs.values, exact)

    return trial(Peer("diffprivlib", pooled("describe"), agreement))


def private_regression(folder, rng, large):
    step = {"computation": "regression", "outcomes": "volumes", "formula": "age + sex + diagnosis", "epsilon": EPSILON}
    values, trial = drawn(folder, rng, large, step)
    design = [np.ones(len(values["age"])), values["age"], values["sex"] == "female", values["diagnosis"] == "patient"]
    exact = np.linalg.lstsq(np.column_stack(design), values["volumes"])[0][-1]

    def agreement(out, printed):
        ours = pd.read_csv(out / "step/estimates.csv").query("term == 'diagnosis[patient]'")
        theirs = np.loadtxt(folder / "slopes.txt")[:, -1]
        return noisy_agreement("effects", ours.estimate.values, ours.noise_se.values, theirs, exact)

    return trial(Peer("diffprivlib", pooled("regression"), agreement))


def private_classifier(folder, rng, large):
    step = {"computation": "private-classifier", "features": "volumes", "label": "diagnosis", "epsilon": EPSILON}
    _, trial = drawn(folder, rng, large, step)
    controls, patients = volumes(rng, np.zeros(2000)), volumes(rng, np.ones(2000))

    def auc(weights):
        return np.mean((patients @ weights)[:, None] > controls @ weights)

    def agreement(out, printed):
        ours, theirs = pd.read_csv(out / "step/weights.csv").weight.values[1:], np.loadtxt(folder / "weights.txt")
        return at_least("AUC on new people", auc(ours), auc(theirs), 0.01 if large else 0.05)

    return trial(Peer("diffprivlib", pooled("classifier"), agreement))


CASES = {
    "describe": describe,
    "describe: private": private_describe,
    "private-classifier": private_classifier,
    "regression: private": private_regression,
}
