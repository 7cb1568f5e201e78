import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from statsmodels.stats.multitest import multipletests

from computations.errors import BadInput, Refusal
from computations.study import parse_study
from tests.examples.regression import example


def with_groups(**parameters):
    study = example(people=150, **parameters)
    study.variables["group"] = {"type": "category", "levels": ["control", "mild", "non-responder"]}
    study.values["group"] = np.array(study.variables["group"]["levels"])[np.arange(150) % 3]
    return study


def pooled_fit(found, study, formula, column=0, **options):
    return smf.ols(f"y ~ {formula}", found.people.assign(y=study.values["volumes"][:, column])).fit(
        use_t=True, **options
    )


def ours(name):
    """patsy's spelling of a column as ours."""
    return name.replace("T.", "").replace("Intercept", "intercept").replace("I(age ** 2)", "age^2").replace("np.", "")


def assert_equal_fits(rows, expected, rtol=1e-8):
    rows = rows.loc[[ours(name) for name in expected.params.index]]
    wanted = [expected.params, expected.bse, expected.tvalues, expected.pvalues, *expected.conf_int().T.values]
    assert_allclose(rows[["estimate", "se", "statistic", "p", "ci_low", "ci_high"]].T, wanted, rtol=rtol)
    assert set(rows.df) == {expected.df_resid}
    assert set(rows.n) == {expected.nobs}


@pytest.mark.parametrize(
    ("formula", "theirs"),
    [
        ("age + age^2 + sex * group + site", "age + I(age ** 2) + sex * group + site"),
        ("sex + log(age) - 1", "sex + np.log(age) - 1"),
        ("0 + age", "0 + age"),
    ],
)
def test_estimates_equal_pooled_least_squares(run, formula, theirs):
    found = run(study := with_groups(formula=formula))
    for column in range(4):
        expected = pooled_fit(found, study, theirs, column)
        assert_equal_fits(found.table().loc[f"volumes_{column}"], expected)
    assert_allclose(found.table("fit", ["outcome"]).residual_sd.iloc[-1], expected.scale**0.5)


def test_columns_come_in_the_documented_order_and_are_adjusted_for_each_term(run):
    table = run(example()).table().reset_index()
    assert list(table)[:10] == ["outcome", "term", "estimate", "se", "statistic", "df", "p", "p_fdr", "n", "note"]
    for _, rows in table.groupby("term"):
        assert_allclose(rows.p_fdr, multipletests(rows.p, method="fdr_bh")[1])
        assert_allclose(rows.p_holm, multipletests(rows.p, method="holm")[1])


def test_badly_scaled_terms_and_outcomes_keep_their_digits(run):
    study = example(formula="age + age^2 + sex")
    age, volumes = study.values["age"], study.values["volumes"]
    study.values["age"], study.values["volumes"] = 1.5e6 + 1e4 * age, volumes * [1e-12, 1, 1e5, 1] + [0, 1e9, 0, 0]
    found = run(study)
    for column, unit in enumerate([1e-12, 1, 1e5]):
        expected = smf.ols("y ~ a + I(a ** 2) + sex", found.people.assign(y=volumes[:, column], a=age)).fit()
        rows = found.table().loc[f"volumes_{column}"]
        assert_allclose(rows.loc["age^2", "estimate"], expected.params["I(a ** 2)"] * unit / 1e8, rtol=1e-7)
        assert_allclose(rows.loc["sex[female]", "statistic"], expected.tvalues["sex[T.female]"], rtol=1e-7)


def test_ridge_equals_scikit_learn_even_for_a_collinear_design(run):
    study = example(formula="age + months + sex", ridge=30)
    study.variables["months"], study.values["months"] = {"type": "number"}, 12 * study.values["age"]
    found = run(study)
    x = np.column_stack([study.values["age"], study.values["months"], study.values["sex"] == "female"])
    expected = Ridge(30).fit(x, study.values["volumes"])
    assert_allclose(found.table().estimate, np.column_stack([expected.intercept_, expected.coef_]).ravel(), rtol=1e-6)


def test_a_collinear_design_is_bad_input_that_names_the_terms(commissure, tmp_path):
    study = example(formula="age + sex + months")
    study.variables["months"], study.values["months"] = {"type": "number"}, 12 * study.values["age"]
    status, _, error = commissure("simulate", study.write(tmp_path), "--out", tmp_path / "out")
    assert status == 2
    assert "months is a combination of age" in error


