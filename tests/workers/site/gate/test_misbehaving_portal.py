"""A portal that departs from the protocol gets a refusal or useless bytes."""

import os
from dataclasses import replace

import numpy as np
import pytest

from computations.errors import Problem
from tests.centre import FIT, TABLE, Centre, Run, people, refused
from workers.protocol.conductor import Session
from workers.protocol.keys import Identity
from workers.protocol.mapping import Mapping, Supply
from workers.protocol.messages import Approval, Frame, Member
from workers.protocol.packing import Malformed, pack, unpack
from workers.protocol.secure_sum import Total


@pytest.fixture
def centre(tmp_path):
    return Centre(tmp_path)


def unaccepted(centre, plan):
    return Run(centre, Session(plan, centre.open().session.acceptances, centre.key, None))


@pytest.mark.parametrize(("name", "words"), [("C", "keys of C differ"), ("Z", "not pinned the keys of Z")])
def test_a_swapped_key_or_an_invented_site_is_never_accepted(centre, name, words):
    impostor = Member(site=name, identity=Identity(os.urandom(32)).public, mapping="0" * 64)
    plan = centre.plan(roster=(*centre.plan().roster[:2], impostor))
    centre.propose(plan)
    answer = centre.approve(plan)
    assert answer.acceptance is None and words in answer.waiting
    run = unaccepted(centre, plan)
    with refused("approval", "not accepted"):
        run.send(run.request())


def test_one_site_cannot_stand_in_for_two(centre):
    a, b, _ = centre.plan().roster
    with refused("peers", "twice"):
        centre.propose(centre.plan(roster=(a, b, b)))


def test_a_swapped_run_key_is_noticed(centre):
    run = centre.open()
    a, b, c = run.session.acceptances
    swapped = Run(centre, replace(run.session, acceptances=[a, b, c.model_copy(update={"run_key": centre.key.public})]))
    with pytest.raises(Malformed, match="signature is not that of C"):
        swapped.send(swapped.request())


def test_nothing_leaves_until_every_site_has_approved(centre):
    run = centre.open()
    early = Run(centre, replace(run.session, acceptances=run.session.acceptances[:2]))
    with pytest.raises(Malformed, match="not every site"):
        early.send(early.request())


def test_the_study_cannot_change_after_approval(centre):
    plan = centre.open(FIT).plan
    changed = plan.model_copy(update={"study": centre.plan(TABLE).study})
    with refused("approval", "cannot change"):
        centre.propose(type(plan).model_validate(changed.model_dump()))


def test_the_mapping_cannot_change_after_approval(centre):
    with refused("approval", "mapping"):
        centre.propose(centre.open().plan, mapping=Mapping(dataset="data", variables={"age": Supply(column="rank")}))


def test_an_approval_counts_only_for_its_plan(centre):
    plan = centre.plan()
    assert centre.propose(plan).acceptance is None
    with refused("approval", "another plan"):
        centre.nodes["A"].handle(Frame(Approval(run=plan.run, plan=centre.plan().digest, steward="a steward")))


def test_sites_that_were_shown_different_studies_do_not_start(centre):
    plan = centre.plan(FIT)
    other = centre.plan(TABLE, run=plan.run)
    answers = []
    for site, shown in zip("ABC", (plan, plan, other), strict=True):
        centre.propose(shown, site)
        answers.append(centre.approve(shown, site))
    run = Run(centre, Session(plan, [answer.acceptance for answer in answers], centre.key, None))
    with pytest.raises(Malformed, match="C accepted another plan"):
        run.send(run.request())


def test_the_portal_cannot_approve_where_only_the_site_may(tmp_path):
    centre = Centre(tmp_path, approval="site")
    plan = centre.plan()
    centre.propose(plan)
    assert centre.approve(plan).waiting == "It must be approved at the site"


def test_a_standing_approval_needs_no_steward(tmp_path):
    centre = Centre(tmp_path, approval="standing")
    assert centre.propose(centre.plan()).acceptance


def altered(frame, **extra):
    return Frame(frame.message, pack(unpack(frame.payload) | extra))


def test_different_requests_to_different_sites_give_useless_bytes(centre):
    def total(differing):
        run, added = centre.open().until("design_sums"), Total()
        for site in "ABC":
            reply = run.send(altered(run.request(), note=site) if site in differing else run.request(), site)
            added.add(site, reply.message.form, reply.payload)
        return added.value()

    assert total("")[0] == 90
    assert np.abs(total("C")).min() > 1e9


def test_a_round_is_answered_again_only_with_the_same_bytes(centre):
    run = centre.open().until("design_sums")
    first = run.send(run.request()).encode()
    centre.restart()
    assert run.send(run.request()).encode() == first
    with refused("rounds", "other content"):
        run.send(altered(run.request(), note=1))


def test_a_step_of_another_computation_is_refused(centre):
    run = centre.open().until("leverage")
    run.advance()
    with refused("steps", "only the site steps of regression"):
        run.send(run.forged("exact_summaries.group_counts"))


