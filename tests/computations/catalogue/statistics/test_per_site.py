import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats.meta_analysis import combine_effects

from computations.errors import Refusal
from computations.study import parse_study
from tests.examples.regression import example

SITES = np.arange(160) % 4


def uneven(**parameters):
    study = example(people=160, **{"formula": "age + sex + site", "per_site": "sex"} | parameters)
    study.values["volumes"] += (200.0 * SITES * (study.values["sex"] == "female"))[:, None]
    return study


def test_site_estimates_and_their_meta_analysis_equal_statsmodels(run):
    study = uneven()
    study.values["sex"][SITES == 1] = "male"
    found = run(study, SITES)
    people = found.people.assign(y=study.values["volumes"][:, 1])
    fits = [smf.ols("y ~ age + sex", people[people.site == site]).fit() for site in "ACD"]
    effects, errors = np.array([(fit.params["sex[T.female]"], fit.bse["sex[T.female]"]) for fit in fits]).T
    own = found.table("site_estimates", ["outcome", "site"]).loc["volumes_1"]
    assert_allclose(own.loc[list("ACD"), ["estimate", "se"]].T, [effects, errors])
    assert own.loc["B", "note"] == "not estimable at this site alone"

    expected = combine_effects(effects, errors**2, method_re="dl")
    meta = found.table("meta_analysis").loc[("volumes_1", "sex[female]")]
    assert expected.tau2 > 0
    assert_allclose(
        meta[["estimate", "se", "tau_squared", "i_squared", "q_p", "sites"]].to_numpy(float),
        [
            expected.mean_effect_re,
            expected.sd_eff_w_re,
            expected.tau2,
            expected.i2,
            expected.test_homogeneity().pvalue,
            3,
        ],
    )
    assert any("by site" in figure["title"] for figure in found.summary["figures"])


def test_a_site_without_the_reference_level_reports_only_what_it_can_estimate(run):
    study = uneven(formula="dose", per_site=["dose", "step"], contrasts={"step": "dose[high] - dose[low]"})
    study.variables["dose"] = {"type": "category", "levels": ["none", "low", "high"]}
    dose = study.values["dose"] = np.array(["none", "low", "high"])[np.arange(160) % 3]
    dose[(SITES == 0) & (dose == "none")] = "low"
    own = run(study, SITES).table("site_estimates", ["outcome", "site", "term"]).loc[("volumes_0", "A")].estimate
    high, low = (study.values["volumes"][(SITES == 0) & (dose == level), 0].mean() for level in ("high", "low"))
    assert_allclose(own, [np.nan, np.nan, high - low])


def test_a_site_with_two_women_refuses_an_estimate_of_sex_but_not_of_age(run):
    for term in ("age", "sex"):
        study = uneven(per_site=term)
        study.values["sex"][np.flatnonzero((SITES == 2) & (study.values["sex"] == "female"))[2:]] = "male"
        if term == "age":
            assert run(study, SITES).table("site_estimates").estimate.notna().all()
            continue
        with pytest.raises(Refusal, match=r"C refuses.*own people"):
            run(study, SITES)


def test_an_outcome_that_few_have_at_one_site_is_withheld_at_every_site(run):
    study = uneven()
    study.values["volumes"][np.flatnonzero(SITES == 3)[3:], 0] = 0
    found = run(study, SITES)
    for name in ("site_estimates", "meta_analysis"):
        assert found.table(name).loc["volumes_0"].estimate.isna().all()
        assert found.table(name).loc["volumes_0"].note.str.startswith("withheld").all()
        assert found.table(name).loc["volumes_1"].estimate.notna().all()


def test_only_a_step_that_asks_for_it_may_collect_from_a_site():
    def verbs(study):
        step = parse_study({"name": "x", "variables": study.variables, "steps": study.steps}).steps[0]
        return {one.verb for one in step.computation.site_steps(step.parameters).values()}

    assert verbs(uneven()) - verbs(example()) == {"collect"}
