"""A running cluster with sites, for tests and benchmarks that need real processes."""

import json
import os
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from portal.local import live
from portal.local.cluster import Cluster
from workers.simulator.generated import Example
from workers.simulator.study_file import read_study_file

ROOT = Path(__file__).parents[1]


def install_rounds(folder):
    """Offer tests/plugins/rounds.py through an entry point, as another distribution would."""
    record = folder / "plugins" / "commissure_rounds-1.dist-info"
    record.mkdir(parents=True, exist_ok=True)
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: commissure-rounds\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[commissure.computations]\nrounds = tests.plugins.rounds:rounds\n")
    return [str(record.parent), str(ROOT)]


def plain_example(people=60, policy=None):
    x = np.random.default_rng(0).uniform(1, 2, people)
    return Example(
        variables={"x": {"type": "number", "bounds": [0, 3]}},
        steps=[{"name": "step", "computation": "regression", "outcomes": "x", "formula": "1"}],
        values={"x": x},
        policy={"approval": "standing"} | (policy or {}),
    )


def rounds_oracle(means, rounds, values=1000):
    """What the rounds computation must give, worked out without any of the product."""
    first, last, trace = -1.0, 1.0 if values > 1 else -1.0, 0.0
    for done in range(1, rounds + 1):
        first, last = 0.2 * first + np.mean(means), 0.2 * last + np.mean(means)
        trace += done * first
    return {"trace": trace, "last": last}


class Deployment:
    def __init__(self, cluster, file, homes):
        self.cluster, self.file, self.homes = cluster, file, homes

    def start(self, *steps, **parameters):
        """Start a run of these steps; by default of the rounds computation, or else of the file's study."""
        steps = steps or ([{"name": "step", "computation": "rounds", **parameters}] if parameters else None)
        document = self.file.study.document | ({"steps": list(steps)} if steps else {})
        mappings = {name: site.mapping.model_dump_json() for name, site in self.file.sites.items()}
        call = self.cluster.call
        study = call("portal.local.seeding:add_study", "simulation", document, self.file.attachments, mappings, False)
        return call("portal.local.operating:start_run", study, live.OPERATOR, 0)

    def status(self, run):
        return self.cluster.call("portal.local.operating:run_status", run)

    def reach(self, run, round, seconds=120):
        """Wait until the run has passed a round, or has ended."""

        def passed():
            status = self.status(run)
            return status if status["round"] > round or status["state"] in ("done", "failed", "cancelled") else None

        return self.cluster.wait(passed, f"round {round}", seconds)

    def finish(self, run):
        return live.follow(self.cluster, run)

    def metrics(self, run):
        return json.loads((self.finish(run) / "step" / "result.json").read_text())["metrics"]

    def site_means(self):
        tables = [site.dataset.folder / "participants.csv" for site in self.file.sites.values()]
        return [np.loadtxt(table, delimiter=",", skiprows=1, usecols=1).mean() for table in tables]


@contextmanager
def deployment(folder, study=None, environment=None, through=None, start_sites=True):
    """`through(url)` may return another address at which the sites reach the portal."""
    paths = install_rounds(folder)
    file = read_study_file(study or plain_example().write(folder / "data"))
    environment = {"PYTHONPATH": os.pathsep.join([*paths, *filter(None, [os.environ.get("PYTHONPATH")])])} | (
        environment or {}
    )
    sys.path.append(paths[0])  # The cluster's Django process inherits this path.
    try:
        with Cluster(folder / "centre", environment=environment) as cluster:
            homes = file.make_homes(folder / "sites")
            codes, url = live.add_consortium(cluster, list(homes)), through and through(cluster.url)
            for name, home in homes.items():
                cluster.enrol(home, codes[name])
                cluster.move(home, url)
                if start_sites:
                    cluster.start_site(home)
            if start_sites:
                cluster.wait(lambda: cluster.call("portal.local.operating:have_published", list(homes)), "the sites")
            yield Deployment(cluster, file, homes)
    finally:
        sys.path.remove(paths[0])
