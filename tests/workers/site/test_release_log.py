import json

import pytest

from tests.centre import FIT, TABLE, Centre, refused
from workers.protocol.keys import sha256
from workers.protocol.messages import Profile


@pytest.fixture
def centre(tmp_path):
    return Centre(tmp_path, computations=["describe"])


def entries(centre):
    return [json.loads(line) for line in centre.nodes["A"].log.lines()]


def test_each_request_refusal_and_release_has_one_entry_however_often_it_is_sent(centre):
    plan = centre.plan(FIT)
    for _ in "12":
        with refused("computations"):
            centre.propose(plan)
    run = centre.open(TABLE).until("group_sums")
    centre.propose(run.plan), centre.approve(run.plan)
    reply = run.send(run.request())
    run.finish()
    run.close()
    log = entries(centre)
    assert [e["event"] for e in log] == [
        "request",
        "refusal",
        "request",
        "approval",
        "acceptance",
        *["release"] * 6,
        "end",
    ]
    assert (log[1]["details"]["rule"], log[3]["details"]["by"]) == ("computations", "a steward")
    assert log[8]["details"]["payload"] == sha256(reply.payload)
    assert "sub-0" not in json.dumps(log)


def test_a_dictionary_is_entered_when_it_changes(centre):
    fixed = {"version": "1", "identity": "0" * 64, "approval": "site", "computations": ()}
    for name in ("one", "one", "two"):
        centre.nodes["A"].record_sent(Profile(**fixed, datasets=[{"name": name}]))
    assert [entry["details"]["datasets"] for entry in entries(centre)] == [["one"], ["two"]]


@pytest.mark.parametrize(
    "tampering",
    ["UPDATE log SET entry = replace(entry, 'a steward', 'somebody')", "DELETE FROM log WHERE number = 2"],
    ids=["changed", "removed"],
)
def test_tampering_breaks_the_chain(centre, commissure, tampering):
    centre.run(TABLE)
    home = ("--home", centre.homes["A"].folder)
    status, shown, _ = commissure("site", "log", *home)
    assert status == 0 and "The sum of each number in each group" in shown and "10 entries is unbroken" in shown
    centre.nodes["A"].store.query(tampering)
    status, _, error = commissure("site", "log", "--verify", *home)
    assert status == 1 and "broken at entry 2" in error


def test_an_export_verifies_elsewhere_and_a_noted_hash_shows_a_cut(centre, commissure, tmp_path):
    centre.run(TABLE)
    home, export = ("--home", centre.homes["A"].folder), tmp_path / "log.jsonl"
    noted = commissure("site", "log", "--export", export, *home)[1].split()[-1]
    assert commissure("site", "log", "--export", export, *home)[0] == 2
    assert commissure("site", "log", "--verify", export, "--known", noted)[0] == 0
    centre.nodes["A"].store.query("DELETE FROM log WHERE number > 5")
    status, _, error = commissure("site", "log", "--verify", "--known", noted, *home)
    assert status == 1 and "cut short" in error
