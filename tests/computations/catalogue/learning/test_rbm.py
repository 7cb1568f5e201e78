from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from computations.catalogue.learning.learner import Noise
from computations.catalogue.learning.rbm import Machine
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


def test_the_gradient_is_that_of_contrastive_divergence_step_by_step():
    rng, noise = np.random.default_rng(0), Noise(np.arange(9, dtype=np.uint64), 1)
    inputs, matrix, hidden_bias, bias = (rng.normal(0, 0.2, shape) for shape in ((9, 1200), (4, 1200), 4, 1200))
    shapes = {"hidden.weight": (4, 1200), "hidden.bias": (4,), "visible.bias": (1200,)}
    weights = np.concatenate([matrix.ravel(), hidden_bias, bias])
    gradient, loss = Machine(shapes, inputs.__getitem__).gradient(weights, np.arange(9), noise)
    visible = inputs / 2
    hidden = expit(visible @ matrix.T + hidden_bias)
    rebuilt = (noise.uniform(0, 4) < hidden) @ matrix + bias
    dreamt = expit(rebuilt @ matrix.T + hidden_bias)
    expected = [(dreamt.T @ rebuilt - hidden.T @ visible).ravel(), (dreamt - hidden).sum(0), (rebuilt - visible).sum(0)]
    np.testing.assert_allclose(gradient, np.concatenate(expected), atol=1e-12)
    assert loss == pytest.approx(((inputs - 2 * (hidden @ matrix + bias)) ** 2).mean(axis=1).sum())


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
