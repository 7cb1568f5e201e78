"""Runs on real processes, with a relay between the sites and the portal that records what they send."""

import json
import sqlite3
import subprocess
import time
import urllib.error
import urllib.request
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

from computations.errors import BadInput, Problem
from portal.local.processes import commissure
from tests.deployment import deployment, rounds_oracle
from tests.faults.wire import Wire
from workers.protocol.messages import Closing, Frame
from workers.site.link import Address, Connection, Link, request_token

LIMITS = {"COMMISSURE_METRICS_TOKEN": "watcher", "COMMISSURE_SITE_UPLOAD_BYTES": "3000000"}


@pytest.fixture(scope="module")
def wire():
    with Wire(keep_shares=True) as wire:
        yield wire


@pytest.fixture(scope="module")
def running(tmp_path_factory, wire):
    with deployment(tmp_path_factory.mktemp("live"), environment=LIMITS, through=wire.open) as running:
        yield running


def expected(running, rounds):
    return pytest.approx(rounds_oracle(running.site_means(), rounds), rel=1e-12)


def test_what_the_portal_gets_from_a_site_cannot_be_told_from_random_bytes(running, wire):
    wire.shares.clear()
    assert running.metrics(running.start(rounds=12, values=4000)) == expected(running, 12)
    shares = [share for share in wire.shares["A"] if len(share) == 4000 * 24]
    data = np.frombuffer(b"".join(dict.fromkeys(shares)), np.uint8)
    assert data.size == 12 * 4000 * 24
    assert len(zlib.compress(data, 9)) > data.size
    assert stats.chisquare(np.bincount(data, minlength=256)).pvalue > 1e-7
    # Every bit of a value is fair, the high ones too, and so is its change from one round to the next.
    rounds = data.reshape(12, 3, 4000, 8)
    for words in (rounds, rounds[1:] ^ rounds[:-1]):
        ones = np.unpackbits(words, axis=3).mean(axis=(0, 2))
        assert np.abs(ones - 0.5).max() < 6 * 0.5 / np.sqrt(len(words) * 4000)


@pytest.mark.parametrize("values", [100, 20_000], ids=["small", "through the file store"])
def test_shares_do_not_stay_on_any_disk_after_their_round(running, wire, values):
    def found(shares):
        files = [path for path in running.cluster.folder.parent.rglob("*") if path.is_file()]
        return [path for path in files for content in [path.read_bytes()] if any(s[64:96] in content for s in shares)]

    def sent():
        return [share for site in wire.shares.values() for share in site if len(share) == 24 * values]

    wire.shares.clear()
    run = running.start(rounds=60, values=values, work_seconds=0.02)
    running.reach(run, 8)
    earlier = sent()[:6]
    running.reach(run, 12)
    running.cluster.call("tests.portal.operations:suspend", run)
    time.sleep(0.5)
    assert [path for path in found(earlier) if "centre" in path.parts] == []

    running.cluster.call("tests.portal.operations:resume", run)
    assert running.metrics(run) == expected(running, 60)
    running.cluster.wait(lambda: running.cluster.call("tests.portal.operations:all_closed", run), "the sites to close")
    assert len(sent()) >= 180
    assert found(sent()) == []


def test_a_long_step_holds_up_neither_other_runs_nor_its_own_lease(running, wire):
    slow = running.start(rounds=1, work_seconds=600)
    running.reach(slow, 2)
    assert running.metrics(running.start(rounds=5)) == expected(running, 5)
    running.cluster.wait(lambda: running.cluster.call("tests.portal.operations:heartbeats", slow) == 3, "heartbeats")
    assert running.cluster.call("tests.portal.operations:cancel", slow) is True
    assert running.cluster.call("tests.portal.operations:cancel", slow) is False
    assert running.status(slow)["state"] == "cancelled"