def test_the_opening_rounds_cannot_be_skipped(centre):
    run = centre.open().until("census")
    with refused("steps", "must open with"):
        run.send(run.forged("opening.design_sums"))


def test_rounds_and_steps_keep_their_order(centre):
    run = centre.open().until("census")
    with refused("rounds", "in order"):
        run.send(run.forged("opening.census", round=5))
    run = centre.open(FIT, TABLE, TABLE | {"name": "third"}).until("census")
    with refused("steps", "in their order"):
        run.send(run.forged("opening.layouts", step="third"))


def test_a_step_declared_once_is_not_answered_twice(centre):
    run = centre.open(TABLE).until("group_squares")
    with refused("rounds", "only once"):
        run.send(run.forged("exact_summaries.group_sums"))


def test_the_declared_number_of_rounds_is_a_ceiling(centre):
    step = {"name": "svm", "computation": "private-classifier", "features": "age", "label": "sex", "epsilon": 1}
    run = centre.open(step | {"rounds": 1}).until("training_people")
    limit = run.steps[0].computation.max_rounds(run.steps[0].parameters)

    def ask(round):
        return run.send(run.forged("scaling.feature_sums", "centre", np.zeros(1), 1.0, 1e-3, round=3 + round))

    assert all(map(ask, range(limit)))
    with refused("rounds", f"at most {limit} rounds"):
        ask(limit)


def test_counts_cannot_be_made_up_or_left_incomplete(centre):
    run = centre.open().until("design_sums")
    first, second, third = run.evidence
    with pytest.raises(Malformed, match="missing"):
        run.send(altered(run.request(), evidence=[first, second]))
    with pytest.raises(Malformed, match="changed on its way"):
        run.send(altered(run.request(), evidence=[first, second, third[:-1] + bytes([third[-1] ^ 1])]), "B")


def test_the_leverage_check_takes_no_numbers_from_the_centre(tmp_path):
    run = Centre(tmp_path, people(age=np.append(5000, np.linspace(20, 80, 89)))).open().until("leverage")
    assert run.conductor.call.args == ()
    with refused("max_leverage"):
        run.send(run.request())


def test_a_run_that_failed_at_the_site_is_not_taken_up_again(centre):
    run = centre.open().until("design_sums")
    with pytest.raises(TypeError):
        run.send(run.forged("opening.design_sums", np.zeros(30)))
    centre.restart()
    for frame in (run.request(), run.forged("opening.design_sums", np.zeros(31))):
        with pytest.raises(Problem, match="the step failed at the site"):
            run.send(frame)
    with pytest.raises(Problem, match="the step failed at the site"):
        centre.propose(run.plan)


def test_a_finished_run_cannot_be_played_again(centre):
    run = centre.open()
    first = run.request()
    run.finish()
    with refused("approval", "has ended"):
        run.send(first)
    with refused("approval", "has ended"):
        centre.propose(run.plan)


@pytest.mark.parametrize(
    ("rule", "settings"),
    [
        ("computations", {"computations": []}),
        ("policy", {"min_cell": 6}),
        ("min_cohort", {"min_cohort": 31}),
        ("people_per_term", {"people_per_term": 40}),
        ("max_leverage", {"max_leverage": 0.01}),
        ("approval", {"approval": "site"}),
    ],
)
def test_a_stricter_policy_binds_a_run_under_way(centre, rule, settings):
    run = centre.open().until("leverage")
    run.advance()
    centre.set_policy(**settings)
    with refused(rule):
        run.send(run.request())


def test_a_harmless_change_of_policy_lets_the_run_go_on(centre):
    run = centre.open().until("leverage")
    centre.set_policy(epsilon_budget=2)
    assert run.finish().tables


@pytest.mark.parametrize(
    ("rule", "change"),
    [
        ("peers", lambda home: home.revoke("B")),
        ("approval", lambda home: home.pin({"B": Identity(os.urandom(32)).public})),
        ("peers", lambda home: home.rotate()),
    ],
    ids=["revoked", "pinned anew", "rotated"],
)
def test_a_changed_key_stops_a_run_under_way(centre, rule, change):
    run = centre.open().until("design_sums")
    change(centre.homes["A"])
    with refused(rule):
        run.send(run.request())


def test_a_run_that_was_never_proposed_gets_nothing(centre):
    run = unaccepted(centre, centre.plan())
    with refused("approval", "not been asked"):
        run.send(run.request())


def test_a_site_that_lost_its_run_key_does_not_go_on(centre):
    run = centre.open()
    centre.nodes["A"].store.query("DELETE FROM runs")
    centre.propose(run.plan), centre.approve(run.plan)
    with refused("approval", "no longer holds the key"):
        run.send(run.request())


def test_no_sum_is_sent_before_its_counts(centre):
    run = centre.open(TABLE).until("group_counts")
    with refused("counts"):
        run.send(run.forged("exact_summaries.group_sums"))
