"""Every page and endpoint in a nearly empty portal and in a full one, and a table of 100,000 rows. All is generated.

It prints a summary, and writes the time of each route to .bench/portal.tsv.
"""

import logging
import statistics
import time
from collections import defaultdict
from contextlib import contextmanager, redirect_stdout

import urllib3

from benchmarks.harness import KEPT, note
from portal.local.cluster import Cluster

REPEATS = 5


@contextmanager
def idle_portal(folder, **environment):
    """Without an aggregator, so that no webhook is ever delivered."""
    with Cluster(folder, environment={"COMMISSURE_WEB_REQUESTS_PER_SECOND": "10000"} | environment) as cluster:
        cluster.children.pop("aggregator").kill()
        yield cluster


def quiet_world():
    """That of the tests, with no word printed of its making or of the requests that it turns down."""
    from django.conf import settings

    from tests import cast

    settings.ALLOWED_HOSTS.append("testserver")
    logging.disable(logging.WARNING)
    with redirect_stdout(None):
        return cast.build()


def populate(full):
    """Runs in the portal's own Django. Returns each readable address with a cookie for it, and the writes' times."""
    import numpy as np

    from benchmarks.portal_writes import time_writes
    from computations.result_files import write_table
    from computations.results import Table
    from consortia import results
    from tests import crowd, routes

    readable = routes.readable(world := quiet_world(), kinds="")
    found = {name: (path, f"sessionid={browser.session.session_key}") for name, path, browser in readable}
    if full:
        crowd.fill(world, sites=200, consortia=1000, runs=20_000)
    numbers = dict(zip("abcdefgh", np.random.default_rng(0).normal(size=(8, 100_000)), strict=True))
    columns = {"variant": [f"rs{n}" for n in range(100_000)]} | numbers
    write_table(results.folder(world.done) / "fit" / "large.csv", Table("large", "", columns))
    return found, time_writes(world, 3)


def milliseconds(pool, url, cookie):
    began = time.perf_counter()
    assert pool.request("GET", url, headers={"Cookie": cookie}, redirect=False).status == 200, url
    return 1000 * (time.perf_counter() - began)


def summarise(times):
    """`times` has each route's milliseconds in the two portals."""
    groups = defaultdict(list)
    for name in times:
        kind = "API reads" if name.startswith("api-") else "pages and downloads"
        groups["writes that are turned down" if "," in name else "writes" if " " in name else kind].append(name)
    for group, names in groups.items():
        before, after = (statistics.median(column) for column in zip(*map(times.get, names), strict=True))
        growth = max(times[name][1] / times[name][0] for name in names)
        finding = f"median {before:.1f} ms → {after:.1f} ms; none grows by more than {growth:.2f}×"
        note(f"{len(names)} {group}, nearly empty → full", finding)
        for name in sorted(names, key=lambda name: -times[name][1])[:2]:
            note(f"Among the slowest: {name}", "{:.1f} ms → {:.1f} ms".format(*times[name]))
    KEPT.mkdir(exist_ok=True)
    rows = (f"{name}\t{before:.1f}\t{after:.1f}\n" for name, (before, after) in times.items())
    (KEPT / "portal.tsv").write_text("route\tnearly_empty_ms\tfull_ms\n" + "".join(rows))


def main(folder):
    pool = urllib3.PoolManager()
    with idle_portal(folder / "small") as small, idle_portal(folder / "full") as full:
        portals = [(one.url, *one.call("benchmarks.bench_portal:populate", one is full)) for one in (small, full)]
        (_, reads, before), (_, _, after) = portals
        times = {name: (before[name], after[name]) for name in before if name in after}
        for name in reads:
            pairs = [
                [milliseconds(pool, url + found[name][0], found[name][1]) for url, found, _ in portals]
                for _ in range(REPEATS)
            ]
            times[name] = [statistics.median(column) for column in zip(*pairs, strict=True)]
        summarise(times)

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
