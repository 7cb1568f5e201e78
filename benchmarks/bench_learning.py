"""Networks and brain age on the public schizophrenia volumes, and their speed beside scikit-learn."""

import csv
import sys
import tomllib

import numpy as np
import tomli_w

from benchmarks.harness import COMMISSURE, SHARED, NotRun, compare, note, time_process
from computations.result_files import read_summary
from tests.examples import brain_age, neural_network
from workers.simulator.simulation import simulate

SPLITS = 5
POOLED = """
import glob, sys, warnings
import pandas as pd
from sklearn import linear_model, metrics, model_selection, neural_network, pipeline, preprocessing
warnings.simplefilter("ignore")
read = lambda name: pd.concat(pd.read_csv(f, index_col=0) for f in sorted(glob.glob(f"{sys.argv[1]}/*/{name}.csv")))
x, target = read("volumes"), sys.argv[2]
train, test, known, truth = model_selection.train_test_split(x, read("participants")[target], random_state=0)
if target == "age":
    model = linear_model.RidgeCV([x.shape[1] * 10 ** (k / 2) for k in range(-8, 5)], cv=5)
else:
    model = neural_network.MLPClassifier([64], batch_size=64, early_stopping=True, random_state=0)
model = pipeline.make_pipeline(preprocessing.StandardScaler(), model).fit(train, known)
if target == "age":
    print(metrics.mean_absolute_error(truth, model.predict(test)))
else:
    print(metrics.roc_auc_score(truth, model.predict_proba(test)[:, 1]))
"""


def rows_of(paths):
    return [row for path in paths for row in csv.DictReader(path.read_text("utf-8").splitlines())]


def accuracy(folder):
    from sklearn.metrics import roc_auc_score
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    data = SHARED / "schizophrenia"
    if not data.is_dir():
        raise NotRun("the public data is absent")
    study = tomllib.loads((data / "study.toml").read_text("utf-8"))
    for site in study["sites"].values():
        site["folder"] = str(data / site["folder"])
    network, age = ({"features": "regions", "holdout": 0.25, **step} for step in (
        {"computation": "neural-network", "label": "diagnosis"}, {"computation": "brain-age", "age": "age"}
    ))  # fmt: skip
    kinds = {
        "network": network,
        "fedavg": network | {"strategy": "fedavg"},
        "ridge": age,
        "deep": age | {"method": "network"},
    }
    study["steps"] = [
        step | {"name": f"{kind}{seed}", "seed": seed} for kind, step in kinds.items() for seed in range(SPLITS)
    ]
    (folder / "study.toml").write_text(tomli_w.dumps(study), "utf-8")
    simulate(folder / "study.toml", out := folder / "out")

    volumes = {row.pop("participant_id"): [*map(float, row.values())] for row in rows_of(data.glob("*/rois.csv"))}
    pooled = []
    for seed in range(SPLITS):
        people = rows_of(sorted(out.glob(f"sites/*/network{seed}/predictions.csv")))
        x, y = np.array([volumes[one["subject"]] for one in people]), np.array([one["label"] for one in people])
        held = np.array([one["role"] == "held out" for one in people])
        model = make_pipeline(StandardScaler(), MLPClassifier([64], alpha=1, max_iter=500, random_state=0))
        pooled.append(roc_auc_score(y[held], model.fit(x[~held], y[~held]).predict_proba(x[held])[:, 1]))
    note("Schizophrenia, pooled scikit-learn network, same splits", f"AUC {np.mean(pooled):.3f}")
    for kind in kinds:
        metric = "auc" if kinds[kind]["computation"] == "neural-network" else "mae"
        scores = [read_summary(out / f"{kind}{seed}")["metrics"][metric] for seed in range(SPLITS)]
        note(f"Schizophrenia, {kind}", f"{metric} {np.mean(scores):.3f} ({min(scores):.3f} to {max(scores):.3f})")


def speed(folder):
    for people, columns in ((400, 284), (6000, 500)):
        ages = brain_age.example(people, columns=columns, holdout=0.25)
        classes = neural_network.example(people)
        classes.steps[0] = {key: classes.steps[0][key] for key in ("name", "computation", "features", "label")}
        classes.steps[0]["holdout"] = 0.25
        noise = np.random.default_rng(1).normal(size=(people, columns - 6))
        classes.values["volumes"] = np.c_[classes.values["volumes"], noise]
        for study, target, metric in ((ages, "age", "mae"), (classes, "diagnosis", "auc")):
            file = study.write(data := folder / f"{target}{people}")
            ours = time_process([*COMMISSURE, "simulate", file, "--out", data / "out"])
            theirs = time_process([sys.executable, "-c", POOLED, data, target])
            scores = f"{metric} {read_summary(data / 'out/fit')['metrics'][metric]:.3f} and {float(theirs.output):.3f}"
            work = f"{study.steps[0]['computation']}, {people:,} × {columns} generated"
            compare(work, ours, "scikit-learn, pooled", theirs, scores)


def main(folder):
    speed(folder)
    accuracy(folder)
