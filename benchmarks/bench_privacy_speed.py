"""Whole processes, from files to results: describe beside tableone, and the private classifier beside diffprivlib."""

import numpy as np
import pandas as pd

from benchmarks.bench_privacy import DIFFPRIVLIB
from benchmarks.harness import COMMISSURE, compare, peer_python, time_process
from workers.simulator.generated import Example

_READ = """
import glob, sys
import pandas as pd
def read(name):
    return pd.concat(map(pd.read_csv, glob.glob(f"{sys.argv[1]}/*/{name}.csv"))).set_index("participant_id")
people = read("participants").join(read("volumes")).reset_index(drop=True)
volumes = [name for name in people if name.startswith("volumes")]
"""
_TABLEONE = """
from tableone import TableOne
table = TableOne(people, ["age", "sex", *volumes], ["sex"], groupby="diagnosis", nonnormal=["age"])
table.to_csv(f"{sys.argv[1]}/peer.csv")
print(people.age.mean())
"""
_CLASSIFIER = """
from diffprivlib.models import LogisticRegression
from sklearn.metrics import roc_auc_score
x, y, held = (people[volumes] / 5 - 1).clip(-1, 1).values, people.diagnosis == "patient", people.index % 4 == 0
model = LogisticRegression(epsilon=2, data_norm=len(volumes) ** 0.5).fit(x[~held], y[~held])
print(roc_auc_score(y[held], model.decision_function(x[held])))
"""


def generated(people, step):
    rng = np.random.default_rng(people)
    ill = rng.random(people) < 0.4
    variables = {
        "age": {"type": "number"},
        "sex": {"type": "category", "levels": ["male", "female"]},
        "diagnosis": {"type": "category", "levels": ["control", "patient"]},
        "volumes": {"type": "features", "bounds": [0, 10]},
    }
    values = {
        "age": rng.uniform(18, 80, people).round(1),
        "sex": rng.choice(["male", "female"], people),
        "diagnosis": np.where(ill, "patient", "control"),
        "volumes": (rng.normal(5, 1, (people, 30)) - 0.3 * ill[:, None]).round(4),
    }
    return Example(variables, [{"name": "step", **step}], values)


def main(folder):
    table = {"computation": "describe", "variables": ["age", "sex", "volumes"], "by": "diagnosis"}
    classifier = {"computation": "private-classifier", "features": "volumes", "label": "diagnosis", "epsilon": 2}
    peers = [(table, "tableone", ("tableone",), _TABLEONE), (classifier, "diffprivlib", DIFFPRIVLIB, _CLASSIFIER)]
    for people in (600, 100_000):
        for step, peer, requirements, script in peers:
            data = folder / f"{peer}-{people}"
            study = generated(people, step).write(data)
            ours = time_process([*COMMISSURE, "simulate", study, "--out", data / "out"], 3)
            theirs = time_process([peer_python(*requirements), "-c", _READ + script, data], 3)
            if step is table:
                mean = pd.read_csv(data / "out/step/summary.csv")["mean"][0]
                agreement = f"mean age differs by {abs(mean - float(theirs.output)):.0e}"
            else:
                auc = pd.read_json(data / "out/step/result.json", typ="series")["metrics"]["auc"]
                agreement = f"AUC {auc:.2f} against {float(theirs.output):.2f}"
            compare(
                f"{step['computation']}, {people:,} people, 30 features", ours, f"{peer}, pooled", theirs, agreement
            )
