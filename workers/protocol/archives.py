"""The container of a backup, at the centre and at sites: a private tar file that says what it is."""

import io
import json
import os
import sqlite3
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from computations import VERSION
from computations.errors import BadInput

FORMAT = 1


@contextmanager
def writing_backup(path: Path, kind: str) -> Iterator[tarfile.TarFile]:
    """The file appears only when it is whole."""
    if path.exists():
        raise BadInput(f"{path} exists already. Choose another name")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as scratch:
        (draft := Path(scratch) / "backup").touch(mode=0o600)
        with draft.open("wb") as file:
            with tarfile.open(fileobj=file, mode="w", dereference=True) as archive:
                label = json.dumps({"kind": kind, "format": FORMAT, "commissure": VERSION}).encode()
                (entry := tarfile.TarInfo("backup.json")).size = len(label)
                archive.addfile(entry, io.BytesIO(label))
                yield archive
            file.flush()
            os.fsync(file.fileno())
        draft.rename(path)


def copy_sqlite(source: Path, target: Path) -> None:
    """A consistent copy, also of a database that is in use."""
    with closing(sqlite3.connect(source)) as origin, closing(sqlite3.connect(target)) as copy:
        origin.backup(copy)


def _extract(archive: tarfile.TarFile, member: tarfile.TarInfo, folder: Path) -> None:
    """Plain files within the folder, and nothing else. Debian 12's Python has no extraction filters."""
    if not (target := (folder / member.name).resolve()).is_relative_to(folder.resolve()):
        raise ValueError(f"it holds the path {member.name}")
    target.parent.mkdir(parents=True, exist_ok=True)
    target.touch(mode=0o600)
    archive.makefile(member, str(target))


@contextmanager
def unpacked_backup(path: Path, kind: str, beside: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=beside, prefix=".restoring-") as scratch:
        try:
            with tarfile.open(path, "r:") as archive:
                for member in filter(tarfile.TarInfo.isfile, archive):
                    _extract(archive, member, Path(scratch))
            label = json.loads((Path(scratch) / "backup.json").read_bytes())
        except (tarfile.TarError, FileNotFoundError, ValueError) as error:
            raise BadInput(f"{path} is no whole backup of Commissure: {error}") from None
        if label["kind"] != kind:
            raise BadInput(f"{path} is the backup of a {label['kind']}, not of a {kind}")
        if label["format"] > FORMAT:
            raise BadInput(f"{path} was made by Commissure {label['commissure']}. Upgrade this installation first")
        (Path(scratch) / "backup.json").unlink()
        yield Path(scratch)
