import math
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from computations.catalogue.learning import age_gap, ridge
from computations.errors import BadInput, Refusal
from computations.opening import from_triangle
from computations.sites import Sites
from tests.examples.brain_age import example


def columns(outcome):
    rows = outcome.kept("brain-age.csv")
    numbers = {name: np.array([row[name] for row in rows], float) for name in ("predicted_age", "corrected_gap")}
    return np.array([row["role"] == "held out" for row in rows]), numbers["predicted_age"], numbers["corrected_gap"]


@pytest.mark.parametrize("narrow", [1000, 10], ids=["whole matrices", "conjugate gradients"])
def test_ridge_is_that_of_scikit_learn_in_every_fold(run, monkeypatch, narrow):
    fold_of, members = {}, age_gap.members

    def watched(cohort, fold):
        for row in (rows := members(cohort, fold)):
            fold_of.setdefault(int(cohort.subjects[row][4:]), fold[0])
        return rows

    monkeypatch.setattr(ridge, "NARROW", narrow)
    monkeypatch.setattr(age_gap, "members", watched)
    study = example(people=160, columns=40, folds=3)
    study.values["volumes"][:, 0] = 5
    outcome, x, age = run(study), study.values["volumes"], study.values["age"]
    (held, predicted, _), fold = columns(outcome), np.array([fold_of.get(row, -1) for row in range(160)])

    def pooled(penalty):
        found = np.empty(160)
        for left_out in (fold == one for one in np.unique(fold)):
            rows = ~held & ~left_out
            found[left_out] = (
                make_pipeline(StandardScaler(), Ridge(penalty)).fit(x[rows], age[rows]).predict(x[left_out])
            )
        return found

    best = min(map(pooled, 39 * np.logspace(-4, 2, 13)), key=lambda found: np.abs(found - age)[~held].mean())
    assert len(np.unique(fold)) == 4
    np.testing.assert_allclose(predicted, best, atol=1e-6)
    assert outcome.metrics["mae"] == pytest.approx(np.abs(best - age)[held].mean())
    assert outcome.metrics["cv_mae"] == pytest.approx(np.abs(best - age)[~held].mean())


def test_the_corrected_gap_is_free_of_age_and_serves_a_later_step(run, read_rows):
    study = example(people=300, columns=3)
    ill = np.arange(300) % 4 == 0
    study.values["volumes"][ill] -= 150
    follow = {"name": "effect", "computation": "regression", "outcomes": "gap", "formula": "group"}
    variables = study.variables | {"group": {"type": "category", "levels": ["well", "ill"]}}
    values = {**study.values, "group": np.where(ill, "ill", "well")}
    outcome = run(replace(study, variables=variables, values=values, steps=[*study.steps, follow]))
    effect = read_rows(outcome.folder / "estimates.csv")[1]
    outcome.name = "fit"
    (held, predicted, gap), age = columns(outcome), study.values["age"]
    assert np.corrcoef(predicted - age, age)[0, 1] < -0.3
    assert np.corrcoef(gap[~held], age[~held])[0, 1] == pytest.approx(0, abs=1e-9)
    assert float(effect["estimate"]) == pytest.approx(gap[ill].mean() - gap[~ill].mean()) and float(effect["p"]) < 1e-3


def test_a_network_is_cross_validated_without_a_holdout(run):
    study = example(method="network", folds=2, epochs=12, hidden=[8], learning_rate=0.03, batch=32)
    del study.steps[0]["holdout"]
    outcome = run(study)
    error = np.abs(columns(outcome)[1] - study.values["age"]).mean()
    assert outcome.metrics["mae"] == pytest.approx(error) and error < 0.75 * np.abs(study.values["age"] - 51).mean()


def test_images_predict_age(run):
    study = example(people=90, resolution=6)
    images = np.random.default_rng(0).normal(size=(90, 12, 11, 8)).astype(np.float32)
    images[:, 2:8, 2:8, 2:6] -= study.values["age"][:, None, None, None] / 30
    variables, values = study.variables | {"volumes": {"type": "image"}}, {**study.values, "volumes": images}
    assert run(replace(study, variables=variables, values=values)).metrics["mae"] < 4


def test_folds_of_under_32_people_are_refused(run):
    with pytest.raises(Refusal, match="at least 32"):
        run(example(people=60))


def test_one_age_for_all_is_named(run):
    study = example()
    study.values["age"][:] = 41.3
    with pytest.raises(BadInput, match="age is the same for all"):
        run(study)


@pytest.fixture
def fold_products(monkeypatch):
    """For each fold, the sums of products that the aggregator sees, as a matrix."""
    seen, ask = [], Sites.sum

    async def watched(sites, step, *arguments, **named):
        total = await ask(sites, step, *arguments, **named)
        if step is ridge.fold_products:
            seen.append([from_triangle(fold, math.isqrt(2 * len(fold))) for fold in total])
        return total

    monkeypatch.setattr(Sites, "sum", watched)
    return seen


@pytest.mark.parametrize("usual", [0, 1, 2.5])
def test_an_input_that_singles_one_person_out_is_in_no_product(run, fold_products, usual):
    """Its products, less the other inputs' sums, would be that person's record."""
    study = example(folds=2)
    del study.steps[0]["holdout"]
    study.values["volumes"][:, 2] = usual + (np.arange(150) == 7)
    run(study)
    assert all((fold.any(axis=0) == (np.arange(7) != 2)).all() for fold in fold_products[0])


def test_of_two_sparse_inputs_that_one_person_shares_one_is_in_no_product(run, fold_products):
    study, row = example(people=200, folds=2), np.arange(200)
    del study.steps[0]["holdout"]
    volumes = study.values["volumes"]
    volumes[row > 120, 0], volumes[row < 120, 1] = 0, 0
    outcome = run(study)
    assert all((fold.any(axis=0) == (np.arange(7) != 1)).all() for fold in fold_products[0])
    assert "too few people: 1" in outcome.summary["warnings"][0]
    volumes[:, 0], volumes[:, 1] = row <= 120, row >= 120
    assert not run(study).summary["warnings"]


def test_folds_are_dealt_anew_when_people_join(run, monkeypatch):
    """Otherwise five new people would each be the difference between one fold's sums in two runs."""
    folds, members = [], age_gap.members

    def watched(cohort, fold):
        rows = members(cohort, fold)
        if fold[0] == 0 and len(fold) < 15:
            folds[-1].update(cohort.subjects[row] for row in rows)
        return rows

    monkeypatch.setattr(age_gap, "members", watched)
    for people in (200, 205):
        folds.append(set())
        run(example(people=people))
    assert len(folds[0] ^ folds[1]) > 30
