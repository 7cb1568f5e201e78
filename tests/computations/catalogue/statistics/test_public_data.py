"""Studies on real data, under the default policy, beside pooled fits of the same files."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.multivariate.manova import MANOVA

TERMS = ["intercept", "age", "sex[female]", "diagnosis[autism]", "icv"]


def best_mixed_fit(formula, people, **options):
    with warnings.catch_warnings(action="ignore"):
        return smf.mixedlm(formula, people, **options).fit(method="nm", maxiter=3000, xtol=1e-7, ftol=1e-10)


def abide(folder):
    sites = []
    for path in sorted(folder.glob("*/phenotypes.csv")):
        volumes = pd.read_csv(path.with_name("aseg.tsv"), sep="\t", index_col=0)
        sites.append(pd.read_csv(path, index_col="FILE_ID").join(volumes, how="inner").assign(site=path.parent.name))
    people = pd.concat(sites).copy()
    terms = {"age": people.AGE_AT_SCAN, "female": people.SEX - 1, "autism": 2 - people.DX_GROUP}
    return people.assign(**terms, icv=people.IntraCranialVol / 1e6)


def test_the_statistics_of_six_sites_equal_the_pooled_ones(shared, commissure, tmp_path):
    assert commissure("simulate", shared / "abide-volumes/statistics.toml", "--out", tmp_path)[0] == 0
    people, per_litre = abide(shared / "abide-volumes"), np.array([1, 1, 1, 1, 1e6])

    odds, expected = (
        pd.read_csv(tmp_path / "odds/estimates.csv"),
        smf.logit("autism ~ age + female + icv", people).fit(disp=0),
    )
    assert_allclose([odds.estimate * per_litre[1:], odds.p], [expected.params, expected.pvalues], rtol=1e-7)

    mixed, likelihood = (pd.read_csv(tmp_path / f"mixed/{name}.csv", index_col=0) for name in ("estimates", "fit"))
    assert len(likelihood) == 8
    for name in likelihood.index[::4]:
        expected = best_mixed_fit("y ~ age + female + autism + icv", people.assign(y=people[name]), groups="site")
        assert list(mixed.term[name]) == TERMS
        assert_allclose(mixed.estimate[name] * per_litre, expected.fe_params, rtol=1e-4)
        assert likelihood.log_likelihood[name] + np.log(1e6) >= expected.llf - 1e-8

    x = people[["age", "female", "autism", "icv"]].assign(intercept=1.0)
    tests = list(MANOVA(people[likelihood.index], x).mv_test().results.values())[:4]
    expected = [test["stat"].iloc[0, [0, 3, 4]].to_numpy(float) for test in tests]
    assert_allclose(pd.read_csv(tmp_path / "joint/multivariate.csv")[["wilks", "f", "p"]], expected, rtol=1e-7)


@pytest.mark.parametrize("flags", [[], ["--live"]], ids=["in one process", "live"])
def test_decline_over_visits_equals_the_pooled_mixed_model(shared, commissure, tmp_path, flags):
    assert commissure("simulate", shared / "oasis-visits/study.toml", "--out", tmp_path, *flags)[0] == 0
    visits = pd.concat([pd.read_csv(shared / f"oasis-visits/{site}/visits.csv") for site in "ABC"], ignore_index=True)
    visits = visits.assign(
        years=visits["MR Delay"] / 365.25, group=pd.Categorical(visits.Group, ["Nondemented", "Converted", "Demented"])
    )
    expected = best_mixed_fit("nWBV ~ group * years", visits, groups="Subject ID", re_formula="~years")
    found = pd.read_csv(tmp_path / "decline/estimates.csv").estimate[[0, 2, 3, 1, 4, 5]]
    assert_allclose(found, expected.fe_params, rtol=1e-4)
    variances = pd.read_csv(tmp_path / "decline/variances.csv").variance
    assert_allclose(variances, [*np.diag(expected.cov_re), expected.cov_re.iloc[0, 1], expected.scale], rtol=1e-4)
    assert pd.read_csv(tmp_path / "decline/fit.csv").log_likelihood[0] >= expected.llf - 1e-8
