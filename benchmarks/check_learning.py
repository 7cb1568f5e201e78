"""Networks and brain age on the public schizophrenia volumes."""

import csv
import tomllib

import numpy as np
import tomli_w

from benchmarks.harness import SHARED, NotRun, note
from computations.result_files import read_summary
from workers.simulator.simulation import simulate

SPLITS = 5


def rows_of(paths):
    return [row for path in paths for row in csv.DictReader(path.read_text("utf-8").splitlines())]


def main(folder):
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
