import numpy as np
import patsy
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from statsmodels.multivariate.manova import MANOVA

from tests.examples.mancova import example


def assert_equal_tests(found, responses, formula):
    x = patsy.dmatrix(formula, found.people)
    terms = {name: np.eye(x.shape[1])[part] for name, part in x.design_info.term_name_slices.items()}
    del terms["Intercept"]
    table = found.table("multivariate", ["term"])
    assert set(table.index) == set(terms)
    for term, test in MANOVA(responses, np.asarray(x)).mv_test(list(terms.items())).results.items():
        wilks, pillai = test["stat"].to_numpy(float)[:2]
        assert_allclose(table.loc[term, ["wilks", "df1", "df2", "f", "p"]], wilks, rtol=1e-7)
        assert_allclose(table.loc[term, ["pillai", "pillai_f", "pillai_p"]], pillai[[0, 3, 4]], rtol=1e-7)


def test_tests_and_follow_up_equal_statsmodels(run):
    found = run(study := example(formula="age * sex + site"))
    assert list(found.table("multivariate", ["term"]))[:4] == ["wilks", "pillai", "f", "p"]
    assert_equal_tests(found, study.values["volumes"], "age * sex + site")
    expected = smf.ols("y ~ age * sex + site", found.people.assign(y=study.values["volumes"][:, 3])).fit()
    assert_allclose(found.table().loc[("volumes_3", "age"), "p"], expected.pvalues["age"])


def test_constant_redundant_and_explained_outcomes_add_nothing(run):
    study = example()
    volumes = study.values["volumes"]
    study.values["volumes"] = np.column_stack([volumes, volumes.sum(axis=1), np.full(90, 2), study.values["age"]])
    found = run(study)
    assert_equal_tests(found, volumes, "age + sex")
    assert any("span 4 dimensions" in warning for warning in found.summary["warnings"])


@pytest.mark.parametrize(("parameters", "count"), [({"components": 5}, 5), ({}, 9)])
def test_wide_outcomes_are_tested_through_their_principal_components(run, parameters, count):
    study = example(**parameters)
    rng = np.random.default_rng(1)
    wide = study.values["volumes"] = study.values["volumes"] @ rng.normal(size=(4, 120)) + rng.normal(0, 90, (90, 120))
    assert_equal_tests(run(study), PCA(count, svd_solver="full").fit_transform(wide), "age + sex")


def test_backward_selection_drops_an_interaction_before_its_parts_and_spares_kept_terms(run):
    study = example(people=150, formula="age + sex * noise + site", backward=0.001, keep="site")
    study.variables["noise"], study.values["noise"] = {"type": "number"}, np.random.default_rng(5).normal(size=150)
    found = run(study)
    assert list(found.table("selection", ["term"]).index) == ["sex:noise", "noise"]
    assert_equal_tests(found, study.values["volumes"], "age + sex + site")
    assert "noise" not in found.table().loc["volumes_0"].index
