import json
import math

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score

from benchmarks.private_audit import audit_step
from benchmarks.private_trials import Trial, private_step
from computations.catalogue.privacy import joint, linear_rule, stacked
from computations.catalogue.privacy.losses import LOSSES
from computations.errors import BadInput
from computations.saved_model import read_model
from tests.examples.private_classifier import example
from workers.simulator.simulation import simulate

VARIABLES = {"x": {"type": "features", "bounds": [-1, 1]}, "y": {"type": "category", "levels": ["no", "yes"]}}


def trial(people, **settings):
    """Features that fill a small, off-centre part of their bounds, each on its own scale."""
    rng = np.random.default_rng(3)
    y = (rng.random(people) < 0.35).astype(int)
    x = (rng.normal(size=(people, 5)) + 0.8 * y[:, None]) * [0.02, 0.05, 0.1, 0.03, 0.08] + [-0.7, 0.4, 0, -0.5, 0.2]
    held = np.arange(people) % 4 == 0
    step = private_step(VARIABLES, computation="private-classifier", features="x", label="y", **settings)
    return Trial(step, {s: {"x": x[i::3], "y": y[i::3], "held": held[i::3]} for i, s in enumerate("ABC")}), x, y, held


@pytest.mark.parametrize("loss", LOSSES)
def test_joint_comes_near_the_pooled_fit_without_privacy(seeded_noise, loss):
    run, x, y, held = trial(1800, epsilon=4, loss=loss)
    rule = run.run(joint.train_jointly)[0]
    oracle = LogisticRegression(C=1e6).fit(x[~held], y[~held]).score(x[held], y[held])
    assert np.mean((linear_rule.margins(rule, x[held]) > 0) == y[held]) > oracle - 0.02


def test_noised_scores_are_near_the_exact_ones(seeded_noise):
    run, x, y, held = trial(1800, epsilon=4)
    rule, size = run.run(joint.train_jointly)
    metrics = run.run(lambda sites, parameters: linear_rule.held_out_scores(sites, parameters, rule, size)).metrics
    score = linear_rule.margins(rule, x[held])
    assert metrics["auc"] == pytest.approx(roc_auc_score(y[held], score), abs=0.03)
    assert metrics["macro_f1"] == pytest.approx(f1_score(y[held], score > 0, average="macro"), abs=0.03)


def test_without_its_noise_the_perturbed_objective_is_scikit_learns():
    _, x, y, _ = trial(300, epsilon=1)
    found = stacked.minimise(x * (2 * y - 1)[:, None], LOSSES["logistic"], 0.5, np.zeros(5))
    expected = LogisticRegression(C=2, fit_intercept=False, tol=1e-10, max_iter=1000).fit(x, y).coef_[0]
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("loss", LOSSES.values(), ids=list(LOSSES))
def test_a_loss_has_the_slope_and_curvature_that_the_proof_takes(loss):
    margin = np.linspace(-6, 6, 12001)
    np.testing.assert_allclose(np.gradient(loss.value(margin), margin), loss.slope(margin), atol=1e-3)
    assert np.gradient(loss.slope(margin), margin).max() == pytest.approx(loss.curvature, rel=1e-4)


def test_a_weak_penalty_gets_the_papers_extra_ridge():
    n, c, epsilon = 100, 1, 1
    assert stacked.slack_and_ridge(epsilon, n * 0.1, c) == pytest.approx((1 - math.log(1 + 2 / 10 + 1 / 100), 10))
    extra = c / (n * (math.exp(epsilon / 4) - 1)) - 0.01
    assert stacked.slack_and_ridge(epsilon, n * 0.01, c) == pytest.approx((0.5, n * (0.01 + extra)))


def test_the_objectives_noise_has_a_gamma_length():
    lengths = np.linalg.norm([stacked.objective_noise(6, 0.5) for _ in range(3000)], axis=1)
    assert lengths.mean() == pytest.approx(6 * 2 / 0.5, rel=0.06)  # Eight standard errors.


@pytest.mark.parametrize("settings", [{"rounds": 20}, {"method": "stacked", "lead": "B"}], ids=["joint", "stacked"])
def test_the_saved_model_predicts_new_people(tmp_path, settings):
    study = example(1500, epsilon=200, **settings)
    study.policy = {"epsilon_budget": 200}
    simulate(study.write(tmp_path / "data"), tmp_path / "out")
    assert json.loads((tmp_path / "out/model/result.json").read_text())["metrics"]["auc"] > 0.85
    new = example(500, seed=1).values

    class People:
        subjects = range(500)

        def matrix(self, name):
            return new[name]

    model = read_model(tmp_path / "out/model/model.safetensors")
    assert np.mean(model.predictor()(model, People()).tables[0].columns["predicted"] == new["diagnosis"]) > 0.8


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"epsilon": None}, "epsilon is required"), ({"method": "stacked", "lead": "Z"}, "not a site of the run")],
)
def test_bad_settings_are_named(tmp_path, settings, words):
    study = example(**settings)
    study.steps[0] = {name: value for name, value in study.steps[0].items() if value is not None}
    with pytest.raises(BadInput, match=words):
        simulate(study.write(tmp_path / "data"), tmp_path / "out")


def test_an_audit_passes_the_true_noise_and_catches_half_of_it():
    """With real noise, at a confidence that leaves less than one false alarm in a million."""
    assert audit_step("regression", 10, 1, 500, alpha=1e-7) < 10 < audit_step("regression", 10, 0.5, 500, alpha=1e-7)
