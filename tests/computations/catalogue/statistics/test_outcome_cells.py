"""An outcome that many have overall, but only a few within one group, is withheld."""

import numpy as np
import pytest

from tests.examples.regression import example

ROW = np.arange(120)
SITES, FEMALE = ROW % 3, ROW >= 60


def sparse(present, **parameters):
    """Outcome 0 is non-zero where `present`. Outcome 1 is as sparse, but spread over all groups."""
    study = example(people=120, **{"formula": "sex"} | parameters)
    study.values["sex"] = np.where(FEMALE, "female", "male")
    study.values["volumes"][:, 0] *= present
    study.values["volumes"][:, 1] *= ROW % 60 < 18
    return study


def withheld(table):
    return set(table[table.note.astype(str).str.startswith("withheld")].index.get_level_values(0))


@pytest.mark.parametrize("parameters", [{}, {"missing": "per-outcome"}, {"computation": "mancova"}])
@pytest.mark.parametrize("present", [ROW < 61, ROW >= 56], ids=["one woman", "four of the reference level"])
def test_few_within_a_level(run, present, parameters):
    table = run(sparse(present, **parameters), SITES).table()
    assert withheld(table) == {"volumes_0"}
    assert table.loc["volumes_0"].estimate.isna().all()
    assert table.loc["volumes_1"].estimate.notna().all()


@pytest.mark.parametrize("codes", [(0, 1), (1, 2), (1, 0)])
def test_a_category_coded_as_a_number_is_judged_too(run, codes):
    study = sparse(ROW >= 59)
    study.variables["sex"], study.values["sex"] = {"type": "number"}, np.where(FEMALE, codes[1], codes[0])
    assert withheld(run(study, SITES).table()) == {"volumes_0"}


def test_a_level_in_which_nobody_has_it_is_no_reason(run):
    assert not withheld(run(sparse(~FEMALE), SITES).table())


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({}, set()),
        ({"formula": "sex + site"}, {"volumes_0"}),
        ({"computation": "mixed-effects", "formula": "sex + (1 | site)"}, {"volumes_0"}),
    ],
)
def test_few_at_one_site_matter_where_the_model_has_sites(run, parameters, expected):
    assert withheld(run(sparse((SITES > 0) | (ROW < 6), **parameters), SITES).table()) == expected


def test_the_visits_of_one_woman_count_once(run):
    study = sparse(ROW < 66)
    study.person = np.where((ROW >= 60) & (ROW < 66), 60, ROW)
    assert withheld(run(study, study.person % 3).table()) == {"volumes_0"}


def test_a_sites_own_estimate_is_judged_on_its_own_groups(run):
    found = run(sparse((SITES > 0) | (ROW < 61), per_site="sex"), SITES)
    assert not withheld(found.table())
    assert withheld(found.table("site_estimates")) == {"volumes_0"}
