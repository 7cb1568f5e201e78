import warnings

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import linalg, stats

from computations.catalogue.statistics import reml
from computations.errors import BadInput, Refusal
from computations.study import parse_study
from tests.examples import regression
from tests.examples.mixed_effects import example

TERMS = ["intercept", "arm[drug]", "years", "years:arm[drug]"]


def dense(people, y, variances):
    """REML quantities at the reported variances, from the whole covariance matrix and its exact derivatives.

    Satterthwaite's degrees of freedom use the observed information, as lmerTest does.
    """
    x, effect = np.asarray(patsy.dmatrix("years * arm", people)), {"intercept": np.ones(len(y)), "years": people.years}
    parts = []
    for row in variances.astype(object).fillna("").itertuples():
        if row.group == "residual":
            parts.append(np.eye(len(y)))
            continue
        outer, group = np.outer(effect[row.term], effect[row.other_term or row.term]), people[row.group].to_numpy()
        parts.append((outer + outer.T if row.other_term else outer) * (group[:, None] == group))
    v = sum(variance * part for variance, part in zip(variances.variance, parts, strict=True))
    w = linalg.inv(v)
    covariance = linalg.inv(x.T @ w @ x)
    hat = covariance @ x.T @ w
    p = w - w @ x @ hat
    deviance = np.linalg.slogdet(v)[1] - np.linalg.slogdet(covariance)[1] + y @ p @ y + (len(y) - 4) * np.log(2 * np.pi)
    pv = [p @ part for part in parts]
    score = np.array([y @ one @ p @ y - np.trace(one) for one in pv]) / 2
    information = np.array([[y @ a @ b @ p @ y - np.sum(a * b.T) / 2 for a in pv] for b in pv])
    slopes = np.array([np.diag(hat @ part @ hat.T) for part in parts])
    df = 2 * np.diag(covariance) ** 2 / np.einsum("at,ab,bt->t", slopes, linalg.inv(information), slopes)
    numbers = pd.DataFrame({"estimate": hat @ y, "se": np.sqrt(np.diag(covariance)), "df": df}, TERMS)
    return numbers, -deviance / 2, score @ linalg.solve(information, score)


def with_site_effects(formula, **parameters):
    study = example(formula=formula, **parameters)
    sites = study.person % 5
    study.values["volumes"] += np.array([0, 400, -250, 100, 700])[sites, None]
    return study, sites


@pytest.mark.parametrize(
    "random",
    [
        "(1 | site)",
        "(1 | person)",
        "(1 + years | person)",
        "(1 | person) + (0 + years | person)",
        "(1 | site) + (1 | person)",
        "(1 | site) + (1 + years | person)",
    ],
)
def test_the_fit_is_the_maximum_of_the_pooled_restricted_likelihood(run, random):
    study, sites = with_site_effects(f"years * arm + {random}")
    found = run(study, sites)
    assert found.table().note.isna().all()
    for column, y in enumerate(study.values["volumes"].T):
        name = f"volumes_{column}"
        expected, likelihood, left_to_gain = dense(found.people, y, found.table("variances", ["outcome"]).loc[name])
        assert abs(left_to_gain) < 1e-9
        assert_allclose(found.table().loc[name].loc[TERMS, ["estimate", "se"]], expected[["estimate", "se"]], rtol=1e-8)
        assert_allclose(found.table().loc[name].loc[TERMS, "df"], expected.df, rtol=1e-4)
        assert_allclose(found.table("fit", ["outcome"]).log_likelihood[name], likelihood, rtol=1e-10)


def test_slopes_for_people_equal_statsmodels(run):
    found = run(study := example(outcomes=1))
    people = found.people.assign(y=study.values["volumes"][:, 0])
    with warnings.catch_warnings(action="ignore"):
        expected = smf.mixedlm("y ~ years * arm", people, groups="person", re_formula="~years").fit(
            method="bfgs", gtol=1e-9
        )
    assert_allclose(found.table().loc["volumes_0"].estimate[TERMS], expected.fe_params, rtol=1e-5)
    variances = found.table("variances", ["outcome"]).variance
    assert_allclose(variances, [*np.diag(expected.cov_re), expected.cov_re.iloc[0, 1], expected.scale], rtol=1e-4)
    assert found.table("fit", ["outcome"]).log_likelihood.iloc[0] >= expected.llf - 1e-8


def test_a_balanced_design_gives_the_f_tests_of_a_split_plot_anova(run):
    rng, person = np.random.default_rng(0), np.repeat(np.arange(30), 3)
    study = example(formula="visit + dose + (1 | person)", contrasts={"within": "visit", "between": "dose"})
    study.variables = {name: {"type": "category", "levels": list("abc")} for name in ("visit", "dose")}
    study.variables["volumes"], y = {"type": "number"}, rng.normal(0, 2, 30)[person] + rng.normal(size=90)
    study.values = {"visit": np.tile(list("abc"), 30), "dose": np.array(list("abc"))[person % 3], "volumes": y}
    study.person = person
    found = run(study)
    within = smf.ols("volumes ~ visit + C(person)", found.people).fit().f_test("visit[T.b], visit[T.c]")
    between = smf.ols(
        "volumes ~ dose", found.people.groupby(["person", "dose"], observed=True).volumes.mean().reset_index()
    ).fit()
    expected = [[within.fvalue, 58, within.pvalue], [between.fvalue, 27, between.f_pvalue]]
    assert_allclose(found.table("f_tests", ["contrast"])[["f", "df2", "p"]], expected, rtol=1e-5)


