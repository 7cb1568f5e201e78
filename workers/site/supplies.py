"""A variable's values for every subject of a dataset, whether they lie in tables or in files."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from computations.arrays import Array, Integers, Mask
from computations.cohort import Genotypes, Series, Volume
from computations.errors import BadInput
from computations.layout import Grid, Layout

BLOCK_BYTES = 24 * 2**20
READ_AHEAD = 4


class Supplied:
    """`rows` are positions among the dataset's subjects, and `agreed` is the run's layout."""

    def layout(self, rows: Integers) -> Layout:
        return Layout()

    def present(self, agreed: Layout) -> Mask:
        raise NotImplementedError

    def blocks(self, rows: Integers, agreed: Layout, columns: Mask | None) -> Iterator[tuple[slice, Array]]:
        raise self._unfit("numbers")

    def series(self, row: int, agreed: Layout, columns: Mask | None) -> Series:
        raise self._unfit("time series")

    def volume(self, row: int) -> Volume:
        raise self._unfit("images")

    def files(self, row: int) -> Mapping[str, Path]:
        raise self._unfit("files")

    def genotypes(self, rows: Integers) -> Genotypes:
        raise self._unfit("genotypes")

    def _unfit(self, wanted: str) -> BadInput:
        return BadInput(f"a variable's source holds no {wanted}", code="wrong-source", shareable=True)


class Categories(Supplied):
    def __init__(self, codes: Integers) -> None:
        self.codes = codes

    def present(self, agreed: Layout) -> Mask:
        return self.codes >= 0


class Numbers(Supplied):
    def __init__(self, values: Array, layout: Layout) -> None:
        self._values, self._layout = values, layout

    def layout(self, rows: Integers) -> Layout:
        return self._layout

    def _positions(self, agreed: Layout) -> Integers:
        position = {key: index for index, key in enumerate(self._layout.keys)}
        return np.array([position[key] for key in agreed.keys or self._layout.keys], int)

    def present(self, agreed: Layout) -> Mask:
        return np.asarray(~np.isnan(self._values)[:, self._positions(agreed)].any(axis=1))

    def blocks(self, rows: Integers, agreed: Layout, columns: Mask | None) -> Iterator[tuple[slice, Array]]:
        positions = self._positions(agreed)[slice(None) if columns is None else columns]
        for part in parts(len(rows), len(positions)):
            yield part, self._values[np.ix_(rows[part], positions)]


class Files(Supplied):
    """One set of files a subject, by role. A subject without files has None."""

    def __init__(self, files: Sequence[Mapping[str, Path] | None], repetition_time: float | None) -> None:
        self._files, self.repetition_time = files, repetition_time

    def present(self, agreed: Layout) -> Mask:
        return np.array([files is not None for files in self._files], bool)

    def files(self, row: int) -> Mapping[str, Path]:
        files = self._files[row] or {}
        for path in files.values():
            if not path.exists():
                remedy = "Restore it, or set optional = true on the source to leave out subjects without a file"
                raise BadInput(f"{path} does not exist. {remedy}", code="missing-file")
        return files

    def path(self, row: int) -> Path:
        return self.files(row)["image"]


class Images(Files):
    def volume(self, row: int) -> Volume:
        from computations.images import read_volume

        volume = read_volume(self.path(row), str(self.path(row)))
        return Volume(volume.data, volume.affine, self.repetition_time or volume.repetition_time)

    def layout(self, rows: Integers) -> Layout:
        first = self.volume(rows[0])
        return Layout(grid=Grid.of(first.data.shape, first.affine))

    def _columns(self, row: int, volume: Volume, agreed: Layout, positions: Integers | None) -> NDArray[Any]:
        """Volumes × columns."""
        from computations.images import on_grid

        if agreed.grid is None:
            raise self._unfit("images")
        flat = on_grid(volume, agreed.grid, str(self.path(row))).reshape((agreed.size, -1), order="F").T
        return flat if positions is None else flat.take(positions, axis=1)

    def series(self, row: int, agreed: Layout, columns: Mask | None) -> Series:
        volume = self.volume(row)
        values = self._columns(row, volume, agreed, None if columns is None else np.flatnonzero(columns))
        return Series(values.astype(np.result_type(values, np.float32), copy=False), volume.repetition_time)

    def blocks(self, rows: Integers, agreed: Layout, columns: Mask | None) -> Iterator[tuple[slice, Array]]:
        positions = None if columns is None or columns.all() else np.flatnonzero(columns)

        def read(row: int) -> NDArray[Any]:
            values = self._columns(row, self.volume(row), agreed, positions)
            if len(values) > 1:
                raise BadInput(f"{self.path(row)} holds {len(values)} volumes, but one is needed", code="wrong-source")
            return np.asarray(values[0])

        width = agreed.size if positions is None else len(positions)
        with ThreadPoolExecutor(2) as pool:
            waiting = iter(rows)
            reading: deque[Future[NDArray[Any]]] = deque()
            for part in parts(len(rows), width):
                block = np.empty((part.stop - part.start, width))
                for target in block:
                    while len(reading) < READ_AHEAD and (row := next(waiting, None)) is not None:
                        reading.append(pool.submit(read, row))
                    target[:] = reading.popleft().result()
                yield part, block


def parts(rows: int, width: int) -> Iterator[slice]:
    step = max(1, BLOCK_BYTES // (8 * max(width, 1)))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))
