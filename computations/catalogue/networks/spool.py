"""Arrays that wait on a site's disk between rounds, so that its memory does not grow with its subjects."""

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
        with self._path.open("rb") as file:
            for shape, dtype in self._entries:
                values = np.empty(shape, dtype)
                if file.readinto(values.data) != values.nbytes:
                    raise OSError(f"{self._path} was cut short while the step ran")
                yield values