def test_each_kind_of_trouble_is_noted_on_its_own_outcome(run):
    study = example(formula="years + (1 | person)", outcomes=5)
    volumes, person = study.values["volumes"], study.person
    volumes[:, 1] = 5
    volumes[:, 2] *= person < 4
    volumes[:, 3] = np.sqrt(person)
    volumes[:, 4] -= pd.Series(volumes[:, 4]).groupby(person).transform("mean")
    found = run(study)
    table = found.table()
    assert table.loc["volumes_0"].note.isna().all()
    for column, reason in {1: "same for everyone", 2: "withheld", 3: "no residual variance"}.items():
        assert table.loc[f"volumes_{column}"].note.str.contains(reason).all()
        assert table.loc[f"volumes_{column}"].estimate.isna().all()
    plain = smf.ols("y ~ years", found.people.assign(y=volumes[:, 4])).fit()
    assert table.loc["volumes_4"].note.str.contains("singular fit").all()
    assert_allclose(
        table.loc["volumes_4"][["estimate", "se", "p"]].T, [plain.params, plain.bse, plain.pvalues], rtol=1e-6
    )
    assert found.table("variances", ["outcome", "group"]).variance["volumes_4", "person"] == 0


def test_variances_of_any_size_and_correlation_converge(run):
    study = example(people=45, outcomes=200, formula="years + (1 | site) + (1 + years | person)")
    rng, person = np.random.default_rng(0), study.person
    sd = 10 ** rng.uniform(-1.5, 2, (3, 200)) * (rng.random((3, 200)) < 0.65)
    level, slope, site = rng.normal(size=(3, 45, 200)) * sd[:, None]
    study.values["years"] += 60
    varying = level[person] + slope[person] * (study.values["years"][:, None] - 55) / 10 + site[person % 3]
    study.values["volumes"] = varying + rng.normal(size=varying.shape)
    table = run(study, person % 3).table()
    assert table[["estimate", "se", "df", "p"]].notna().all(axis=None)


def test_terms_that_use_up_the_sites_leave_no_estimate(run):
    study = example(formula="years + scanner + (1 | site)")
    study.variables["scanner"] = {"type": "category", "levels": list("xyz")}
    study.values["scanner"] = np.array(list("xyz"))[study.person % 3]
    table = run(study, study.person % 3).table()
    assert table.note.str.contains("leave nothing").all()
    assert table.se.isna().all()


def test_slopes_through_two_fixed_visits_keep_their_tests_but_not_their_variances(run):
    study = regression.example(people=120, computation="mixed-effects", formula="age + (1 + age | person)")
    study.person, study.values["age"] = np.arange(120) // 2, np.tile([0.0, 1.0], 60)
    table, y = run(study).table(), study.values["volumes"][:, 0]
    assert table.note.str.contains("cannot tell the variances apart").all()
    paired = stats.ttest_rel(y[1::2], y[::2])
    assert_allclose(
        table.loc[("volumes_0", "age"), ["statistic", "df"]].to_numpy(float), [paired.statistic, 59], rtol=1e-4
    )


def test_a_fit_that_runs_out_of_iterations_says_so(run, monkeypatch):
    monkeypatch.setattr(reml, "MAX_ITERATIONS", 2)
    table = run(example()).table()
    assert table.note.str.contains("did not converge").all()
    assert table.estimate.isna().all()


@pytest.mark.parametrize("random", ["(1 | site)", "(1 | person)"])
def test_voxels_get_the_fit_of_the_same_values_in_a_table(run, random):
    study, sites = with_site_effects(f"years + {random}", people=50, outcomes=12)
    table = run(study, sites).table().xs("years", level="term").loc[[f"volumes_{j}" for j in range(12)]]
    study.variables["volumes"], study.values["volumes"] = (
        {"type": "image"},
        study.values["volumes"].reshape(-1, 3, 2, 2),
    )
    found = run(study, sites)
    assert_allclose(found.map("years_t").ravel(), table.statistic, rtol=1e-6)
    assert_allclose(found.map("years_p").ravel(), table.p, rtol=1e-4)
    assert (found.map("residual_variance") > 0).all()


def test_person_terms_need_enough_people_who_return(run):
    study = regression.example(computation="mixed-effects", formula="age + (1 | person)")
    with pytest.raises(BadInput, match="repeated visits"):
        run(study)
    study.person = np.r_[0, 1, 2, np.arange(87)]
    with pytest.raises(Refusal, match="more than one visit"):
        run(study)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("years", "add a random term"),
        ("years + (1 + years | site)", "no slopes"),
        ("site + (1 | site)", "not both"),
        ("years + (1 | person) + (years | person)", "each of them once"),
        ("years + (0 | person)", "1 to 4 random effects"),
    ],
)
def test_unsupported_random_terms_are_named(formula, message):
    study = example(formula=formula)
    with pytest.raises(BadInput, match=message):
        parse_study({"name": "x", "variables": study.variables, "steps": study.steps})
