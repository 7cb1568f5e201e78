"""A set of scans, each read once. Their pictures and features stay on disk, so memory does not grow with them."""

import io
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from computations.arrays import Array
from computations.catalogue.learning.ct.slices import Pictures, Slices
from computations.errors import BadInput


def _save(path: Path, array: np.ndarray) -> None:
    """Whole or not at all, since a later run trusts what it finds."""
    np.save(content := io.BytesIO(), array)
    _write(path, content.getvalue())


def _write(path: Path, content: bytes) -> None:
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(content)
    Path(file.name).replace(path)


class Scans:
    def __init__(
        self,
        count: int,
        read: Callable[[int], Slices],
        stem: Callable[[int], Path],
        width: int,
        scratch: Path,
        progress: Callable[[float], None] = lambda fraction: None,
    ) -> None:
        """`stem` starts the names of a scan's files in a cache, and `width` is the number of features."""
        self.positions: list[list[int]] = []
        self.notes: list[list[str]] = []
        self._stems = [stem(row) for row in range(count)]
        for row in range(count):
            self._prepare(row, read)
            progress((row + 1) / count)
        self.lengths = np.array([len(positions) for positions in self.positions])
        self.usable = self.lengths > 0
        self._starts = np.concatenate([[0], np.cumsum(self.lengths)])
        with tempfile.TemporaryFile(dir=scratch) as file:
            self._features = np.asarray(np.memmap(file, np.float32, "w+", shape=(self._starts[-1] + 1, width)))
        self._made_by = [""] * count

    def _path(self, row: int, suffix: str) -> Path:
        return self._stems[row].with_name(self._stems[row].name + suffix)

    def _prepare(self, row: int, read: Callable[[int], Slices]) -> None:
        about: dict[str, list[Any]] = {"positions": [], "notes": []}
        try:
            if not self._path(row, ".json").exists():
                slices = read(row)
                _save(self._path(row, ".npy"), slices.pictures)
                _write(
                    self._path(row, ".json"),
                    json.dumps({"positions": slices.positions.tolist(), "notes": slices.notes}).encode(),
                )
            about = json.loads(self._path(row, ".json").read_bytes())
        except BadInput as error:
            about["notes"] = [f"Not used: {error}"]
        self.positions.append(about["positions"])
        self.notes.append(about["notes"])

    def pictures(self, row: int) -> Pictures:
        pictures: Pictures = np.load(self._path(row, ".npy"), mmap_mode="r")
        return pictures

    def features(self, row: int, maker: str, compute: Callable[[Pictures], Array], lasting: bool) -> Array:
        """Slices × features from the backbone called `maker`. `lasting` keeps them for later runs too."""
        kept = self._features[self._starts[row] : self._starts[row + 1]]
        if self._made_by[row] != maker:
            file = self._path(row, f".{maker}.npy")
            kept[:] = np.load(file) if (known := lasting and file.exists()) else compute(self.pictures(row))
            if lasting and not known:
                _save(file, kept)
            self._made_by[row] = maker
        return kept
