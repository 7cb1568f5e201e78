from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import f1_score, recall_score, roc_auc_score

from computations.catalogue.learning.fairness import calibration_error, withheld
from computations.catalogue.learning.scores import score_histogram
from computations.errors import BadInput, Refusal
from computations.saved_model import read_model
from computations.sites import Thresholds
from tests.examples.neural_network import example

BRISK = {"epochs": 8}


def held_out(outcome, inside=None):
    rows = [r for i, r in enumerate(outcome.kept("predictions.csv")) if inside is None or inside[i]]
    rows = [row for row in rows if row["role"] == "held out"]
    return [np.array([row[name] for row in rows]) for name in ("label", "predicted", "p[patient]")]


def test_scores_are_those_of_the_held_out_predictions(run):
    outcome = run(example(people=300, classes=3, **BRISK))
    label, predicted, _ = held_out(outcome)
    assert outcome.metrics["macro_f1"] == pytest.approx(f1_score(label, predicted, average="macro"))
    assert outcome.metrics["auc"] > 0.9
    assert "research use only" in (outcome.folder / "model-card.md").read_text(encoding="utf-8")


def test_groups_are_scored_and_their_gaps_given(run, read_rows):
    study = example(people=900, holdout=0.7, fairness=["sex", "age", "site"], bands={"age": [19, 50]}, **BRISK)
    men = study.values["sex"] == "male"
    study.values["volumes"][men] += np.random.default_rng(0).normal(0, 12, (men.sum(), 6))
    study.values["age"][:40] = np.nan
    outcome = run(study)
    rows = {row["group"]: row for row in read_rows(outcome.folder / "fairness.csv")}
    label, predicted, probability = held_out(outcome, men)
    assert int(rows["male"]["people"]) == len(label)
    assert float(rows["male"]["auc"]) == pytest.approx(roc_auc_score(label, probability.astype(float)), abs=2e-3)
    assert float(rows["male"]["sensitivity"]) == pytest.approx(recall_score(label, predicted, pos_label="patient"))
    assert float(read_rows(outcome.folder / "gaps.csv")[0]["auc"]) > 0.1
    assert rows["under 19"]["note"].startswith("withheld") and rows["not recorded"]["note"].startswith("withheld")
    assert outcome.summary["n"] == 900 and all(rows[site]["auc"] for site in "ABC")


def test_a_small_group_cannot_be_had_by_subtraction():
    hidden = withheld(np.array([[50, 60], [2, 9], [20, 30], [80, 70]]), Thresholds())
    assert hidden.tolist() == [False, True, True, False]


def test_calibration_error_is_the_distance_from_the_true_rate():
    positive = np.arange(1000) < 550
    assert calibration_error(score_histogram(np.full(1000, 0.85), positive)[None]) == pytest.approx(0.3, abs=0.01)


def test_a_feature_that_three_people_have_is_left_out(run):
    study = example(holdout=0.2)
    study.values["volumes"][3:, 5], study.values["volumes"][:, 4] = 0, 7.3
    arrays = read_model(run(study).folder / "model.safetensors").arrays
    assert arrays["input.mean"][5] == 0 and (arrays["input.gain"] > 0).tolist() == [True] * 4 + [False] * 2


def test_a_class_of_three_training_people_is_refused(run):
    study = example(classes=3)
    del study.steps[0]["holdout"]
    labels = study.values["diagnosis"]
    labels[np.flatnonzero(labels == "other")[3:]] = "control"
    with pytest.raises(Refusal, match=r"training people with diagnosis\[other\]"):
        run(study)


def test_a_convolutional_network_finds_a_lesion(run, commissure):
    pytest.importorskip("torch")
    study = example(people=100, resolution=8, epochs=8, batch=32, learning_rate=0.01)
    images = np.random.default_rng(0).normal(size=(100, 15, 12, 10)).astype(np.float32)
    images[study.values["diagnosis"] == "patient", 2:7, 3:8, 1:6] += 2
    variables = study.variables | {"volumes": {"type": "image"}}
    outcome = run(replace(study, variables=variables, values={**study.values, "volumes": images}))
    assert outcome.metrics["auc"] > 0.95 and "3-D convolutional" in outcome.summary["methods"]
    first = outcome.kept("predictions.csv")[0]
    _, printed, _ = commissure("predict", outcome.folder, next(outcome.data.glob("*/sub-00000_*.nii.gz")))
    assert float(printed.split(",")[-1]) == pytest.approx(float(first["p[patient]"]), abs=1e-5)


def private_example(**parameters):
    return example(people=600, **parameters)


def test_a_private_network_learns_and_releases_no_exact_count(run):
    outcome = run(private_example(epsilon=10, epochs=12, learning_rate=0.1))
    label, _, probability = held_out(outcome)
    assert roc_auc_score(label, probability.astype(float)) > 0.8
    assert outcome.summary["privacy"] == {"epsilon": 10, "delta": 1e-6}
    assert outcome.summary["n"] is None and not outcome.summary["tables"]


def test_private_training_is_charged_to_the_ledger(run):
    study = private_example(epsilon=6, epochs=1)
    with pytest.raises(Refusal, match="budget"):
        run(replace(study, steps=[study.steps[0], study.steps[0] | {"name": "again"}]))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"epsilon": 1, "patience": 3}, "does not apply with epsilon"),
        ({"label": "site"}, "site cannot be predicted"),
        ({"fairness": ["age"], "bands": {"age": [60, 40]}}, "must rise"),
        ({"fairness": ["sex"], "bands": {"sex": [1]}}, "not a number"),
        ({"hidden": [4096] * 5}, "the limit is 50,000,000"),
    ],
)
def test_wrong_settings_are_named(run, parameters, message):
    with pytest.raises(BadInput, match=message):
        run(example(**parameters))


def test_a_private_step_does_not_give_away_an_empty_site(run):
    study = private_example(epsilon=5, epochs=1, where={"sex": "female"})
    site = np.where(study.values["sex"] == "male", 0, 1 + np.arange(600) % 2)
    assert run(study, site).summary["privacy"]["epsilon"] == 5