def test_outcomes_that_cannot_be_estimated_keep_their_rows_and_say_why(run):
    study = example()
    volumes, few = study.values["volumes"], np.arange(90) < 4
    study.values["volumes"] = np.column_stack(
        [volumes[:, 0], np.full(90, 0.1), few * 7.0, ~few, 3 * study.values["age"]]
    )
    found = run(study)
    table = found.table()
    assert_equal_fits(table.loc["volumes_0"], pooled_fit(found, study, "age + sex"))
    assert_allclose(table.loc["volumes_0"].p_fdr, table.loc["volumes_0"].p)
    for column, reason in enumerate(["the same for everyone", "withheld", "withheld", "explain it exactly"], 1):
        rows = table.loc[f"volumes_{column}"]
        assert len(rows) == 3
        assert rows.note.str.contains(reason).all()
        assert rows.drop(columns=["n", "note"]).isna().all(axis=None)
    assert "nan" not in (found.folder / "estimates.csv").read_text().lower()


def test_values_too_small_for_the_secure_sum_are_noted_and_not_misreported(run):
    study = example()
    study.values["volumes"][:, 0] *= 1e-19
    table = run(study).table()
    assert table.loc["volumes_0"].note.str.contains("vary too little").all()
    assert table.loc["volumes_0"].estimate.isna().all()


def test_a_person_with_many_visits_counts_once_towards_an_outcome(run):
    study = example(people=1200)
    study.person = np.arange(1200) // 3
    study.values["volumes"][12:, 0] = 0
    study.values["volumes"][15:, 1] = 0
    notes = run(study).table().note
    assert notes["volumes_0"].str.contains("withheld").all()
    assert notes.drop("volumes_0").isna().all()


def test_a_site_keeps_its_own_fit_without_the_terms_that_it_cannot_estimate(run):
    study = example(formula="age + sex + site")
    sites = np.arange(90) % 3
    study.values["sex"][sites == 1] = "male"
    found = run(study, sites)
    people = found.people.assign(y=study.values["volumes"][:, 0])
    kept = found.folder.parent / "sites/B/fit"
    own = pd.read_csv(kept / "estimates.csv", index_col=[0, 1])
    assert_equal_fits(own.loc["volumes_0"], smf.ols("y ~ age", people[sites == 1]).fit())
    residuals = smf.ols("y ~ age + sex + site", people).fit().resid[sites == 1]
    assert_allclose(pd.read_csv(kept / "fit.csv").pooled_rmse[0], np.sqrt(np.mean(residuals**2)))
    assert "cannot estimate sex[female]" in (kept / "report.html").read_text(encoding="utf-8")


CONTRASTS = {
    "between": "group[mild] - group[Non-Responder]",
    "ill": {"group[mild]": 0.5, "group[non-responder]": 0.5, "group[control]": -1},
    "women at 50": "sex[female] + 50 * sex[female]:age",
    "any_group": "group",
    "any_age": ["age", "age:sex[female]"],
}


@pytest.mark.parametrize("robust", [False, "HC0", "HC1", "HC2", True])
def test_contrasts_equal_statsmodels_with_every_kind_of_error(run, robust):
    found = run(study := with_groups(formula="group + age * sex", contrasts=CONTRASTS, robust=robust))
    kind = {False: "nonrobust", True: "HC3"}.get(robust, robust)
    expected = pooled_fit(found, study, "group + age * sex", 2, cov_type=kind)
    rows, joint = found.table().loc["volumes_2"], found.table("f_tests", ["outcome", "contrast"]).loc["volumes_2"]
    assert_equal_fits(rows, expected)
    unit = pd.DataFrame(np.eye(6), columns=map(ours, expected.params.index))
    mild, worst, slope = unit["group[mild]"], unit["group[non-responder]"], unit["age:sex[female]"]
    for name, weights in zip(
        CONTRASTS, [mild - worst, (mild + worst) / 2, unit["sex[female]"] + 50 * slope], strict=False
    ):
        test = expected.t_test(weights.to_numpy())
        assert_allclose(rows.loc[name, ["estimate", "p"]].to_numpy(float), [test.effect[0], test.pvalue])
    for name, weights in [("any_group", [mild, worst]), ("any_age", [unit.age, slope])]:
        test = expected.f_test(np.array(weights))
        assert_allclose(joint.loc[name, ["f", "df1", "df2", "p"]].to_numpy(float), [test.fvalue, 2, 144, test.pvalue])


def test_robust_errors_are_refused_where_two_terms_share_few_people(run):
    study, sites = example(formula="sex + site", robust="HC3"), np.arange(90) % 3
    study.values["sex"][np.flatnonzero((sites == 1) & (study.values["sex"] == "female"))[2:]] = "male"
    with pytest.raises(Refusal, match=r"sex\[female\] and site\[B\]"):
        run(study, sites)


