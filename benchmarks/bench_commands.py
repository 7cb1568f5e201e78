"""Every command but `simulate` and `predict`, as a whole process, at a small and a large size."""

import os
import re
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import urllib3

from benchmarks.bench_portal import quiet_world
from benchmarks.federated_peers import round_times
from benchmarks.harness import COMMISSURE, NotRun, Timing, compare, note, time_process
from computations.images import write_volume
from portal.local import live
from portal.local.cluster import Cluster
from portal.local.ports import free_port
from tests.examples.heads import Head
from workers.simulator.generated import Example
from workers.simulator.study_file import read_study_file
from workers.site.release_log import ReleaseLog
from workers.site.store import Store


class Size(NamedTuple):
    people: int
    measures: int
    log_entries: int
    runs: int
    head_millimetres: int
    map_millimetres: int


SIZES = (Size(100, 20, 100, 0, 2, 4), Size(20_000, 100, 100_000, 20_000, 1, 2))


def fill_centre(runs):
    """Runs in the portal's own Django. No webhook is left, since an aggregator would deliver to it."""
    from consortia.models import Webhook
    from tests import crowd

    if runs:
        crowd.fill(quiet_world(), sites=200, consortia=1000, runs=runs)
        Webhook.objects.all().delete()


def peak_megabytes(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


def time_start(cluster, name, words, ready):
    """For a command that runs until it is stopped: the time until `ready(its output)`."""
    (cluster.folder / "logs" / f"{name}.log").unlink(missing_ok=True)
    began, child = time.perf_counter(), cluster.spawn(name, *words)
    cluster.wait(lambda: ready(child.log.read_text()), name, pause=0.01)
    return Timing(time.perf_counter() - began, peak_megabytes(child.process))


def write_study(folder, rng, size):
    """Site A is the one that is timed, so the others are small."""
    rows = size.people + 200
    example = Example(
        variables={"age": {"type": "number"}, "measures": {"type": "features"}},
        steps=[{"name": "fit", "computation": "regression", "outcomes": "measures", "formula": "age"}],
        values={
            "age": rng.uniform(20, 80, rows).round(1),
            "measures": rng.normal(9, 1, (rows, size.measures)).round(4),
        },
    )
    return read_study_file(example.write(folder, np.repeat([0, 1, 2], [size.people, 100, 100])))


def lengthen_log(home, entries):
    with closing(Store(home.folder)) as store, store.transaction():
        log, sent = ReleaseLog(store), {"what": "Sums", "bytes": 4096, "noised": False, "masked": True}
        for number in range(entries):
            digests = {"request": os.urandom(32).hex(), "payload": os.urandom(32).hex()}
            log.record("release", f"{number // 50:032x}", step="fit", round=number % 50, **sent, **digests)


def site_commands(cluster, folder, rng, size):
    file = write_study(folder / "data", rng, size)
    homes = file.make_homes(folder / "sites")
    home, (dataset,) = homes["A"], homes["A"].dataset_names()
    codes = live.add_consortium(cluster, list(homes))
    live.join_sites(cluster, {name: homes[name] for name in "BC"}, codes)
    lengthen_log(home, size.log_entries)

    def site(*words, home=home.folder):
        return time_process([*COMMISSURE, "site", *words, "--home", home])

    def published(_):
        return cluster.call("portal.local.operating:have_published", ["A"])

    yield "site enrol", site("enrol", cluster.url, codes["A"])
    yield (
        "site run, until its dictionary is in",
        time_start(cluster, "A", ["site", "run", "--home", home.folder], published),
    )
    run = cluster.call("portal.local.operating:start_run", live.add_study(cluster, "simulation", file), live.OPERATOR)
    with closing(Store(home.folder)) as store:
        cluster.wait(lambda: list(store.open_runs()), "the proposal")
    yield "site approve", site("approve")
    yield "site approve RUN --yes", site("approve", run, "--yes")
    results = live.follow(cluster, run)
    for name in ("A", "site-B", "site-C"):
        cluster.children.pop(name).kill()

    yield "compare", time_process([*COMMISSURE, "compare", results, results, "--out", folder / "compared"])
    yield "doctor --site", time_process([*COMMISSURE, "doctor", "--site", home.folder])
    for name in ("check", "trust", "budget", "results", "log"):
        yield f"site {name}", site(name)
    yield "site add", site("add", folder / "data" / "A", "--name", dataset, "--replace")
    yield "site exclude", site("exclude", dataset, "sub-00007")
    yield "site backup", site("backup", folder / "site.tar")
    yield "site restore", site("restore", folder / "site.tar", home=folder / "restored site")
    yield "site rotate", site("rotate", "--yes")


def centre_commands(cluster, folder, size):
    cluster.children.pop("aggregator").kill()
    cluster.call("benchmarks.bench_commands:fill_centre", size.runs)
    port = free_port()

    def answers(_):
        with suppress(urllib3.exceptions.HTTPError):
            return urllib3.request("GET", f"http://127.0.0.1:{port}/healthz", retries=False).status == 200

    def centre(*words, home=cluster.folder):
        return time_process(
            [*COMMISSURE, *words], env=os.environ | cluster.environment | {"COMMISSURE_HOME": str(home)}
        )

    yield "serve, until it answers", time_start(cluster, "serve", ["serve", "--port", port], answers)
    yield (
        "aggregator, until it runs",
        time_start(cluster, "aggregator", ["aggregator"], lambda log: "is running" in log),
    )
    yield "account", centre("account", "new@example.org")
    yield "doctor", centre("doctor")
    yield "backup", centre("backup", folder / "centre.tar")
    yield "restore", centre("restore", folder / "centre.tar", home=folder / "restored centre")


def one_scan(folder, rng, size):
    head, path = Head(rng.integers(2**32), size.head_millimetres), folder / "head.nii.gz"
    write_volume(path, head.image("T1w"), head.affine)
    setting = f"voxel_size={size.map_millimetres}"
    return time_process([*COMMISSURE, "preprocess", "vbm", path, "--set", setting, "--out", folder / "derivatives"])


def demo(folder):
    began = time.perf_counter()
    with subprocess.Popen(
        [*COMMISSURE, "demo", "--home", folder / "demo"], stdout=subprocess.PIPE, text=True
    ) as started:
        next(line for line in started.stdout if line.startswith("Ready"))
        ready = Timing(time.perf_counter() - began)
        started.terminate()
    work, peer = "From `commissure demo` to a first result", "Flower's FedAvg deployment, first round"
    try:
        compare(work, ready, peer, Timing(round_times(folder, "flower", 1000, 1, "fedavg")[1]), target=1)
    except NotRun as reason:
        note(work, f"{ready}; {peer} was not run: {reason}")


def main(folder):
    script = Path(sys.executable).with_name("commissure")
    ours, bare = time_process([script, "--help"], repeats=15), time_process([sys.executable, "-c", ""], repeats=15)
    compare("`commissure --help`", ours, "starting Python", bare, target=0.2)
    demo(folder)
    for words in (["site", "--help"], ["computations"], ["computations", "regression"], ["computations", "--all"]):
        note(f"`commissure {' '.join(words)}`", time_process([*COMMISSURE, *words]))
    note("`commissure new-computation`", time_process([*COMMISSURE, "new-computation", "rank-test"], cwd=folder))

    rng, timings = np.random.default_rng(), defaultdict(list)
    for size in SIZES:
        with Cluster(here := folder / str(size.people)) as cluster:
            for command, timing in (*site_commands(cluster, here, rng, size), *centre_commands(cluster, here, size)):
                timings[command].append(timing)
        timings["preprocess vbm"].append(one_scan(here, rng, size))
    words = "{:,} people × {} measures, {:,} log entries, {:,} earlier runs, a {} mm head to {} mm"
    note("Sizes of the commands below", " → ".join(words.format(*size) for size in SIZES))
    for command, (small, large) in timings.items():
        name, comma, rest = command.partition(",")
        note(f"`commissure {name}`{comma}{rest}", f"{small} → {large}")
