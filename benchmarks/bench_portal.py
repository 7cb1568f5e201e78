"""Every page and endpoint in a nearly empty portal and in a full one, and a table of 100,000 rows. All is generated."""

import statistics
import time
from contextlib import contextmanager

import urllib3

from benchmarks.harness import note
from portal.local.cluster import Cluster

REPEATS = 9


@contextmanager
def idle_portal(folder, **environment):
    """Without an aggregator, so that no webhook is ever delivered."""
    with Cluster(folder, environment={"COMMISSURE_WEB_REQUESTS_PER_SECOND": "10000"} | environment) as cluster:
        cluster.children.pop("aggregator").kill()
        yield cluster


def populate(full):
    """Runs in the portal's own Django. Returns each readable address with a cookie that may read it."""
    import numpy as np
    from django.conf import settings

    from computations.result_files import write_table
    from computations.results import Table
    from consortia import results
    from tests import cast, crowd, routes

    settings.ALLOWED_HOSTS.append("testserver")
    world = cast.build()
    found = {name: (path, f"sessionid={browser.session.session_key}") for name, path, browser in routes.readable(world)}
    if full:
        crowd.fill(world, sites=200, consortia=1000, runs=20_000)
    numbers = dict(zip("abcdefgh", np.random.default_rng(0).normal(size=(8, 100_000)), strict=True))
    columns = {"variant": [f"rs{n}" for n in range(100_000)]} | numbers
    write_table(results.folder(world.done) / "fit" / "large.csv", Table("large", "", columns))
    return found


def milliseconds(pool, url, cookie):
    began = time.perf_counter()
    assert pool.request("GET", url, headers={"Cookie": cookie}, redirect=False).status == 200, url
    return 1000 * (time.perf_counter() - began)


def main(folder):
    pool = urllib3.PoolManager()
    with idle_portal(folder / "small") as small, idle_portal(folder / "full") as full:
        portals = [(one.url, one.call("benchmarks.bench_portal:populate", one is full)) for one in (small, full)]
        times = {}
        for name in portals[0][1]:
            pairs = [
                [milliseconds(pool, url + found[name][0], found[name][1]) for url, found in portals]
                for _ in range(REPEATS)
            ]
            times[name] = [statistics.median(column) for column in zip(*pairs, strict=True)]
        ratios = sorted(((after / before, name) for name, (before, after) in times.items()), reverse=True)
        over, middle = sum(ratio > 2 for ratio, _ in ratios), statistics.median(ratio for ratio, _ in ratios)
        typical = statistics.median(after for _, after in times.values())
        note(
            f"{len(times)} pages and endpoints, full against nearly empty",
            f"median {middle:.2f}× ({typical:.0f} ms); {over} over 2×",
        )
        for ratio, name in ratios[: max(over, 5)]:
            note(name, f"{times[name][0]:.1f} ms → {times[name][1]:.1f} ms, {ratio:.2f}×")

        path, cookie = portals[1][1]["table"]
        table = full.url + path.replace("estimates", "large")
        queries = {
            "first view": "",
            "page 3,000": "page=3000",
            "a new sort": "sort=-c",
            "its next page": "sort=-c&page=2",
        }
        for label, query in (queries | {"a search": "sort=-c&search=rs777"}).items():
            note(f"100,000 rows: {label}", f"{milliseconds(pool, f'{table}?{query}', cookie):.0f} ms")
