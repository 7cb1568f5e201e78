"""Variables that have files of their own for each subject."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from computations.arrays import Array, Integers, Mask
from computations.cohort import Series, Volume
from computations.errors import BadInput
from computations.layout import Layout
from computations.sidecars import read_sidecar, with_companions
from computations.variables import Variable
from workers.site.located import Located
from workers.site.readers.regions import choose, column_key, keys_of
from workers.site.readers.scans import read_scan
from workers.site.readers.series import read_series
from workers.site.supplies import Supplied, parts

READ_AHEAD = 4


class Files(Supplied):
    def __init__(self, variable: Variable, located: Located) -> None:
        self.variable, self.located = variable, located

    def present(self, agreed: Layout) -> Mask:
        return np.array([files is not None for files in self.located.files], bool)

    def require(self, rows: Integers) -> None:
        for row in sorted(self.located.faults.keys() & set(rows.tolist())):
            if self.located.files[row] is not None:
                self.located.require(row)

    def path(self, row: int) -> Path:
        return next(iter(self.located.checked(row).values()))

    def files(self, row: int) -> Mapping[str, Path]:
        return with_companions(self.located.checked(row))

    def examples(self, rows: Integers) -> list[int]:
        """The rows from which to learn a layout. The cohort of a private step may be empty."""
        present = self.present(Layout())
        return [int(row) for row in (rows[present[rows]] if present[rows].any() else np.flatnonzero(present))]

    def repetition_time(self, row: int) -> float | None:
        if self.located.repetition_time:
            return self.located.repetition_time
        stated = read_sidecar(path := self.path(row)).get("RepetitionTime")
        if stated is not None and not (isinstance(stated, int | float) and 0 < stated < 100):
            raise BadInput(f"the sidecar of {path} gives no RepetitionTime in seconds", code="unreadable-file")
        return stated


class Scans(Files):
    def volume(self, row: int) -> Volume:
        return read_scan(self.path(row))


class TimeSeries(Files):
    def layout(self, rows: Integers) -> Layout:
        for row in self.examples(rows):
            path = self.path(row)
            names = choose(read_series(path, self.located.decimal)[0], self.variable.columns, path)
            return Layout(names=tuple(names), keys=keys_of(names))
        return Layout()

    def series(self, row: int, agreed: Layout, columns: Mask | None) -> Series:
        path = self.path(row)
        names, values = read_series(path, self.located.decimal)
        position = {key: index for index, key in enumerate(keys_of(names))}
        wanted = [name for index, name in enumerate(agreed.names) if columns is None or columns[index]]
        if lacking := [name for name in wanted if column_key(name) not in position]:
            message = (
                f'{path} has no region "{lacking[0]}"; it has {", ".join(names[:3])}, …. Are its rows time points?'
            )
            raise BadInput(message, code="unknown-column")
        values = values[:, [position.get(f"={name}", position[column_key(name)]) for name in wanted]]
        for time, region in () if np.isfinite(values).all() else np.argwhere(~np.isfinite(values)):
            raise BadInput(f'{path} has no number for "{wanted[region]}" at time point {time + 1}', code="not-a-number")
        return Series(values, self.repetition_time(row))


def read_ahead(rows: Integers, width: int, read: Callable[[int], NDArray[Any]]) -> Iterator[tuple[slice, Array]]:
    """Blocks of `read(row)`. Two threads keep a few subjects ahead, which bounds the memory."""
    with ThreadPoolExecutor(2) as pool:
        waiting = iter(rows.tolist())
        reading: deque[Future[NDArray[Any]]] = deque()
        for part in parts(len(rows), width):
            block = np.empty((part.stop - part.start, width))
            for target in block:
                while len(reading) < READ_AHEAD and (row := next(waiting, None)) is not None:
                    reading.append(pool.submit(read, row))
                target[:] = reading.popleft().result()
            yield part, block
