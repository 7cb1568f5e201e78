"""A variable's values for every subject of a dataset, whether they lie in tables or in files."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from computations.arrays import Array, Integers, Mask
from computations.cohort import Genotypes, Series, Volume
from computations.errors import BadInput
from computations.layout import Layout
from computations.variables import Variable
from workers.site.located import Located
from workers.site.readers.plink import Calls, FileSet

BLOCK_BYTES = 24 * 2**20


class Supplied:
    """`rows` are positions among the dataset's subjects, and `agreed` is the run's layout."""

    def layout(self, rows: Integers) -> Layout:
        return Layout()

    def present(self, agreed: Layout) -> Mask:
        raise NotImplementedError

    def require(self, rows: Integers) -> None:
        """Raise what is already known to keep these rows from being read."""

    def blocks(self, rows: Integers, agreed: Layout, columns: Mask | None) -> Iterator[tuple[slice, Array]]:
        raise self._unfit("numbers")

    def series(self, row: int, agreed: Layout, columns: Mask | None) -> Series:
        raise self._unfit("time series")

    def volume(self, row: int) -> Volume:
        raise self._unfit("images")

    def files(self, row: int) -> Mapping[str, Path]:
        raise self._unfit("files")

    def repetition_time(self, row: int) -> float | None:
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
    def __init__(self, values: Array, layout: Layout, rows: Integers | None = None) -> None:
        """`rows` has each subject's row of `values`, or -1, unless they are in the order of the subjects."""
        self._values, self._layout = values, layout
        self._rows = np.arange(len(values)) if rows is None else rows
        self._complete: dict[tuple[str, ...], Mask] = {}

    def layout(self, rows: Integers) -> Layout:
        return self._layout

    def present(self, agreed: Layout) -> Mask:
        narrower = agreed.keys if len(agreed.keys) < len(self._layout.keys) else ()
        if narrower not in self._complete:
            positions = positions_in(self._layout, agreed) if narrower else slice(None)
            complete = np.zeros(len(self._values) + 1, bool)
            for part in parts(*self._values.shape):
                complete[part] = ~np.isnan(self._values[part])[:, positions].any(axis=1)
            self._complete[narrower] = complete[self._rows]
        return self._complete[narrower].copy()

    def blocks(self, rows: Integers, agreed: Layout, columns: Mask | None) -> Iterator[tuple[slice, Array]]:
        positions = positions_in(self._layout, agreed, columns)
        whole = np.array_equal(positions, np.arange(self._values.shape[1]))
        for part in parts(len(rows), self._values.shape[1]):
            block = self._values[own := self._rows[rows[part]]]
            block[own < 0] = np.nan
            yield part, block if whole else block.take(positions, axis=1)


class Genotyped(Supplied):
    def __init__(self, files: FileSet, samples: Integers) -> None:
        self.file_set, self.samples = files, samples

    def without(self, barred: Mask) -> "Genotyped":
        return Genotyped(self.file_set, np.where(barred, -1, self.samples))

    def present(self, agreed: Layout) -> Mask:
        return self.samples >= 0

    def genotypes(self, rows: Integers) -> Genotypes:
        return Calls(self.file_set, self.samples[rows])


def of_files(variable: Variable, located: Located, attachment: Callable[[str], Path] | None) -> Supplied:
    """Imported on use, so that a study of tables never loads the image libraries."""
    from workers.site.subject_files import Files, Scans, TimeSeries

    if variable.attachments() and attachment is None:
        return Files(variable, located)
    if variable.atlas and attachment:
        from workers.site.atlas import Regions

        return Regions(variable, located, attachment)
    if variable.type == "image":
        from workers.site.subject_images import Images

        return Images(variable, located, attachment)
    return (Scans if variable.type == "scan" else TimeSeries)(variable, located)


def positions_in(own: Layout, agreed: Layout, columns: Mask | None = None) -> Integers:
    """Where the agreed columns lie among a site's own."""
    positions = np.arange(len(own.keys))
    if agreed.keys and agreed.keys != own.keys:
        position = {key: index for index, key in enumerate(own.keys)}
        positions = np.array([position[key] for key in agreed.keys], int)
    return positions if columns is None else positions[columns]


def parts(rows: int, width: int) -> Iterator[slice]:
    step = max(1, BLOCK_BYTES // (8 * max(width, 1)))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))
