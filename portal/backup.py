"""Backup and restore of the centre. The database is dumped by its own tools, so later releases can migrate it."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from django.conf import settings
from django.core.management import call_command
from django.db import connection

from computations.errors import BadInput, Problem
from consortia.exchange import lifecycle
from consortia.exchange.store import store
from consortia.models import Run
from workers.protocol.archives import copy_sqlite, unpacked_backup, writing_backup

KEPT = ("attachments", "results")


def _postgresql(program: str, *arguments: object) -> None:
    database = connection.settings_dict
    names = {"PGHOST": "HOST", "PGPORT": "PORT", "PGUSER": "USER", "PGPASSWORD": "PASSWORD"}
    environment = os.environ | {variable: str(database[key]) for variable, key in names.items() if database[key]}
    if shutil.which(program) is None:
        raise Problem(f"{program} is not installed; it comes with PostgreSQL's client programs")
    command = [program, "--no-owner", "--no-privileges", f"--dbname={database['NAME']}", *map(str, arguments)]
    if (done := subprocess.run(command, env=environment, capture_output=True, text=True)).returncode:
        raise Problem(f"{program} failed: {done.stderr.strip()}")


def back_up(path: Path) -> None:
    """Safe while the portal runs: the database is taken first, and stored files never change."""
    if Run._meta.db_table not in connection.introspection.table_names():
        raise BadInput("this deployment has no database yet; check COMMISSURE_HOME and COMMISSURE_DATABASE_URL")
    with writing_backup(path, "centre") as archive, tempfile.TemporaryDirectory(dir=settings.HOME) as scratch:
        dump = Path(scratch) / f"database.{connection.vendor}"
        if connection.vendor == "sqlite":
            copy_sqlite(Path(connection.settings_dict["NAME"]), dump)
        else:
            _postgresql("pg_dump", "--format=custom", f"--file={dump}")
        archive.add(dump, dump.name)
        for key in (f"{kind}/{name}" for kind in KEPT for name in store().children(kind)):
            archive.add(store().local(key), key)


def restore(path: Path) -> None:
    if connection.introspection.table_names():
        raise BadInput("the database is not empty. Restore into a new deployment, before its first start")
    with store().draft() as draft, unpacked_backup(path, "centre", draft.parent) as folder:
        if not (dump := folder / f"database.{connection.vendor}").exists():
            raise BadInput(f"{path} holds another kind of database than this deployment's {connection.display_name}")
        for stored in [entry for kind in KEPT for entry in (folder / kind).glob("*")]:
            store().delete(key := stored.relative_to(folder).as_posix())
            store().put(key, stored)
        connection.close()
        if connection.vendor == "sqlite":
            copy_sqlite(dump, Path(connection.settings_dict["NAME"]))
        else:
            _postgresql("pg_restore", "--single-transaction", dump)
    call_command("migrate", verbosity=0, skip_checks=True)
    # Sites have gone on since the backup, and would refuse to answer these rounds again.
    for run in Run.objects.filter(state__in=Run.ACTIVE):
        reason = Problem("the portal was restored from a backup made during the run; start it again", code="restored")
        lifecycle.end(run, Run.State.FAILED, reason)
