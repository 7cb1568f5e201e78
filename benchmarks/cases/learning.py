"""Networks, brain age and the RBM. Both tools are tested on the same quarter of the people."""

import csv

import numpy as np
from scipy.ndimage import gaussian_filter

from benchmarks.trial import Peer, Trial, at_least, script, within
from computations.result_files import read_summary
from tests.examples.ct_classifier import LEVELS, as_pictures, phantom, study_of
from workers.simulator.generated import Example

TORCH = ("torch==2.13.0", "transformers", "pillow", "pandas", "scikit-learn", "nibabel")
SPLIT = {"type": "category", "levels": ["train", "test"]}
DIAGNOSIS = {"type": "category", "levels": ["control", "patient"]}
HELD_OUT = {"holdout": {"split": "test"}}
CAUSES = 10


def _split(people):
    return np.where(np.arange(people) % 8 < 2, "test", "train")


def _volumes(rng, large):
    """Regional volumes in mm³, and the hidden causes that they share."""
    people, regions = (6000, 500) if large else (400, 284)
    causes = rng.normal(size=(people, CAUSES))
    spread = causes @ rng.normal(0, 0.3, (CAUSES, regions)) + rng.normal(size=(people, regions))
    return np.round(rng.uniform(500, 9000, regions) * (1 + 0.08 * spread), 1), causes


def _trial(folder, size, step, inputs, peer, **columns):
    """`columns` has each further variable's declaration and values."""
    columns["split"] = SPLIT, _split(len(inputs))
    columns["brain"] = {"type": "features" if inputs.ndim == 2 else "image"}, inputs
    variables, values = ({name: pair[part] for name, pair in columns.items()} for part in range(2))
    study = Example(variables, [{"name": "fit", "features": "brain"} | step | HELD_OUT], values)
    return Trial(size, study.write(folder), [peer])


def _size(volumes):
    return "{:,} × {}".format(*volumes.shape)


def _same_auc(step, margin):
    return lambda out, printed: at_least("AUC", read_summary(out / step)["metrics"]["auc"], float(printed), margin)


def _diagnosis(ill):
    return DIAGNOSIS, np.where(ill, "patient", "control")


def neural_network(folder, rng, large):
    volumes, causes = _volumes(rng, large)
    ill = 1.5 * causes[:, 0] + causes[:, 1] + causes[:, 2] * causes[:, 3] > rng.logistic(size=len(causes))
    step = {"computation": "neural-network", "label": "diagnosis"}
    peer = Peer(
        "scikit-learn MLPClassifier", script("learning_sklearn", "network"), _same_auc("fit", 0.03 if large else 0.12)
    )
    return _trial(folder, _size(volumes), step, volumes, peer, diagnosis=_diagnosis(ill))


def convolutional_network(folder, rng, large):
    people, side = (240, 48) if large else (120, 32)
    images, ill = np.empty((people, side, side, side), np.float32), np.arange(people) % 2 == 1
    grid = np.moveaxis(np.mgrid[(slice(-1, 1, side * 1j),) * 3], 0, -1)
    brain = np.linalg.norm(grid, axis=3) < 0.9
    for image, patient in zip(images, ill, strict=True):
        atrophy = np.exp(-((grid - rng.normal([0.4, 0, -0.2], 0.05)) ** 2).sum(axis=3) / 0.06)
        texture = gaussian_filter(rng.standard_normal(image.shape, np.float32), 1)
        image[:] = brain * (0.6 + 0.6 * texture - 0.3 * patient * atrophy)
    step = {"computation": "neural-network", "label": "diagnosis", "epochs": 10, "patience": 0}
    peer = Peer("torch", script("learning_convolutional", requirements=TORCH), _same_auc("fit", 0.15))
    return _trial(folder, f"{people} images of {side}³, 10 epochs", step, images, peer, diagnosis=_diagnosis(ill))


def brain_age(folder, rng, large):
    volumes, causes = _volumes(rng, large)
    age = np.round(52 + 10 * causes[:, 0] + 6 * causes[:, 1] + rng.normal(0, 5, len(causes)), 1)

    def agreement(out, printed):
        return within(
            "MAE in years", abs(read_summary(out / "fit")["metrics"]["mae"] - float(printed)), 0.1 if large else 0.6
        )

    peer = Peer("scikit-learn RidgeCV", script("learning_sklearn", "ridge"), agreement)
    step = {"computation": "brain-age", "age": "age"}
    return _trial(folder, _size(volumes), step, volumes, peer, age=({"type": "number"}, age))


def rbm(folder, rng, large):
    volumes, causes = _volumes(rng, large)

    def recovered(tables):
        """The share of the causes' variance that the hidden units explain."""
        rows = sorted(row for table in tables for row in list(csv.reader(table.read_text("utf-8").splitlines()))[1:])
        units = np.array([[1, *row[1:]] for row in rows], float)
        return 1 - (causes - units @ np.linalg.lstsq(units, causes)[0]).var() / causes.var()

    def agreement(out, printed):
        ours, theirs = recovered(out.glob("sites/*/fit/features.csv")), recovered([folder / "pooled-units.csv"])
        return at_least("R² of the planted causes", ours, theirs, 0.02)

    peer = Peer("scikit-learn BernoulliRBM", script("learning_sklearn", "rbm"), agreement)
    return _trial(folder, _size(volumes), {"computation": "rbm"}, volumes, peer)


def ct_classifier(folder, rng, large):
    """Few scans, since a CPU takes most of a second for the 24 slices of one. The time is linear in slices."""
    people, slices, used = (48, 24, 6) if large else (48, 1, 1)
    covid = np.arange(people) % 2
    thick = [as_pictures(phantom(rng, one, used, side=128, haze=700)[0]) for one in covid]
    scans = [one.repeat(slices // used, 0).repeat(4, 1).repeat(4, 2) for one in thick]
    split = {"split": _split(people)}, {"split": SPLIT}
    study = study_of(scans, np.array(LEVELS)[covid], *split, "jpg", slices=used, **HELD_OUT)
    peer = Peer("Transformers, eager", script("learning_ct", used, requirements=TORCH), _same_auc("detect", 0.35))
    return Trial(f"{people} scans, {used} of {slices} slices of 512²", study.write(folder), [peer])


CASES = {
    "neural-network": neural_network,
    "neural-network: images": convolutional_network,
    "brain-age": brain_age,
    "rbm": rbm,
    "ct-classifier": ct_classifier,
}
