from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from computations.result_files import read_summary
from tests.examples.rbm import example


def units(outcome):
    return np.array([list(row.values())[1:] for row in outcome.kept("features.csv")], float)


def test_hidden_units_recover_a_planted_cause_for_a_private_classifier(run):
    study = example(people=240, components=10, epochs=25, learning_rate=0.02)
    private = {"name": "private", "computation": "private-classifier", "features": "units", "label": "group"}
    outcome = run(replace(study, steps=[*study.steps, private | {"epsilon": 5, "holdout": 0.25}]))
    assert outcome.summary["privacy"]["epsilon"] == 5
    assert "not differentially private (compress)" in (outcome.root / "out/report.html").read_text("utf-8")
    outcome.name = "compress"
    assert (
        LogisticRegression().fit(units(outcome), study.values["group"]).score(units(outcome), study.values["group"])
        > 0.9
    )
    assert read_summary(outcome.root / "out/compress")["metrics"]["training_error"] < 0.5


def test_images_are_compressed_to_50_units_that_do_not_saturate(run):
    study, rng = example(people=80, epochs=15), np.random.default_rng(0)
    del study.steps[0]["components"]
    images, second = rng.normal(size=(80, 12, 12, 12)).astype(np.float32), study.values["group"] == "b"
    images[second, :6, :6] += 1
    variables, values = study.variables | {"volumes": {"type": "image"}}, {**study.values, "volumes": images}
    found = units(run(replace(study, variables=variables, values=values)))
    assert found.shape == (80, 50) and found.mean() == pytest.approx(0.5, abs=0.2)
    assert np.mean((found > 0.01) & (found < 0.99)) > 0.8
    assert LogisticRegression().fit(found[:40], second[:40]).score(found[40:], second[40:]) > 0.95
