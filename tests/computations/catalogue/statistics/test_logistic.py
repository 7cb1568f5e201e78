import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from computations.errors import BadInput, Refusal
from tests.examples.logistic import example

NUMBERS = ["estimate", "se", "statistic", "p"]


def pooled_fit(people, formula):
    return smf.logit(f"y ~ {formula}", people.assign(y=(people.diagnosis == "patient") * 1)).fit(disp=0, tol=1e-12)


def assert_equal_fits(table, expected, rtol=1e-7):
    names = [name.replace("T.", "").replace("Intercept", "intercept") for name in expected.params.index]
    wanted = [expected.params, expected.bse, expected.tvalues, expected.pvalues]
    assert_allclose(table.loc["diagnosis"].loc[names, NUMBERS].T, wanted, rtol=rtol)


def test_log_odds_equal_the_pooled_fit(run):
    study = example(people=300, formula="age * sex + site", contrasts={"sites": "site"})
    study.values["age"] = 1e6 + 1e4 * study.values["age"]
    found = run(study)
    expected, table = pooled_fit(found.people, "age * sex + site"), found.table()
    assert_equal_fits(table, expected)
    odds = table.loc[("diagnosis", "site[B]"), ["odds_ratio_low", "odds_ratio_high"]]
    assert_allclose(odds.to_numpy(float), np.exp(expected.conf_int().loc["site[T.B]"]))
    fit = found.table("fit", ["n"]).loc[300]
    assert_allclose(fit[["log_likelihood", "aic", "p"]], [expected.llf, expected.aic, expected.llr_pvalue], rtol=1e-5)
    joint = expected.wald_test("site[T.B], site[T.C]", scalar=True)
    assert_allclose(found.table("f_tests", ["contrast"]).p, joint.pvalue)


def test_complete_separation_is_reported_and_gives_no_numbers(run):
    study = example()
    study.values["diagnosis"] = np.where(study.values["age"] > 50, "patient", "control")
    found = run(study)
    assert found.table().note.str.contains("separation").all()
    assert found.table()[NUMBERS].isna().all(axis=None)
    assert "separation" in found.summary["warnings"][0]
    assert "model.safetensors" not in found.summary["files"]


def test_a_group_without_events_loses_only_its_own_term(run):
    study = example(people=240, formula="age + sex + treated")
    treated = study.values["treated"] = np.where(np.arange(240) < 40, "yes", "no")
    study.variables["treated"] = {"type": "category", "levels": ["no", "yes"]}
    study.values["diagnosis"][treated == "yes"] = "control"
    found = run(study)
    lost = found.table().loc[("diagnosis", "treated[yes]")]
    assert "separation" in lost.note
    assert lost[NUMBERS].isna().all()
    assert_equal_fits(found.table(), pooled_fit(found.people[treated == "no"], "age + sex"), rtol=1e-6)


def test_three_events_in_a_group_are_refused(run):
    study = example()
    women_ill = (study.values["sex"] == "female") & (study.values["diagnosis"] == "patient")
    study.values["diagnosis"][np.flatnonzero(women_ill)[3:]] = "control"
    with pytest.raises(Refusal, match=r"one class of diagnosis in sex\[female\]"):
        run(study)


def test_a_number_is_an_outcome_only_if_it_is_0_or_1(run):
    study = example()
    expected = run(study).table()
    study.variables["diagnosis"], study.values["diagnosis"] = (
        {"type": "number"},
        (study.values["diagnosis"] == "patient") * 1,
    )
    assert_allclose(run(study).table().estimate, expected.estimate)
    study.values["diagnosis"] += 1
    with pytest.raises(BadInput, match="other than 0 and 1"):
        run(study)
    study.values["diagnosis"] *= 0
    with pytest.raises(BadInput, match="same for everyone"):
        run(study)
