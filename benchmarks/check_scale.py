"""Many sites, many runs, many rounds, and a slow network."""

import sys
import time

import numpy as np
import psutil
import pytest

from benchmarks.bench_rounds import round_seconds
from benchmarks.harness import note
from portal.local.processes import Child
from tests.deployment import deployment, plain_example, rounds_oracle
from tests.faults.wire import Wire
from tests.services import PostgreSQL


def main(folder):
    for sites in (3, 10, 30, 100):
        many_sites(folder / str(sites), sites)
    many_runs(folder / "runs")
    many_rounds(folder / "rounds")
    slow_network(folder / "slow")


def is_right(running, run, rounds):
    return running.metrics(run) == pytest.approx(rounds_oracle(running.site_means(), rounds), rel=1e-11)


def many_sites(folder, sites):
    example = plain_example(12 * sites)
    study = example.write(folder / "data", np.arange(12 * sites) % sites, [f"S{i}" for i in range(sites)])
    with deployment(folder, study, start_sites=False) as running:
        cluster, homes = running.cluster, [str(home.folder) for home in running.homes.values()]
        for half in (0, 1):
            command = [sys.executable, "-m", "benchmarks.many_sites", *homes[half::2]]
            cluster.children[f"sites{half}"] = Child(command, folder / f"sites{half}.log", cluster.environment)
        cluster.wait(lambda: cluster.call("portal.local.operating:have_published", list(running.homes)), "the sites")
        centre = [psutil.Process(cluster.children[name].process.pid) for name in ("aggregator", "portal", "redis")]
        assert is_right(running, running.start(rounds=2), 2)
        before = sum(sum(process.cpu_times()[:2]) for process in centre)
        timing = round_seconds(running, 30, 1000)
        cpu = (sum(sum(process.cpu_times()[:2]) for process in centre) - before) / 32
        assert is_right(running, running.start(rounds=2, values=100_000), 2)
        with open(f"/proc/{centre[0].pid}/status") as status:
            peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024
    note(
        f"{sites} sites",
        f"a round takes {timing}, with {cpu:.3f} s of the centre's CPU; aggregator at most {peak:.0f} MB",
    )


def many_runs(folder):
    with PostgreSQL() as database, deployment(folder, environment={"COMMISSURE_DATABASE_URL": database.url}) as running:
        running.cluster.spawn("second", "aggregator")
        running.cluster.wait(lambda: running.cluster.call("consortia.exchange.health:aggregators") == 2, "the second")
        start, runs = time.perf_counter(), {rounds: running.start(rounds=rounds) for rounds in range(20, 40)}
        right = sum(is_right(running, run, rounds) for rounds, run in runs.items())
    note("20 runs at once on two aggregators", f"{right} right, in {time.perf_counter() - start:.1f} s")


def many_rounds(folder):
    """Sites keep a log entry for each round, so their disk grows; the centre keeps only what follows a checkpoint."""

    def megabytes(part):
        return sum(path.stat().st_size for path in (folder / part).rglob("*.sqlite3")) / 2**20

    with deployment(folder) as running:
        run, marks = running.start(rounds=2000), []
        for quarter in range(4):
            running.reach(run, 500 * quarter + 20)
            start = time.perf_counter()
            running.reach(run, 500 * quarter + 480, 600)
            milliseconds = (time.perf_counter() - start) / 0.46
            marks.append(f"{milliseconds:.0f} ms, {megabytes('centre'):.1f} and {megabytes('sites/A'):.1f} MB")
            for name in ("aggregator", "site-A") if quarter < 3 else ():
                running.cluster.children[name].kill()
                running.cluster.children[name].start()
        assert is_right(running, run, 2000)
    note("2,000 rounds with 3 restarts: a round, and the disk of centre and site, by quarter", "; ".join(marks))


def slow_network(folder):
    with Wire() as wire, deployment(folder, through=wire.open) as running:
        work = round_seconds(running, 30, 1000).seconds
        wire.delay = 0.05
        slow = round_seconds(running, 30, 1000).seconds
    note("A round with 50 ms each way", f"{slow:.3f} s: the work and {(slow - work) / 0.1:.2f} round trips")