def test_many_runs_on_two_aggregators_give_the_right_answers(running):
    second = running.cluster.spawn("second", "aggregator")
    running.cluster.wait(lambda: running.cluster.call("consortia.exchange.health:aggregators") == 2, "the second")
    runs = {rounds: running.start(rounds=rounds) for rounds in range(21, 27)}
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(running.metrics, runs.values())) == [expected(running, rounds) for rounds in runs]
    second.kill()
    del running.cluster.children["second"]


def test_a_long_loop_keeps_only_the_totals_since_its_checkpoint(running):
    run = running.start(rounds=120, values=10)
    running.reach(run, 70)
    with sqlite3.connect(running.cluster.folder / "portal.sqlite3") as database:
        assert database.execute("SELECT COUNT(*) FROM consortia_round WHERE run_id = ?", [run]).fetchone()[0] <= 24
    assert running.metrics(run) == expected(running, 120)


def test_a_reply_over_the_limit_fails_the_run_with_the_reason(running):
    with pytest.raises(Problem, match="at most 3,000,000 bytes"):
        running.finish(running.start(rounds=1, values=130_000))


def test_a_run_waits_for_an_absent_site_and_fails_at_its_deadline(running):
    # The relay would hide from the portal that the site's connection has dropped.
    running.cluster.move(running.homes["B"])
    running.cluster.children["site-B"].kill()
    running.cluster.children["site-B"].start()
    run = running.start(rounds=1000, work_seconds=0.02)
    running.reach(run, 4)
    (site := running.cluster.children.pop("site-B")).kill()
    try:
        call = running.cluster.call
        running.cluster.wait(lambda: call("tests.portal.operations:waiting_on", run) == {"B": "offline"}, "the reason")
        call("tests.portal.operations:pass_deadline", run)
        with pytest.raises(Problem, match=r"deadline \(B: offline\)"):
            running.finish(run)
    finally:
        site.start()
        running.cluster.children["site-B"] = site


def test_the_gateway_admits_only_known_tokens_and_unused_codes(running):
    address = Address(portal=running.cluster.url, token="guessed")
    for path in ("/inbox", "/peers", "/budgets"):
        with pytest.raises(BadInput, match="401"):
            Connection(address).request(path)
    with pytest.raises(BadInput, match="wrong, used or expired"):
        request_token(address, "", "0" * 64)
    code = running.cluster.call("tests.portal.operations:new_site", "D")
    assert request_token(address, code, "0" * 64)[0] == "D"
    with pytest.raises(BadInput, match="wrong, used or expired"):
        request_token(address, code, "0" * 64)


def test_a_site_sees_its_peers_and_cannot_speak_for_the_portal(running):
    running.cluster.move(running.homes["A"])
    link = Link(running.homes["A"])
    assert link.peers() == {"simulation": {name: running.homes[name].identity.public for name in "BC"}}
    with pytest.raises(BadInput, match="not addressed to the portal"):
        link.send(Frame(Closing(run="0" * 32, outcome="done")))
    with pytest.raises(BadInput, match="malformed"):
        Connection(link.address).request("/messages", b"no frame at all")


def test_a_site_has_only_one_worker(running):
    second = subprocess.run(
        commissure("site", "run", "--home", running.homes["C"].folder), capture_output=True, timeout=60
    )
    assert (second.returncode, b"already" in second.stderr) == (2, True)


def test_monitors_can_read_health_and_metrics(running):
    def get(path, token=""):
        request = urllib.request.Request(running.cluster.url + path, headers={"Authorization": f"Bearer {token}"})
        with urllib.request.urlopen(request) as response:
            return response.read().decode()

    assert json.loads(get("/healthz")) == {"alive": True}
    assert json.loads(get("/readyz")) == dict.fromkeys(["database", "redis", "store", "aggregator"], True)
    assert 'commissure_runs{state="done"}' in get("/metrics", "watcher")
    with pytest.raises(urllib.error.HTTPError, match="401"):
        get("/metrics")
