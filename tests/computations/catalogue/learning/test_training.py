"""The loop against plain torch on the pooled data, given the same first weights and batches."""

import itertools
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from computations.catalogue.learning import lbfgs
from computations.catalogue.learning.learner import Noise
from computations.catalogue.learning.neural_network import NeuralNetwork
from computations.catalogue.learning.perceptron import Perceptron, perceptron_shapes
from computations.catalogue.learning.shards import BUCKETS, Shards
from computations.errors import BadInput, Refusal
from computations.saved_model import read_model
from tests.examples.neural_network import example

torch = pytest.importorskip("torch")
RATE, DECAY = 0.01, 0.05
PLAIN = {"batch": 32, "dropout": 0, "patience": 0, "learning_rate": RATE, "weight_decay": DECAY}


@pytest.fixture
def batches(monkeypatch):
    """Records, by round and site, the first weights and the example's rows in each batch."""
    seen, learner = defaultdict(lambda: defaultdict(list)), NeuralNetwork.learner

    def watched(parameters, cohort):
        class Watched(Perceptron):
            def gradient(self, weights, rows, noise):
                seen[noise.seed][cohort.site].append((weights.copy(), [int(cohort.subjects[r][4:]) for r in rows]))
                return super().gradient(weights, rows, noise)

        return Watched(**vars(learner(parameters, cohort)))

    monkeypatch.setattr(NeuralNetwork, "learner", watched)
    return seen


def pooled_steps(study, trained_on, start, steps, proximal=0):
    x = torch.tensor(StandardScaler().fit(study.values["volumes"][trained_on]).transform(study.values["volumes"]))
    y = torch.tensor(study.values["diagnosis"] == "patient").long()
    network = torch.nn.Sequential(torch.nn.Linear(6, 5), torch.nn.ReLU(), torch.nn.Linear(5, 2)).double()
    torch.nn.utils.vector_to_parameters(torch.tensor(start), network.parameters())
    weights, biases = list(network.parameters())[::2], list(network.parameters())[1::2]
    adam = torch.optim.Adam([{"params": weights, "weight_decay": DECAY}, {"params": biases}], RATE)
    for rows in steps:
        adam.zero_grad()
        drift = torch.nn.utils.parameters_to_vector(network.parameters()) - torch.tensor(start)
        (torch.nn.functional.cross_entropy(network(x[rows]), y[rows]) + proximal / 2 * drift @ drift).backward()
        adam.step()
    return torch.nn.utils.parameters_to_vector(network.parameters()).detach().numpy()


def saved_weights(outcome):
    arrays = read_model(outcome.folder / "model.safetensors").arrays
    return np.concatenate([arrays[name].ravel() for name in perceptron_shapes([6, 5, 2])])


def with_role(outcome, role):
    return [row for row, kept in enumerate(outcome.kept("predictions.csv")) if kept["role"] == role]


def test_summed_gradients_follow_pooled_training(run, batches):
    study = example(people=200, epochs=10, **PLAIN)
    outcome = run(study, study.split([1, 3, 6]))
    steps = [[row for ((_, rows),) in by_site.values() for row in rows] for by_site in batches.values()]
    start = next(iter(next(iter(batches.values())).values()))[0][0]
    expected = pooled_steps(study, with_role(outcome, "training"), start, steps)
    assert len(steps) >= 30 and np.abs(expected - start).max() > 0.1
    np.testing.assert_allclose(saved_weights(outcome), expected, atol=1e-8)


def test_by_default_every_gradient_covers_everyone_and_leads_to_the_pooled_optimum(run, batches, monkeypatch):
    """Without hidden units the optimum is that of logistic regression, whose slopes two outputs share out."""
    monkeypatch.setattr(lbfgs, "_LEAST_GAIN", 1e-12)
    study = example(hidden=[], epochs=25, weight_decay=DECAY)
    outcome = run(study, study.split([1, 3, 6]))
    (by_site,), trained_on = batches.values(), with_role(outcome, "training")
    assert all(
        sorted(row for _, rows in step for row in rows) == trained_on for step in zip(*by_site.values(), strict=True)
    )
    x = StandardScaler().fit(study.values["volumes"][trained_on]).transform(study.values["volumes"])
    pooled = LogisticRegression(C=2 / DECAY / len(trained_on), tol=1e-10).fit(
        x[trained_on], study.values["diagnosis"][trained_on]
    )
    found = [float(row["p[patient]"]) for row in outcome.kept("predictions.csv")]
    np.testing.assert_allclose(found, pooled.predict_proba(x)[:, 1], atol=1e-5)


def test_the_default_network_learns_an_interaction_in_few_rounds(run):
    study = example(people=400)
    study.steps[0] = {name: value for name, value in study.steps[0].items() if name not in ("epochs", "hidden")}
    volumes = study.values["volumes"]
    study.values["diagnosis"][:] = np.where((volumes[:, 2] - 50) * (volumes[:, 3] - 50) > 0, "patient", "control")
    outcome = run(study)
    assert outcome.metrics["auc"] > 0.95 and outcome.summary["rounds"] < 50


