"""The rules that a method applies through `cohort.rules`, and those on what it sends per site or makes."""

import numpy as np
import pytest

from computations.contract import computation, site_step
from computations.parameters import FormulaText, Parameters
from computations.results import Result
from computations.variables import Variable
from tests.centre import TABLE, Centre, people, refused


class Probe(Parameters):
    formula: FormulaText = "sex"
    batch: int = 32
    sends_individuals: bool = False


@site_step.collect("The site's mean of each term")
def own_means(cohort):
    cohort.rules.require_update(cohort.parameters.batch)
    return cohort.design().mean(axis=0)


@computation("probe", title="Probe", site_steps=[own_means], max_rounds=1)
async def probe(sites, parameters: Probe):
    return Result(metrics={site: means[1] for site, means in (await sites.collect(own_means)).items()})


class Making(Parameters):
    sends: bool

    def outputs(self, variables):
        return {"made": Variable(type="number")}


@site_step.each("A value for all but the first person")
def make(cohort):
    cohort.workspace.add_values("made", cohort.subjects[1:], np.arange(1.0, len(cohort)))


@computation("making", title="Making", site_steps=lambda p: [make, *[own_means] * p.sends], max_rounds=1)
async def making(sites, parameters: Making):
    await sites.each(make)
    return Result()


STEP = {"name": "probe", "computation": "probe"}


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    from computations import study

    others = study.find_computation
    monkeypatch.setattr(
        study, "find_computation", lambda name: {"probe": probe, "making": making}.get(name) or others(name)
    )


def test_output_per_site_is_judged_on_the_sites_own_counts(tmp_path):
    assert Centre(tmp_path / "many").run(STEP).metrics == {"A": 0.5, "B": 0.5, "C": 0.5}
    with refused("min_cell", "at that site"):
        Centre(tmp_path / "few", people(sex=np.repeat(["female", "male"], [12, 78]))).run(STEP)


def test_a_model_update_covers_enough_people(tmp_path):
    with refused("min_update", "at least 32 people"):
        Centre(tmp_path).run(STEP | {"batch": 31})


def test_a_point_for_each_person_needs_the_sites_leave(tmp_path):
    centre = Centre(tmp_path, individual_points=True)
    plan = centre.plan(STEP | {"sends_individuals": True})
    centre.propose(plan)
    with refused("individual_points"):
        centre.propose(plan, "B")


def made_and_used(sends):
    return (
        TABLE,
        {"name": "make", "computation": "making", "sends": sends},
        TABLE | {"name": "use", "variables": "made"},
    )


def test_work_that_may_fail_for_some_people_is_named_in_advance(tmp_path):
    centre = Centre(tmp_path)
    (risk,) = centre.propose(centre.plan(*made_and_used(sends=False))).sheet.risks
    assert '"use" uses what an earlier step makes' in risk
    centre.run(*made_and_used(sends=False))


def test_a_risk_that_the_sheet_could_not_foresee_stops_the_run_and_is_named_next_time(tmp_path):
    centre = Centre(tmp_path)
    run = centre.open(*made_and_used(sends=True))
    with refused("differencing"):
        run.finish()
    (risk,) = centre.propose(centre.plan(*made_and_used(sends=True))).sheet.risks
    assert 'step "use" sets' in risk
