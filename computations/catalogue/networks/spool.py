"""Arrays that wait on a site's disk between rounds, so that its memory does not grow with its subjects."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Spool:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._entries: list[tuple[tuple[int, ...], np.dtype[Any]]] = []
        path.write_bytes(b"")

    def append(self, values: NDArray[Any]) -> None:
        with self._path.open("ab") as file:
            file.write(np.ascontiguousarray(values).data)
        self._entries.append((values.shape, values.dtype))

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return self._read(self._entries)

    def joined(self, size: int) -> Iterator[NDArray[Any]]:
        """The rows of all arrays, which must be alike but for their length, about `size` bytes at a time."""
        (_, *row), dtype = self._entries[0]
        rows, step = sum(shape[0] for shape, _ in self._entries), max(size // (math.prod(row) * dtype.itemsize), 1)
        return self._read([((min(step, rows - first), *row), dtype) for first in range(0, rows, step)])

    def _read(self, entries: list[tuple[tuple[int, ...], np.dtype[Any]]]) -> Iterator[NDArray[Any]]:
        with self._path.open("rb") as file:
            for shape, dtype in entries:
                values = np.empty(shape, dtype)
                if file.readinto(values.data) != values.nbytes:
                    raise OSError(f"{self._path} was cut short while the step ran")
                yield values
