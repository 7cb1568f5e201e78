"""Images and surface data, one for each subject."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from computations.arrays import Array, Integers, Mask
from computations.cohort import Series, Volume
from computations.errors import BadInput
from computations.images import grid_of, on_grid, read_image, same_voxels
from computations.layout import NAMED_GRIDS, Grid, Layout
from computations.surfaces import is_surface, read_surfaces
from computations.variables import Variable
from computations.voxels import Header, read_header, read_stored, read_volume
from workers.site.located import Located
from workers.site.readers.scans import VOLUMES, read_scan
from workers.site.subject_files import Files, read_ahead

VOTERS = 9


class Images(Files):
    def __init__(self, variable: Variable, located: Located, attachment: Callable[[str], Path] | None = None) -> None:
        super().__init__(variable, located)
        self._attachment = attachment

    @cached_property
    def _named_grid(self) -> Grid | None:
        if (name := self.variable.grid) in NAMED_GRIDS:
            return Grid.model_validate(NAMED_GRIDS[name])
        return grid_of(read_image(self._attachment(name), name)) if name and self._attachment else None

    def volume(self, row: int) -> Volume:
        files = self.located.checked(row)
        path = next(iter(files.values()))
        if is_surface(path):
            volume = read_surfaces({role: one for role, one in files.items() if is_surface(one)})
        else:
            volume = (
                read_volume(path, str(path)) if path.name.lower().endswith(VOLUMES) else read_scan(path, whole=True)
            )
        if volume.data.ndim == 3:
            return volume
        return replace(volume, repetition_time=self.repetition_time(row) or volume.repetition_time)

    def grid(self, row: int) -> Grid:
        path = self.path(row)
        if not _is_volume(path):
            return grid_of(self.volume(row))
        header = read_header(path, str(path))
        return Grid.of(header.shape, header.affine)

    def layout(self, rows: Integers) -> Layout:
        """The grid of most of the first images. One person's own geometry is never offered."""
        examples = self.examples(rows)
        if named := self._named_grid:
            return Layout(grid=named, resampled=not all(same_voxels(self.grid(row), named) for row in examples))
        grids = []
        for row in examples[:VOTERS]:
            # A damaged image is reported when it is read, which preprocessing does one subject at a time.
            with suppress(BadInput):
                grids.append(self.grid(row))
        shared = (grid for grid in grids if 2 * sum(same_voxels(other, grid) for other in grids) > len(grids))
        return Layout(grid=next(shared, None))

    def _placed(self, path: Path, volume: Volume, agreed: Layout) -> NDArray[Any]:
        if agreed.grid is None:
            remedy = "Bring them into one space first or, if they are in one, give the variable a grid"
            message = f"{path} is on another grid than other subjects' images: it has {grid_of(volume)}. {remedy}"
            raise BadInput(message, code="other-grid")
        return on_grid(volume, agreed.grid, str(path), 1 if self.variable.grid else None)

    def _columns(
        self, row: int, agreed: Layout, positions: Integers | None, single: bool
    ) -> tuple[NDArray[Any], float | None]:
        """Volumes × columns, and the repetition time in the header."""
        path = self.path(row)

        def admit(header: Header) -> None:
            """An image of the wrong size is refused on its header alone, since its data may be vast."""
            if single and len(header.shape) > 3:
                self.single(row, np.broadcast_to(0, header.shape[3:]))
            if math.prod(header.shape[:3]) != agreed.size:
                self._placed(path, header.volume(np.broadcast_to(0, header.shape)), agreed)

        if self.variable.grid or not _is_volume(path):
            volume, header = self.volume(row), None
        else:
            header, stored = read_stored(path, str(path), admit)
            volume = header.volume(stored)
        flat = self._placed(path, volume, agreed).reshape((agreed.size, -1), order="F").T
        chosen = flat if positions is None else flat.take(positions, axis=1)
        return header.scaled(chosen) if header else chosen, volume.repetition_time

    def series(self, row: int, agreed: Layout, columns: Mask | None) -> Series:
        values, in_header = self._columns(row, agreed, _positions(columns), single=False)
        return Series(
            np.require(values, np.result_type(values, np.float32), "W"), self.repetition_time(row) or in_header
        )

    def blocks(self, rows: Integers, agreed: Layout, columns: Mask | None) -> Iterator[tuple[slice, Array]]:
        positions = _positions(columns)

        def read(row: int) -> NDArray[Any]:
            return self.single(row, self._columns(row, agreed, positions, single=True)[0])

        return read_ahead(rows, agreed.size if positions is None else len(positions), read)

    def single(self, row: int, values: NDArray[Any]) -> NDArray[Any]:
        if len(values) > 1:
            raise BadInput(f"{self.path(row)} holds {len(values)} volumes, but one is needed", code="wrong-source")
        return np.asarray(values[0])


def _is_volume(path: Path) -> bool:
    return path.name.lower().endswith(VOLUMES) and not is_surface(path)


def _positions(columns: Mask | None) -> Integers | None:
    return None if columns is None or columns.all() else np.flatnonzero(columns)
