import sqlite3
from datetime import timedelta

import pytest

from tests.centre import PRIVATE, Centre, refused
from workers.protocol.messages import Budget
from workers.site.ledger import Ledger, budgets, catch_up, hold_budgets
from workers.site.release_log import ReleaseLog


@pytest.fixture
def centre(tmp_path):
    return Centre(tmp_path)


def spent(centre):
    return budgets(centre.homes["A"], centre.nodes["A"].store)[0].epsilon_spent


def test_spending_adds_up_over_runs_and_restarts_to_exactly_the_limit(centre):
    centre.run(PRIVATE)
    centre.restart()
    centre.run(PRIVATE)
    with refused("epsilon_budget", "costs epsilon 4, and 2 of the dataset's budget of 10 is left"):
        centre.propose(centre.plan(PRIVATE))
    centre.run(*(PRIVATE | {"name": f"step{n}", "epsilon": 0.4} for n in range(5)))
    assert spent(centre) == pytest.approx(10)


def test_a_retry_is_not_debited_twice_nor_noised_afresh(centre):
    run = centre.open(PRIVATE).until("noised_summaries")
    assert spent(centre) == 0
    first = run.send(run.request()).encode()
    centre.restart()
    assert run.send(run.request()).encode() == first
    assert spent(centre) == 4


def test_debit_reply_and_log_entry_are_stored_together_or_not_at_all(centre, monkeypatch):
    run, node = centre.open(PRIVATE).until("noised_summaries"), centre.nodes["A"]

    def full(*args, **kwargs):
        raise sqlite3.OperationalError("database or disk is full")

    with monkeypatch.context() as patch, pytest.raises(sqlite3.OperationalError):
        patch.setattr(ReleaseLog, "record", full)
        run.send(run.request())
    assert (spent(centre), node.store.answered(run.plan.run).round) == (0, 2)
    run.finish()
    assert spent(centre) == 4


def test_runs_that_wait_side_by_side_cannot_overspend(centre):
    first, second = (centre.plan(PRIVATE | {"epsilon": 6}) for _ in "12")
    centre.propose(first), centre.propose(second)
    assert centre.approve(first).acceptance
    with refused("epsilon_budget"):
        centre.approve(second)


def test_a_cancelled_run_pays_for_the_steps_that_it_began(centre):
    run = centre.open(PRIVATE, PRIVATE | {"name": "later", "epsilon": 6}).until("noised_summaries")
    run.advance()
    run.close("cancelled")
    assert Ledger(centre.nodes["A"].store, "data").taken().epsilon == spent(centre) == 4


def test_a_lowered_budget_stops_an_accepted_run(centre):
    run = centre.open(PRIVATE).until("noised_summaries")
    centre.set_policy(epsilon_budget=3)
    with refused("epsilon_budget"):
        run.advance()


def test_a_forgotten_run_expires_with_its_key_and_its_claim(centre):
    run, node = centre.open(PRIVATE), centre.nodes["A"]
    node.expire_runs()
    assert node.store.open_runs() == [run.plan.run]
    node.expire_runs(timedelta(seconds=-1))
    assert node.store.run(run.plan.run)["secret"] is None and Ledger(node.store, "data").entries() == []


def test_a_rolled_back_ledger_catches_up_but_is_never_lowered(centre):
    for published in (7, 2):
        catch_up(
            centre.homes["A"],
            centre.nodes["A"].store,
            [Budget(dataset="data", epsilon_limit=99, epsilon_spent=published)],
        )
    assert spent(centre) == 7


def test_a_held_ledger_waits_for_the_operator(centre, commissure):
    hold_budgets(centre.homes["A"], centre.nodes["A"].store, "restored from a backup")
    with refused("epsilon_budget", "restored from a backup"):
        centre.propose(centre.plan(PRIVATE))
    home = ("--home", centre.homes["A"].folder)
    assert commissure("site", "budget", "data", "--confirm", 5, *home)[0] == 0
    centre.run(PRIVATE)
    assert commissure("site", "budget", "data", "--confirm", 1, *home)[0] == 2
    assert commissure("site", "budget", *home)[1].splitlines()[1].split()[:5] == ["data", "10", "9", "0", "1"]
