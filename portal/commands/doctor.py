import argparse
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from computations.errors import Problem

LOW_DISK_BYTES = 2**30
Finding = tuple[str, str | None]
"""A part, and what is wrong with it."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--site", type=Path, metavar="DIR", help="check the site in this folder instead of the centre")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    site = arguments.site or os.environ.get("COMMISSURE_SITE_HOME")
    usual = Path.home() / ".commissure"
    if (
        not site
        and (usual / "site").exists()
        and not (usual / "centre").exists()
        and "COMMISSURE_HOME" not in os.environ
    ):
        site = usual / "site"
    faults = 0
    for part, fault in _site(Path(site)) if site else _centre():
        print(f"{'FAIL' if fault else 'ok  '}  {part}{f': {fault}' if fault else ''}")
        faults += bool(fault)
    return 1 if faults else 0


def _disk(folder: Path) -> Finding:
    free = shutil.disk_usage(folder).free
    return "disk", f"only {free / 2**20:.0f} MB are free in {folder}" if free < LOW_DISK_BYTES else None


def _centre() -> Iterator[Finding]:
    from portal.centre import centre_home, set_up_django

    set_up_django()
    from django.db import connection
    from django.db.migrations.executor import MigrationExecutor

    from consortia.exchange import health
    from portal.safety import unsafe_settings

    yield "settings", "; ".join(unsafe_settings()) or None
    faults = health.faults()
    yield from faults.items()
    if not faults["database"]:
        executor = MigrationExecutor(connection)
        behind = executor.migration_plan(executor.loader.graph.leaf_nodes())
        yield "migrations", "the database is behind; commissure serve brings it up to date" if behind else None
    yield _disk(centre_home())


def _site(folder: Path) -> Iterator[Finding]:
    from computations.catalogue import computation_names
    from workers.site.dictionary import describe_dataset
    from workers.site.home import Home
    from workers.site.link import Link
    from workers.site.profile import installed_computations

    home = Home(folder)
    yield _disk(folder)
    try:
        yield f"policy (approval: {home.policy.approval})", None
        if not home.dataset_names():
            yield "datasets", "there are none; run commissure site add FOLDER"
        for name in home.dataset_names():
            problem = describe_dataset(home, name).problem
            yield f"dataset {name}", f"{problem} Run commissure site check" if problem else None
        peers = {site: key for sites in Link(home).peers().values() for site, key in sites.items()}
        yield "portal", None
        unpinned = sorted(site for site, key in peers.items() if home.peers.get(site) != key)
        yield "peers", f"not pinned: {', '.join(unpinned)}. Run commissure site trust" if unpinned else None
    except Problem as problem:
        yield "site", str(problem)
    lacking = sorted(set(computation_names()) - set(installed_computations()))
    yield f"computations{' (these need an extra: ' + ', '.join(lacking) + ')' if lacking else ''}", None
