"""Backup and restore of a site's folder.

A backup holds no key of any run, so a restored site can never use a mask a second time. What it spent
after the backup is unknown to it, so its budgets are held until its operator has confirmed them.
"""

import tempfile
from contextlib import closing
from pathlib import Path

from computations.errors import BadInput
from workers.protocol.archives import copy_sqlite, unpacked_backup, writing_backup
from workers.site.home import Home
from workers.site.ledger import hold_budgets
from workers.site.store import Store

_LEFT_OUT = ("cache", "outbox", "runs", "state.sqlite3", "site.log")


def back_up(home: Home, path: Path) -> None:
    with writing_backup(path, "site") as archive, tempfile.TemporaryDirectory(dir=home.folder, prefix=".") as scratch:
        state = Path(scratch) / "state.sqlite3"
        copy_sqlite(home.folder / state.name, state)
        with closing(Store(Path(scratch))) as store:
            for (run,) in store.query("SELECT run FROM runs WHERE outcome IS NULL"):
                store.end_run(run, "failed", None)
            store.query("VACUUM")
        archive.add(state, state.name)
        for entry in sorted(home.folder.iterdir()):
            if not entry.name.startswith((".", *_LEFT_OUT)) and entry.resolve() != path.resolve():
                archive.add(entry, entry.name)


def restore(path: Path, folder: Path) -> Home:
    if folder.exists() and any(folder.iterdir()):
        raise BadInput(f"{folder} is not empty. Move it away, or restore into another --home")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with unpacked_backup(path, "site", folder) as unpacked:
        with closing(Store(unpacked)) as store:
            hold_budgets(Home(unpacked), store, "the site was restored from a backup")
        for entry in list(unpacked.iterdir()):
            entry.rename(folder / entry.name)
    return Home(folder)