def test_cohens_d_without_covariates_is_the_standardised_difference(run):
    found = run(study := example(formula="sex"))
    women, men = (study.values["volumes"][study.values["sex"] == sex, 0] for sex in ("female", "male"))
    sd = np.sqrt((women.var() * len(women) + men.var() * len(men)) / 90)
    d, se = found.table().loc[("volumes_0", "sex[female]"), ["cohens_d", "cohens_d_se"]]
    assert_allclose(d, (women.mean() - men.mean()) / sd)
    assert_allclose(se, np.sqrt(90 / (len(women) * len(men)) + d**2 / 176))
    assert np.isnan(found.table().loc[("volumes_0", "intercept"), "cohens_d"])


def test_cohens_d_of_a_level_counts_only_it_and_the_reference(run):
    row = run(with_groups(formula="age + group")).table().loc[("volumes_0", "group[mild]")]
    assert_allclose(row.cohens_d, row.statistic * 100 / (50 * np.sqrt(146)))


def test_a_spline_fits_like_a_natural_cubic_spline_on_the_same_knots(run):
    found = run(study := example(formula="sex + spline(age, 25, 40.5, 55, 70)"))
    basis = patsy.dmatrix("cr(age, knots=[40.5, 55], lower_bound=25, upper_bound=70) - 1", found.people)
    female, y = study.values["sex"] == "female", study.values["volumes"][:, 0]
    expected, without = (
        sm.OLS(y, np.column_stack([female, basis])).fit(),
        sm.OLS(y, sm.add_constant(female * 1.0)).fit(),
    )
    assert_allclose(found.table().loc[("volumes_0", "sex[female]"), "statistic"], expected.tvalues[0])
    assert_allclose(found.table("f_tests", ["outcome"]).f.iloc[0], expected.compare_f_test(without)[0])
    assert "volumes_0 by age" in [figure["title"] for figure in found.summary["figures"]]


def test_per_outcome_deletion_fits_each_outcome_on_those_who_have_it(run):
    study = example(formula="age + sex", missing="per-outcome", contrasts={"both": ["age", "sex"]})
    volumes = study.values["volumes"] = np.column_stack([study.values["volumes"]] * 2)
    female = study.values["sex"] == "female"
    volumes[:7, 1] = volumes[40:70, 2] = volumes[np.flatnonzero(female)[3:], 3] = volumes[female, 4] = np.nan
    volumes[np.r_[np.flatnonzero(female), np.flatnonzero(~female)[6:]], 5] = volumes[:, 6] = np.nan
    volumes[:, 7] = np.where(np.arange(90) < 20, np.nan, 0.3)
    study.values["volumes"] = np.where(np.isnan(volumes), "", volumes.astype(object))
    found = run(study)
    table = found.table()
    for column in range(3):
        expected = smf.ols("y ~ age + sex", found.people.assign(y=volumes[:, column])).fit()
        assert_equal_fits(rows := table.loc[f"volumes_{column}"], expected)
        assert_allclose(found.table("f_tests", ["outcome"]).f.iloc[column], expected.fvalue)
    women = female[np.isfinite(volumes[:, 2])].sum()
    t = rows.loc["sex[female]", "statistic"]
    assert_allclose(rows.loc["sex[female]", "cohens_d"], t * 60 / np.sqrt(women * (60 - women) * 57))
    for column, reason in {3: "withheld", 4: "collinear", 5: "withheld", 7: "same for everyone"}.items():
        assert table.loc[f"volumes_{column}"].note.str.contains(reason).all()
        assert table.loc[f"volumes_{column}"].estimate.isna().all()
    assert table.loc["volumes_5"].n.isna().all()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"contrasts": {"x": "height"}}, '"height" is not in the model'),
        ({"contrasts": {"x": "age sex"}}, "cannot read"),
        ({"contrasts": {"x": "__import__('os')"}}, "not in the model"),
        ({"contrasts": {"x": "sex[male]"}}, "all zero"),
        ({"contrasts": {"x": {}}}, "all zero"),
        ({"contrasts": {"x": ["age", "2 * age"]}}, "follows from the others"),
        ({"contrasts": {"age": "age"}}, "is a term of the model"),
        ({"formula": "age + site", "contrasts": {"x": "age - site"}}, "several columns"),
        ({"formula": "age + site", "per_site": "site"}, "per_site"),
        ({"per_site": "height"}, "per_site"),
        ({"ridge": 1, "robust": "HC3"}, "cannot be used in one step"),
        ({"random_field": True}, "applies to images"),
        ({"formula": "spline(sex, 1, 2, 3)"}, "number is needed"),
    ],
)
def test_wrong_settings_are_named_before_any_site_hears_of_them(parameters, message):
    study = example(**parameters)
    with pytest.raises(BadInput, match=message):
        parse_study({"name": "x", "variables": study.variables, "steps": study.steps})
