"""`make faults`: injects faults at random moments into runs on real processes, PostgreSQL and Redis."""

import argparse
import random
import resource
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.deployment import deployment, rounds_oracle
from tests.faults.wire import MISHAPS, Wire
from tests.services import PostgreSQL
from workers.site.ledger import Ledger
from workers.site.store import Store

KILLS = ("site", "aggregator", "portal", "redis", "database")
FAULTS = (
    *(f"kill {part}" for part in KILLS),
    *(f"{kind} {way}" for kind in MISHAPS for way in ("up", "down")),
    "partition",
    "full disk at a site",
    "full disk at the centre",
)


class Campaign:
    def __init__(self, running, database, wire, seed):
        self.running, self.database, self.wire, self.random = running, database, wire, random.Random(seed)
        self.resumed = defaultdict(list)
        self.runs = 0

    def inject(self, fault):
        """Bring about a fault, and return once its cause has been removed."""
        children, site = self.running.cluster.children, f"site-{self.random.choice(list(self.running.homes))}"
        if fault.startswith("kill"):
            part = fault.split()[1]
            victim = self.database if part == "database" else children[site if part == "site" else part]
            victim.kill()
            time.sleep(self.random.uniform(0, 0.5))
            victim.start()
        elif fault == "partition":
            self.wire.cut = True
            time.sleep(self.random.uniform(0.5, 3))
            self.wire.cut = False
        elif fault.startswith("full disk"):
            # With no room for any file to grow, every write fails as it does on a full disk.
            names = [site] if fault.endswith("site") else ["aggregator", "portal"]
            for limit, pause in ((0, self.random.uniform(0.5, 3)), (resource.RLIM_INFINITY, 0)):
                for name in names:
                    psutil.Process(children[name].process.pid).rlimit(
                        resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY)
                    )
                time.sleep(pause)
        else:
            self.wire.mishap = tuple(fault.split())

    def round_of(self, run):
        for attempt in range(3):
            try:
                return self.running.status(run)
            except Exception:  # The first query after the database was killed finds its connection gone.
                if attempt == 2:
                    raise

    def endure(self, run, faults):
        """Inject faults until they or the run are used up, timing how long each holds the run up."""
        while faults and self.round_of(run)["state"] in ("approving", "running"):
            time.sleep(self.random.uniform(0, 0.2))
            self.inject(fault := faults.pop())
            start, stalled = time.monotonic(), self.round_of(run)["round"]
            # The round after the next cannot have been under way when the fault struck.
            self.running.reach(run, stalled + 1 + 2 * (self.wire.mishap is not None))
            if self.wire.mishap:
                self.wire.mishap = None
                faults.append(fault)
            else:
                self.resumed[fault].append(time.monotonic() - start)
        self.runs += 1

    def exact_run(self, faults, rounds=150):
        # Large models go through the file store, and small ones through Redis alone.
        values = (1000, 20_000)[self.runs % 2]
        run = self.running.start(rounds=rounds, values=values)
        self.endure(run, faults)
        assert self.running.metrics(run) == pytest.approx(rounds_oracle(self.running.site_means(), rounds), rel=1e-12)

    def private_run(self, faults):
        def spent():
            stores = [(home, Store(home.folder)) for home in self.running.homes.values()]
            return [len(Ledger(store, "data").entries()) for _, store in stores]

        steps = [{"name": f"s{i}", "computation": "describe", "variables": ["x"], "epsilon": 0.01} for i in range(8)]
        before, run = spent(), self.running.start(*steps)
        self.endure(run, faults)
        self.running.finish(run)
        assert spent() == [count + len(steps) for count in before], "a step was debited other than once"

    def run(self, faults):
        faults = self.random.sample(list(faults), len(faults))
        while faults:
            (self.private_run if self.runs % 3 == 2 else self.exact_run)(faults)
        assert all(len(payloads) == 1 for payloads in self.wire.replies.values()), "a mask covered two values"


@contextmanager
def campaign(folder, seed):
    with PostgreSQL() as database, Wire(seed) as wire:
        environment = {"COMMISSURE_DATABASE_URL": database.url}
        with deployment(folder, environment=environment, through=wire.open) as running:
            yield Campaign(running, database, wire, seed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=12, help=f"of each of the {len(FAULTS)} faults")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the logs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, campaign(arguments.keep or Path(scratch), arguments.seed) as played:
        played.run(FAULTS * arguments.repeats)
    for fault, times in sorted(played.resumed.items()):
        print(f"{fault:26} median {statistics.median(times):5.2f} s, most {max(times):5.2f} s")
    times = [seconds for each in played.resumed.values() for seconds in each]
    print(f"{len(times)} faults in {played.runs} runs, each of which gave the right result")
    print(f"The median time to resume was {statistics.median(times):.2f} s")
