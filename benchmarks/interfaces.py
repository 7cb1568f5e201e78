"""The three ways in which a study is run. Each returns its timing and a folder laid out as `simulate --out` does."""

import contextlib
import itertools
import shutil
import time
import zipfile
from pathlib import Path

from benchmarks.harness import COMMISSURE, Timing, steadily, time_process
from portal.client import Portal
from portal.local import live
from portal.local.cluster import Cluster
from workers.simulator.destination import gather_site_results
from workers.simulator.study_file import read_study_file
from workers.site.workspace import cache_of


def simulated(study, folder):
    """The whole process. Each run has a new folder, and so no cache of an earlier one."""
    outs = (folder / f"simulated-{number}" for number in itertools.count())
    timing = steadily(lambda: time_process([*COMMISSURE, "simulate", study, "--out", next(outs)]))
    return timing, folder / "simulated-0"


class Consortium:
    """A portal, an aggregator and three sites that hold the data of some studies, each a process on loopback."""

    def __init__(self, cluster, studies):
        self.cluster, self.files = cluster, {study: read_study_file(study) for study in studies}
        self.homes = self.files[studies[0]].make_homes(cluster.folder / "sites")
        for name, home in self.homes.items():
            (home.folder / "datasets" / "data.toml").unlink()
            for number, file in enumerate(self.files.values()):
                home.add_dataset(f"data{number}", file.sites[name].dataset)
        live.join_sites(cluster, self.homes, live.add_consortium(cluster, list(self.homes)))
        self.client = Portal(cluster.url, cluster.call("portal.local.seeding:add_token", live.OPERATOR))

    def prepare(self, study):
        """Submit and map a study through the API, and return its id once every site has checked its mapping."""
        file, number = self.files[study], self.client.submit("simulation", study)
        policy = file.policy.model_copy(update={"approval": "standing", "epsilon_budget": 1000, "delta_budget": 0.01})
        for name, home in self.homes.items():
            (home.folder / "policy.toml").write_text(policy.as_file())
            mapping = file.sites[name].mapping.model_dump(mode="json", exclude_defaults=True)
            dataset = f"data{list(self.files).index(study)}"
            self.client.send("PUT", f"studies/{number}/mappings/{name}/", mapping | {"dataset": dataset})
        readiness = f"studies/{number}/readiness/"
        self.cluster.wait(lambda: all(site["state"] != "checking" for site in self.client.items(readiness)), "checks")
        return number

    def live(self, study, out):
        """From the start of a run until its results are stored."""

        def work():
            run = self.cluster.call("portal.local.operating:start_run", study, live.OPERATOR, 0)
            return run, live.follow(self.cluster, run)

        timing, (run, results) = self._timed(work)
        return timing, self._with_sites(shutil.copytree(results, out), run)

    def through_client(self, study, out):
        """From the client's request to start until it has downloaded the results."""

        def work():
            run = self.client.start(study, seed=0)
            self.cluster.wait(lambda: self._approved(run), "approval", pause=0.05)
            return run.id.replace("-", ""), run.wait(progress=False).download(out.with_suffix(".zip"))

        timing, (run, archive) = self._timed(work)
        with zipfile.ZipFile(archive) as content:
            content.extractall(out)
        return timing, self._with_sites(out, run)

    def _approved(self, run):
        """A standing approval does not cover a sheet that names a risk."""
        for asked in self.client.items("approvals/"):
            answer = {"sheet_digest": asked["sheet_digest"], "risks": asked["sheet"]["risks"]}
            self.client.send("POST", f"runs/{run.id}/approvals/{asked['site']}/", answer)
        return run.status()["state"] != "approving"

    def _timed(self, work):
        """With the peak memory of the largest process, which only Linux can tell from its earlier peaks."""
        processes = [Path(f"/proc/{child.process.pid}") for child in self.cluster.children.values()]
        processes = list(filter(Path.exists, processes))
        for home in self.homes.values():
            shutil.rmtree(cache_of(home), ignore_errors=True)
        for process in processes:
            (process / "clear_refs").write_text("5")
        began = time.perf_counter()
        outcome = work()
        seconds = time.perf_counter() - began
        peaks = [int((process / "status").read_text().split("VmHWM:")[1].split()[0]) for process in processes]
        return Timing(seconds, max(peaks, default=0) / 1024), outcome

    def _with_sites(self, out, run):
        for name, home in self.homes.items():
            gather_site_results(out, name, home.results(run))
        return out


@contextlib.contextmanager
def consortium(folder, studies):
    with Cluster(folder, environment={"COMMISSURE_WEB_REQUESTS_PER_SECOND": "10000"}) as cluster:
        yield Consortium(cluster, studies)
