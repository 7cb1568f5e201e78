"""Work on subjects' files that outlives a run, but neither a change to those files nor an exclusion."""

import shutil
from collections.abc import Collection
from pathlib import Path

from workers.site.holdings import Holdings
from workers.site.versions import digest, version


class SubjectCache:
    """Folders are named by digests: of the dataset, the subject, the files' names and the files' versions."""

    def __init__(self, cache: Path, holdings: Holdings) -> None:
        self._root, self._holdings = cache / "subjects" / digest([holdings.dataset.folder]), holdings

    def folder(self, subject: str, files: Collection[Path]) -> Path:
        inputs = self._root / digest([subject]) / digest(files)
        current = inputs / digest(version(file, deep=True) for file in files)
        for stale in set(inputs.glob("*")) - {current}:
            shutil.rmtree(stale, ignore_errors=True)
        current.mkdir(parents=True, exist_ok=True)
        return current

    def forget_excluded(self) -> None:
        """Delete what was made from the files of the withdrawn, also where they have since left the subjects table."""
        for entry, keys in self._holdings.exclusions.entries:
            for subject in () if entry.columns else {entry.person, *keys}:
                shutil.rmtree(self._root / digest([subject]), ignore_errors=True)
