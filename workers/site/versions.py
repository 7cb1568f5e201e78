"""Notices that a file changed, so that a run never mixes two versions of it."""

import hashlib
import json
import os
import stat
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path

from computations.errors import BadInput

ABSENT = "absent"


def version(path: Path | str, deep: bool = False) -> str:
    """Size and time of change. A folder counts as its files only if `deep`, which takes longer."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ABSENT
    if not stat.S_ISDIR(status.st_mode):
        return f"{status.st_size} {status.st_mtime_ns}"
    walked = os.walk(path) if deep else ()
    found = (os.path.join(at, name) for at, folders, files in walked for name in folders + files if name[0] != ".")
    return digest(f"{file} {version(file)}" for file in sorted(found))


def _touched(folder: Path) -> int:
    return folder.stat().st_mtime_ns if folder.is_dir() else 0


def digest(parts: Iterable[object]) -> str:
    return hashlib.sha256("\n".join(map(str, parts)).encode(errors="surrogateescape")).hexdigest()[:32]


class Versions:
    """The version in which each file was first seen."""

    def __init__(self) -> None:
        self.seen: dict[str, str] = {}
        self._watched: set[Path] = set()
        self._folders: dict[Path, int] = {}
        self._record: Path | None = None
        self._lock = threading.Lock()

    def note(self, found: Mapping[str, str]) -> None:
        with self._lock:
            new = {name: state for name, state in found.items() if name not in self.seen}
            self.seen |= new
            if new and self._record:
                with self._record.open("a", encoding="utf-8") as file:
                    file.write("\n" + json.dumps(new))
        for name, state in found.items():
            if self.seen[name] != state:
                raise BadInput(f"{name} changed during the run. Start a new run", code="changed-file")

    def watch(self, path: Path) -> Path:
        """For what is read once and then held in memory."""
        self._watched.add(path)
        self.note({str(path): version(path)})
        return path

    def listed(self, folder: Path) -> None:
        self._folders[folder] = _touched(folder)

    def changed(self) -> bool:
        """Whether reading the dataset again might give something else."""
        files = ((name, state) for name, state in self.seen.items() if os.sep in name)
        return any(_touched(folder) != time for folder, time in self._folders.items()) or any(
            version(name, deep=name.endswith(os.sep)) != state for name, state in files
        )

    def verify(self, record: Path) -> None:
        """Look again at what is watched. `record` carries the versions over a restart of the worker."""
        if self._record is None:
            record.parent.mkdir(parents=True, exist_ok=True)
            current, self.seen = self.seen, {}
            for line in record.read_text("utf-8").splitlines() if record.exists() else ():
                if line.endswith('"}'):  # A worker that was killed may have left half a line.
                    self.seen |= json.loads(line)
            self._record = record
            self.note(current)
        self.note({str(path): version(path) for path in self._watched})
