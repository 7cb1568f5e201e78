"""Cohorts that differ by a few people, and rosters that differ by one site, need an approval that names the risk."""

import json

import numpy as np
import pytest

from tests.centre import PRIVATE, TABLE, Centre, people, refused


def ranks(low, high, name="table"):
    return TABLE | {"name": name, "where": {"rank": [low, high]}}


@pytest.fixture
def centre(tmp_path):
    centre = Centre(tmp_path, approval="standing")
    centre.run(ranks(0, 89))
    return centre


def risks(centre, *steps, site="A", **options):
    return centre.propose(centre.plan(*steps, **options), site).sheet.risks


def test_a_few_people_fewer_need_a_fresh_approval_even_under_a_standing_one(centre):
    centre.restart()
    plan = centre.plan(ranks(1, 89))
    answer = centre.propose(plan)
    assert answer.acceptance is None and 'step "table" sets' in answer.sheet.risks[0]
    assert centre.approve(plan).acceptance is None
    assert centre.approve(plan, risks=answer.sheet.risks).acceptance
    assert centre.propose(plan, "B").sheet.risks == ()


@pytest.mark.parametrize(("low", "risky"), [(0, False), (12, True), (13, False)])
def test_the_group_must_hold_one_to_four(centre, low, risky):
    assert bool(risks(centre, ranks(low, 89))) == risky


def test_a_risk_that_was_accepted_is_not_new(centre):
    centre.run(ranks(1, 89))
    assert risks(centre, ranks(1, 89)) == risks(centre, ranks(0, 89)) == ()


def test_a_tracker_of_two_large_cohorts_is_found(centre):
    centre.run(ranks(0, 44))
    assert risks(centre, ranks(48, 89)) and not risks(centre, ranks(45, 89))


def test_a_few_people_more_are_a_risk_too(tmp_path):
    centre = Centre(tmp_path)
    centre.run(ranks(3, 89))
    assert risks(centre, ranks(0, 89))


def test_the_steps_of_one_run_are_judged_together(tmp_path):
    centre = Centre(tmp_path)
    (risk,) = risks(centre, ranks(0, 89), ranks(1, 89, "fewer"))
    assert '"fewer"' in risk
    assert not risks(centre, ranks(1, 89))


def test_all_visits_of_a_person_count_as_one(tmp_path):
    example = people(360)
    example.person = np.arange(360) // 6
    assert risks(Centre(tmp_path, example), ranks(0, 359), ranks(6, 359, "fewer"))


def test_a_split_is_a_cohort_too(tmp_path):
    example = people(volumes=np.random.default_rng(0).normal(size=(90, 2)), smoker=np.repeat(["yes", "no"], [9, 81]))
    example.variables["volumes"] = {"type": "features"}
    step = {"name": "net", "computation": "neural-network", "features": "volumes", "label": "sex"}
    assert risks(Centre(tmp_path, example), step | {"holdout": {"smoker": "yes"}})


def test_a_private_step_is_no_risk_and_leaves_no_trace(centre):
    assert not risks(centre, PRIVATE | {"where": {"rank": [1, 89]}})
    centre.run(PRIVATE | {"where": {"rank": [0, 44]}})
    assert not risks(centre, ranks(48, 89))


def test_two_runs_approved_side_by_side_cannot_be_subtracted(tmp_path):
    centre = Centre(tmp_path)
    first, second = centre.open(ranks(0, 89)), centre.open(ranks(1, 89))
    first.finish()
    with refused("differencing", "fresh approval"):
        second.finish()
    centre.run(ranks(1, 89))


def test_a_roster_one_site_apart_names_that_site_and_tells_it(tmp_path):
    centre = Centre(tmp_path, sites=5, approval="standing")
    centre.run(TABLE, sites="ABC")
    answer = centre.propose(centre.plan(TABLE, sites="ABCD"))
    assert answer.acceptance is None and answer.sheet.exposed == ("D",) and "only by D" in answer.sheet.risks[0]
    assert not risks(centre, TABLE, sites="ABCDE") and not risks(centre, TABLE, sites="ABC")

    centre.run(TABLE, sites="ABCD")
    (told,) = [entry for entry in map(json.loads, centre.nodes["D"].log.lines()) if entry["event"] == "exposure"]
    assert told["details"]["reported_by"] == ["A", "B", "C"]
    assert centre.propose(centre.plan(ranks(0, 89), sites="ABC")).sheet.exposed == ("D",)


def test_two_rosters_approved_side_by_side_cannot_be_subtracted(tmp_path):
    centre = Centre(tmp_path, sites=4)
    first, second = centre.open(TABLE, sites="ABCD"), centre.open(TABLE, sites="ABC")
    first.finish()
    with refused("differencing", "only by D"):
        second.finish()


def test_a_sheet_names_one_step_and_covers_those_after_it(centre):
    steps = [ranks(low, 89, f"from{low}") for low in (0, 3, 6)]
    (risk,) = risks(centre, *steps)
    assert '"from3"' in risk
    centre.run(*steps)


def test_unapproved_proposals_cannot_search_the_data_without_end(centre):
    centre.set_policy(max_unapproved=2)
    assert risks(centre, ranks(1, 89)) != risks(centre, ranks(0, 89))
    assert risks(centre, ranks(1, 89)) == risks(centre, ranks(0, 89)) != ()
    centre.run(ranks(1, 89))
