"""Held-out error of private classifiers against ε. Every method of a draw is scored on the same held-out people."""

import csv
import json
import subprocess

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.cases.privacy import DIFFPRIVLIB
from benchmarks.harness import KEPT, SHARED, NotRun, note, peer_python
from benchmarks.private_trials import Trial, private_step
from computations.catalogue.privacy import joint, stacked
from computations.catalogue.privacy.linear_rule import margins
from computations.figures import Plot, Trace
from computations.report.drawing import draw

EPSILONS = (0.5, 1, 2, 4, 10)
DRAWS = 50
VARIABLES = {"x": {"type": "features", "bounds": [-1, 1]}, "y": {"type": "category", "levels": ["control", "patient"]}}
_PEER = """
import json, sys, warnings
import numpy as np
from diffprivlib.models import LogisticRegression
warnings.simplefilter("ignore")
data = np.load(sys.argv[1])
def error(x, y, held, epsilon):
    model = LogisticRegression(epsilon=epsilon, data_norm=x.shape[1] ** 0.5).fit(x[~held], y[~held])
    return float(np.mean(model.predict(x[held]) != y[held]))
print(json.dumps([[error(*one, e) for e in data["epsilons"]] for one in zip(data["x"], data["y"], data["held"])]))
"""


def schizophrenia():
    """The shared study's six limbic volumes, with its bounds of 0 to 6 mapped to ±1."""
    if not (SHARED / "schizophrenia").is_dir():
        raise NotRun("the public test data is absent")
    columns = [f"{side}{region}_GM_Vol" for region in ("Hip", "Amy", "Pal") for side in "lr"]
    people = []
    for site in ("MRN", "NU", "WUSTL"):
        with open(SHARED / "schizophrenia" / site / "participants.csv") as file:
            ill = {row["participant_id"]: row["diagnosis"] != "control" for row in csv.DictReader(file)}
        with open(SHARED / "schizophrenia" / site / "rois.csv") as file:
            people += [([float(r[c]) for c in columns], ill[r["participant_id"]], site) for r in csv.DictReader(file)]
    x, y, sites = map(np.array, zip(*people, strict=True))
    return lambda rng: (np.clip(x / 3 - 1, -1, 1), y.astype(int), sites)


def generated():
    """400 people at four sites, with 50 features bounded at three standard deviations. The best rule errs 2.3%."""

    def people(rng):
        y, direction = rng.integers(0, 2, 400), rng.normal(size=50)
        x = rng.normal(size=(400, 50)) + np.outer(2 * y - 1, 2 * direction / np.linalg.norm(direction))
        return np.clip(x / 3, -1, 1), y, np.repeat(list("ABCD"), 100)

    return people


def errors_of_draw(x, y, sites, held, epsilon):
    step = private_step(VARIABLES, computation="private-classifier", features="x", label="y", epsilon=epsilon)
    data = {
        str(site): {"x": x[sites == site], "y": y[sites == site], "held": held[sites == site]}
        for site in np.unique(sites)
    }
    rules = {
        "joint": Trial(step, data).run(joint.train_jointly)[0],
        "stacked": Trial(step, data).run(stacked.train_stacked)[0],
    }
    for site, own in data.items():
        kept, length = ~own["held"], np.sqrt(x.shape[1])
        weights = stacked.perturbed_fit(own["x"][kept] / length, 2 * own["y"][kept] - 1, step.parameters)
        rules[f"{site} alone"] = {"weights": np.append(weights[:-1] / length, weights[-1])}
        rules[f"{site} alone, by joint's method"] = Trial(step, {site: own}).run(joint.train_jointly)[0]
    return {name: np.mean((margins(rule, x[held]) > 0) != y[held]) for name, rule in rules.items()}


def study(source, folder):
    """By method, percent errors as draws × epsilons."""
    draws = []
    for seed in range(1000, 1000 + DRAWS):
        x, y, sites = source(rng := np.random.default_rng(seed))
        draws.append((x, y, sites, rng.random(len(y)) < 0.25))
    found = [[errors_of_draw(*one, epsilon) for epsilon in EPSILONS] for one in draws]
    errors = {name: [[cell[name] for cell in row] for row in found] for name in found[0][0]}
    x, y, _, held = map(np.array, zip(*draws, strict=True))
    np.savez(folder / "draws.npz", x=x, y=y, held=held, epsilons=EPSILONS)
    peer = subprocess.run(
        [peer_python(*DIFFPRIVLIB), "-c", _PEER, folder / "draws.npz"], capture_output=True, check=True
    )
    errors["pooled diffprivlib"] = json.loads(peer.stdout)
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.1))
    errors["not private"] = [[1 - model.fit(x[~h], y[~h]).score(x[h], y[h])] * len(EPSILONS) for x, y, _, h in draws]
    return {name: 100 * np.array(values) for name, values in errors.items()}


def interval(errors):
    return errors.mean(axis=0), 1.96 * errors.std(axis=0, ddof=1) / np.sqrt(len(errors))


def main(folder):
    for name, source in (("generated", generated), ("schizophrenia", schizophrenia)):
        errors, traces = study(source(), folder), []
        for method, values in errors.items():
            mean, margin = interval(values)
            note(f"{name}: {method}, % error at ε = {EPSILONS}", ", ".join(map("{:.1f} ± {:.1f}".format, mean, margin)))
            if "method" not in method:
                style = "dashed" if "alone" in method else "line"
                traces.append(Trace(method, np.log(EPSILONS), mean, style, mean - margin, mean + margin))
        ticks = [(np.log(epsilon), f"{epsilon:g}") for epsilon in EPSILONS]
        KEPT.mkdir(exist_ok=True)
        (KEPT / f"privacy-{name}.svg").write_text(draw(Plot(name, traces, "ε", "Held-out error (%)", ticks)), "utf-8")
