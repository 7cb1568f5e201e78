"""A study file run through a cluster, as `commissure simulate --live` and the demo do it."""

import json
import math
import shutil
import signal
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from computations.errors import Problem, problem_of
from computations.threads import cores_each
from portal.local.cluster import Cluster
from workers.simulator.destination import gather_site_results, staging, with_cache
from workers.simulator.simulation import Watcher
from workers.simulator.study_file import StudyFile, read_study_file
from workers.site.home import Home

OPERATOR = "operator@example.org"


def stop_on_termination() -> None:
    """Leave by an exception, so that child processes and temporary folders go too."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))


def join_sites(cluster: Cluster, homes: Mapping[str, Home], codes: Mapping[str, str]) -> None:
    threads = str(cores_each(len(homes)))
    for name, home in homes.items():
        cluster.enrol(home, codes[name])
        cluster.start_site(home, {"OMP_NUM_THREADS": threads, "OPENBLAS_NUM_THREADS": threads})
    cluster.wait(lambda: cluster.call("portal.local.operating:have_published", list(homes)), "the sites' workers")


def add_study(cluster: Cluster, consortium: str, file: StudyFile, check: bool = False) -> int:
    mappings = {name: site.mapping.model_dump_json() for name, site in file.sites.items()}
    return int(
        cluster.call(
            "portal.local.seeding:add_study", consortium, file.study.document, file.attachments, mappings, check
        )
    )


def add_consortium(cluster: Cluster, sites: list[str], slug: str = "simulation") -> dict[str, str]:
    """A consortium that nobody signs in to. Returns the sites' enrolment codes."""
    cluster.call("portal.local.seeding:add_user", OPERATOR, "Operator")
    return dict(
        cluster.call("portal.local.seeding:add_consortium", slug, slug, "", OPERATOR, dict.fromkeys(sites, OPERATOR))
    )


def follow(cluster: Cluster, run: str, steps: int = 1, watcher: Watcher | None = None, steward: str = OPERATOR) -> Path:
    """Approve for every steward, wait for the end, and return the folder of results."""
    watcher = watcher or Watcher()

    def ended() -> dict[str, Any] | None:
        status: dict[str, Any] = cluster.call("portal.local.operating:run_status", run)
        if status["state"] == "approving":
            for site, risk in cluster.call("portal.local.operating:approve_for_stewards", run, steward):
                watcher.risk(site, risk)
        elif status["round"] and status["state"] == "running":
            text = f"{status['step']}, round {status['round'] - status['step_first_round'] + 1} {status['status']}"
            watcher.progress(
                status["steps_done"], steps, text, cluster.call("portal.local.operating:round_fraction", run)
            )
        return status if status["state"] in ("done", "failed", "cancelled") else None

    status = cluster.wait(ended, "the run", math.inf, pause=0.05)
    if status["state"] != "done":
        raise problem_of(status["problem_kind"], status["problem_code"], status["problem"] or "the run was cancelled")
    return Path(cluster.call("portal.local.operating:results_of", run))


def simulate_live(path: Path, out: Path, watcher: Watcher | None = None) -> None:
    file = with_cache(read_study_file(path), out)
    stop_on_termination()
    with staging(out, file.study) as (result, work), Cluster(work / "centre") as cluster:
        homes = file.make_homes(work / "sites")
        join_sites(cluster, homes, add_consortium(cluster, list(homes)))
        run = cluster.call("portal.local.operating:start_run", add_study(cluster, "simulation", file), OPERATOR, 0)
        try:
            shutil.copytree(follow(cluster, run, len(file.study.steps), watcher), result, dirs_exist_ok=True)
        except Problem as problem:
            raise _with_details(problem, homes, run) from None
        for name, home in homes.items():
            gather_site_results(result, name, home.results(run))


def _with_details(problem: Problem, homes: Mapping[str, Home], run: str) -> Problem:
    """The portal hears no paths or values, but whoever simulates owns the sites' logs too."""
    site = str(problem).partition(":")[0]
    if site in homes:
        for line in homes[site].log_file.read_text(encoding="utf-8").splitlines():
            if (entry := json.loads(line))["level"] == "error" and run in line:
                return problem_of(
                    problem.kind, problem.code, f"{site}: {entry['message'].removeprefix(f'Run {run} failed: ')}"
                )
    return problem