@pytest.mark.parametrize(("strategy", "proximal"), [("fedavg", 0), ("fedprox", 2)])
def test_local_steps_average_the_sites_by_their_size(run, batches, strategy, proximal):
    study = example(epochs=1, local_epochs=2, strategy=strategy, proximal=2, **PLAIN | {"batch": 8})
    outcome = run(study, study.split([2, 3, 6]))
    (by_site,), trained_on = batches.values(), with_role(outcome, "training")
    own = [pooled_steps(study, trained_on, s[0][0], [rows for _, rows in s], proximal) for s in by_site.values()]
    sizes = [sum(len(rows) for _, rows in steps) for steps in by_site.values()]
    np.testing.assert_allclose(saved_weights(outcome), np.average(own, axis=0, weights=sizes), atol=1e-8)


def test_batches_hold_32_whole_people_and_never_differ_by_a_few(run, batches):
    person = np.arange(240) // 2
    outcome = run(replace(example(people=240, epochs=6, batch=32), person=person))
    steps = [{row for ((_, rows),) in by_site.values() for row in rows} for by_site in batches.values()]
    people = [set(person[list(rows)]) for rows in steps]
    assert all(len(who) >= 32 and len(rows) == 2 * len(who) for who, rows in zip(people, steps, strict=True))
    assert not any(0 < len(one ^ other) < 5 for one, other in itertools.combinations(people, 2))
    assert not set(person[with_role(outcome, "held out")]) & set().union(*people)


@pytest.mark.parametrize(("labelled", "guessed"), [(33, 0), (47, 3), (500, 9), (20_000, 700)])
def test_every_shard_holds_a_cell(labelled, guessed):
    people = np.array([np.random.default_rng(0).multinomial(n, [1 / BUCKETS] * BUCKETS) for n in (labelled, guessed)])
    shards = Shards.of({"people": people, "rows": people, "unlabelled": 0, "held_out": 0}, 5)
    assert shards.people.min() >= 5 and shards.people.sum() == labelled + guessed * (guessed >= 5)


def test_fewer_than_32_training_people_are_refused(run):
    with pytest.raises(Refusal, match="at least 32 people"):
        run(example(people=45, holdout=0.5))


def test_a_site_can_ask_for_larger_batches(run, batches):
    run(replace(example(epochs=1, patience=0, batch=32), policy={"min_update": 50}))
    assert min(sum(len(rows) for ((_, rows),) in by_site.values()) for by_site in batches.values()) >= 50


def test_a_small_batch_is_never_released(run):
    with pytest.raises(BadInput, match="a released gradient covers at least 32"):
        run(example(batch=8, strategy="gradients"))
    assert "local batches of 8" in run(example(batch=8)).summary["methods"]


def test_training_on_noise_stops_early(run):
    study = example(epochs=200, patience=2, learning_rate=0.05)
    study.values["volumes"][:] = np.random.default_rng(1).normal(size=(150, 6))
    assert run(study).summary["rounds"] < 60


def test_a_perceptron_has_the_gradient_of_its_loss_under_dropout():
    rng, rows = np.random.default_rng(0), np.arange(7)
    network = Perceptron(perceptron_shapes([3, 6, 4, 3]), rng.normal(size=(7, 3)).__getitem__, rows % 3, dropout=0.3)
    weights, noise = rng.normal(size=67), Noise(rows.astype(np.uint64), 1)
    losses = [[network.gradient(weights + sign * 1e-6 * e, rows, noise)[1] for sign in (1, -1)] for e in np.eye(67)]
    np.testing.assert_allclose(network.gradient(weights, rows, noise)[0], -np.diff(losses)[:, 0] / 2e-6, atol=1e-6)


def test_each_row_is_clipped_on_its_own():
    rng, rows = np.random.default_rng(0), np.arange(9)
    network = Perceptron(perceptron_shapes([3, 4, 2]), rng.normal(size=(9, 3)).__getitem__, rows % 2)
    weights, shares = rng.normal(size=26), rng.random(9)
    each = np.array([network.gradient(weights, rows[[row]], None)[0] for row in rows])
    lengths = np.linalg.norm(each, axis=1)
    assert lengths.min() < 1.5 < lengths.max()
    expected = (shares * np.minimum(1, 1.5 / lengths)) @ each
    np.testing.assert_allclose(network.clipped_gradient(weights, rows, 1.5, shares), expected)


def test_noise_is_uniform_and_belongs_to_the_row():
    keys = np.arange(200, dtype=np.uint64) << np.uint64(16)
    draws = Noise(keys, 3).uniform(0, 500)
    np.testing.assert_array_equal(Noise(keys[[7]], 3).uniform(0, 500)[0], draws[7])
    assert np.histogram(draws, 10, (0, 1))[0] == pytest.approx(10_000, rel=0.04)
    assert np.abs(np.corrcoef(draws) - np.eye(200)).max() < 0.25
