"""A private step sends nothing without noise, and no more than its budget."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import norm

from computations.catalogue.privacy import private_summaries
from computations.contract import site_step
from computations.private import concentration, noise_sd
from computations.sites import Sites, Thresholds
from computations.values import noised, noised_total, perturbed
from tests.centre import PRIVATE, TABLE, Centre, refused
from workers.protocol.secure_sum import Total, make_share
from workers.site.gate import noise

BUDGET = SimpleNamespace(epsilon=1.0, delta=1e-6, holdout=0.25)


def cohort(person, sites=3, held=None, parameters=BUDGET):
    return SimpleNamespace(
        person=np.array(person, int),
        roster="ABCDEFG"[:sites],
        parameters=parameters,
        cached=lambda key, compute: held if key == "opening.held_out" else compute(),
    )


@pytest.fixture
def scales(monkeypatch):
    """Takes the noise away, and lists the scales that were asked for."""
    asked = []
    monkeypatch.setattr(noise, "discrete_gaussian", lambda steps, scale: asked.append(scale / noise.GRID) or steps)
    return asked


def rogue(monkeypatch, tmp_path, declaration, function, step=PRIVATE):
    monkeypatch.setattr(private_summaries, "SITE_STEPS", (declaration("anything")(function),))
    run = Centre(tmp_path).open(step).until("noised_summaries")
    return lambda: run.send(run.forged(private_summaries.SITE_STEPS[0].name))


@pytest.mark.parametrize(
    ("declaration", "function"),
    [
        (site_step.sum, lambda c: c.number("age").sum()),
        (site_step.sum, lambda c: (noised(c.matrix("age"), 1, 0.5), len(c))),
        (site_step.sum, lambda c: perturbed(c.number("age")[:1], 1)),
        (site_step.count, lambda c: perturbed(np.zeros(1), 1)),
        (site_step.collect, lambda c: c.number("age").mean()),
        (site_step.sum, lambda c: noised(c.matrix("age"), 1, -1)),
        (site_step.sum, lambda c: noised(c.matrix("age"), 0, 1)),
        (site_step.sum, lambda c: noised_total(np.array([np.nan]), 1, 1)),
        (site_step.each, lambda c: c.rules.require_update(len(c))),
    ],
)
def test_a_computation_cannot_send_an_exact_value_under_epsilon(monkeypatch, tmp_path, declaration, function):
    ask = rogue(monkeypatch, tmp_path, declaration, function)
    with refused("noise"):
        ask()


def test_the_portal_cannot_ask_past_the_steps_epsilon(tmp_path):
    step = {"name": "svm", "computation": "private-classifier", "features": "age", "label": "sex", "epsilon": 1}
    centre = Centre(tmp_path)
    run = centre.open(step).until("training_people")
    run.send(run.forged("scaling.feature_sums", "centre", np.zeros(1), 1.0, 0.6))
    centre.restart()
    with refused("epsilon_budget", "spent its epsilon"):
        run.send(run.forged("scaling.feature_sums", "centre", np.zeros(1), 1.0, 0.6, round=4))


def test_training_and_held_out_people_have_a_budget_each():
    def spend(*parts, parameters=BUDGET):
        noise.spend(None, [noised(np.zeros((0, 1)), 1, share, among) for share, among in parts], "sum", parameters)

    spend((0.3, "everyone"), (0.7, "training"), (0.7, "held out"))
    with refused("epsilon_budget"):
        spend((0.3, "everyone"), (0.71, "held out"))
    with refused("epsilon_budget"):
        spend((0.7, "training"), (0.7, "held out"), parameters=SimpleNamespace(epsilon=1.0))


def test_half_of_rho_leaves_less_than_half_of_epsilon():
    spent = noise.spend(None, noised_total(np.zeros(1), 1, 0.5), "sum", BUDGET)
    noise.spend(spent, perturbed(np.zeros(1), 0.3), "collect", BUDGET)
    with refused("epsilon_budget"):
        noise.spend(spent, perturbed(np.zeros(1), 0.5), "collect", BUDGET)


def test_what_spends_nothing_is_sent_as_zeros():
    assert noise.add_noise(perturbed(np.ones(2), 0), cohort([]), 1).tolist() == [0, 0]


def test_each_person_is_clipped_over_all_their_rows(scales):
    rows = np.array([[3, 0], [0, 4], [0.5, 0], [np.nan, np.inf], [1e200, 1e200]])
    sent = noise.add_noise(noised(rows, 2, 1), cohort([0, 0, 1, 2, 3]), 1)
    np.testing.assert_allclose(sent.values, [1.2 + 0.5, 1.6], atol=1e-6)


def test_the_rows_of_a_part_are_matched_to_their_people(scales):
    held = np.array([True, False, False, True])
    sent = noise.add_noise(noised(np.ones(2), 1, 1, "training"), cohort([0, 1, 1, 2], held=held), 1)
    assert sent.values == 1


@pytest.mark.parametrize(("sites", "colluders"), [(3, 1), (3, 2), (7, 1), (7, 0)])
def test_the_sites_that_do_not_collude_add_up_to_the_whole_variance(scales, sites, colluders):
    noise.add_noise(noised_total(np.zeros(4), 5, 0.25), cohort([], sites), colluders)
    assert 1 <= (sites - colluders) * scales[0] ** 2 * 2 * 0.25 * concentration(1.0, 1e-6) < 1.0001


@pytest.mark.parametrize("epsilon", [0.1, 1, 10])
def test_the_accountant_is_on_the_safe_side_of_the_exact_gaussian_curve(epsilon):
    """Balle and Wang (2018), theorem 8."""

    def delta(sd):
        return norm.cdf(0.5 / sd - epsilon * sd) - math.exp(epsilon) * norm.cdf(-0.5 / sd - epsilon * sd)

    sd = 1 / math.sqrt(2 * concentration(epsilon, 1e-6))
    assert delta(sd) < 1e-6 < delta(0.85 * sd)


def test_the_total_has_the_noise_that_the_coordinator_expects_and_stays_on_the_grid():
    keys, total, steps = [b"0" * 32, b"1" * 32, b"2" * 32], Total(), 0
    for site in range(3):
        sent = noise.add_noise(noised_total(np.zeros(3000), 0.7, 0.5), cohort([]), 1)
        steps += np.rint(sent.values / 0.7 * noise.GRID)
        total.add("", *make_share(sent, [(keys[site], True), (keys[site - 1], False)]))
    np.testing.assert_allclose(total.value() / 0.7 * noise.GRID, steps, rtol=0, atol=1e-4)
    expected = noise_sd(Sites("ABC", {}, Thresholds(), 0, None), BUDGET, 0.7, 0.5)
    assert total.value().std() == pytest.approx(expected, rel=0.1)  # Over seven standard errors.


def test_the_strictest_site_sets_how_many_colluders_all_withstand(tmp_path, scales):
    Centre(tmp_path / "one").run(PRIVATE)
    usual = sorted(scales)
    scales.clear()
    Centre(tmp_path / "two", colluders=2).run(PRIVATE)
    np.testing.assert_allclose(sorted(scales), np.sqrt(2) * np.array(usual))


def test_the_noise_does_not_come_from_the_runs_seed(tmp_path):
    centre = Centre(tmp_path)
    first, second = (centre.open(PRIVATE).until("noised_summaries").advance()["numbers"]["age"][2] for _ in "12")
    assert not np.array_equal(first, second)


@pytest.mark.parametrize("last", [-1, 2])
def test_a_private_step_does_not_betray_a_small_or_empty_cohort(tmp_path, last):
    where = {"where": {"rank": [-5, last]}, "epsilon": 1}
    svm = {"name": "svm", "computation": "private-classifier", "features": "age", "label": "sex", "rounds": 2}
    fit = {"name": "fit", "computation": "regression", "outcomes": "volume", "formula": "age + sex"}
    steps = [TABLE | {"by": "sex"}, fit, svm, svm | {"name": "stack", "method": "stacked"}]
    assert Centre(tmp_path).run(*(step | where for step in steps)).privacy["epsilon"] == 1


def test_a_private_step_reports_no_progress(tmp_path):
    centre, heard = Centre(tmp_path), []
    run = centre.open(PRIVATE).until("noised_summaries")
    working = centre.nodes["A"]._runs[run.plan.run]._cohort
    centre.nodes["A"].handle(run.request(), heard.append)
    working.progress(0.5)
    assert heard == []


@pytest.mark.parametrize("guess", [29, 30])
def test_the_shape_of_an_argument_cannot_test_a_guess_of_the_count(tmp_path, guess):
    step = {"name": "svm", "computation": "private-classifier", "features": "age", "label": "sex", "epsilon": 1}
    run = Centre(tmp_path).open(step | {"holdout": 1e-12}).until("training_people")
    with pytest.raises(ValueError, match="cannot reshape"):
        run.send(run.forged("scaling.feature_sums", "centre", np.zeros((guess, 1)), 1.0, 0.1))


def test_a_private_step_is_judged_on_the_size_of_the_whole_dataset(tmp_path):
    with refused("min_cohort", "dataset of at least 31"):
        Centre(tmp_path, min_cohort=31).run(PRIVATE)
