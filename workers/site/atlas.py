"""Images as means over the regions of an atlas: features from 3-D images, and time series from 4-D ones."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from computations.arrays import Array, Integers, Mask
from computations.cohort import Series, Volume
from computations.errors import BadInput
from computations.images import grid_of, on_grid, read_image, require_sides
from computations.layout import Grid, Layout
from computations.variables import Variable
from workers.site.located import Located
from workers.site.readers.regions import choose, column_key, keys_of
from workers.site.readers.tables import read_table
from workers.site.subject_files import read_ahead
from workers.site.subject_images import Images
from workers.site.supplies import positions_in

MAX_REGIONS = 10_000


class Regions(Images):
    """The atlas is brought to each image's grid by nearest neighbour, so no measurement is interpolated."""

    def __init__(self, variable: Variable, located: Located, attachment: Callable[[str], Path]) -> None:
        super().__init__(variable, located)
        self._name = str(variable.atlas)
        self._atlas = read_image(attachment(self._name), self._name)
        numbers = np.unique(np.nan_to_num(self._atlas.data))
        if self._atlas.data.ndim != 3 or (numbers % 1).any() or not 0 < np.sum(numbers > 0) <= MAX_REGIONS:
            raise BadInput(
                f"{self._name}: an atlas is a 3-D image of up to {MAX_REGIONS:,} whole numbers", shareable=True
            )
        given = _labels(attachment(variable.atlas_labels)) if variable.atlas_labels else {}
        number_of: dict[str, int] = {}
        for number in map(int, numbers[numbers > 0]):
            name = given.get(number) or f"region {number}"
            number_of[f"{name} {number}" if name in number_of else name] = number
        loosely = {column_key(name): number for name, number in number_of.items()}
        names = choose(list(number_of), variable.columns, self._name)
        for name in (name for name in names if column_key(name) not in loosely):
            raise BadInput(f'the atlas {self._name} has no region "{name}"', code="unknown-column", shareable=True)
        self._numbers = np.array([number_of.get(name) or loosely[column_key(name)] for name in names])
        self._layout = Layout(names=tuple(names), keys=keys_of(names))
        self._last: tuple[Grid, Integers, Integers] | None = None
        self._features: dict[int, Array] = {}

    def layout(self, rows: Integers) -> Layout:
        return self._layout

    def present(self, agreed: Layout) -> Mask:
        """A valid range can be judged only by reading every image, which is then not read again."""
        present = super().present(agreed)
        if self.variable.valid:
            rows = np.flatnonzero(present)
            for part, block in self.blocks(rows, agreed, None):
                present[rows[part]] = ((block >= self.variable.valid[0]) & (block <= self.variable.valid[1])).all(
                    axis=1
                )
        return present

    def _voxels(self, grid: Grid, label: str) -> tuple[Integers, Integers]:
        """The voxels of all regions, one region after another, and where each region starts."""
        if (last := self._last) is None or not last[0].matches(grid):
            labels = on_grid(self._atlas, grid, f"the atlas {self._name}, beside {label},", order=0).ravel(order="F")
            inside = np.flatnonzero(np.isin(labels, self._numbers))
            order = np.argsort(self._numbers)
            region = order[np.searchsorted(self._numbers, labels[inside], sorter=order)]
            sizes = np.bincount(region, minlength=len(self._numbers))
            if not sizes.all():
                name = self._layout.names[int(sizes.argmin())]
                remedy = "Leave it out with columns, or use a coarser atlas"
                raise BadInput(f'no voxel of {label} lies in the region "{name}". {remedy}', code="other-grid")
            self._last = last = (grid, inside[np.argsort(region, kind="stable")], sizes.cumsum() - sizes)
        return last[1], last[2]

    def _means(self, row: int, volume: Volume) -> Array:
        """Volumes × regions. Voxels without a number, which is how SPM masks, are left out of a mean."""
        label, grid = str(self.path(row)), grid_of(volume)
        require_sides(volume, label)
        voxels, starts = self._voxels(grid, label)
        frames = volume.data.reshape((np.prod(grid.shape), -1), order="F").T
        means = np.empty((len(frames), len(starts)))
        for frame, target in zip(frames, means, strict=True):
            values, counts = frame.take(voxels).astype(float), np.diff(starts, append=len(voxels))
            if not (finite := np.isfinite(values)).all():
                values[~finite], counts = 0, np.add.reduceat(finite.astype(int), starts)
            if not counts.all():
                name = self._layout.names[int(counts.argmin())]
                raise BadInput(f'{label} has no number in the region "{name}"', code="not-a-number")
            target[:] = np.add.reduceat(values, starts) / counts
        return means

    def series(self, row: int, agreed: Layout, columns: Mask | None) -> Series:
        volume = self.volume(row)
        return Series(self._means(row, volume)[:, positions_in(self._layout, agreed, columns)], volume.repetition_time)

    def blocks(self, rows: Integers, agreed: Layout, columns: Mask | None) -> Iterator[tuple[slice, Array]]:
        positions = positions_in(self._layout, agreed, columns)

        def read(row: int) -> Array:
            if row not in self._features:
                self._features[row] = self.single(row, self._means(row, self.volume(row)))
            return self._features[row][positions]

        return read_ahead(rows, len(positions), read)


def _labels(path: Path) -> dict[int, str]:
    """A BIDS dseg.tsv, or any table with a region's number first and its name second."""
    table = read_table(path)
    numbers = table.numbers([table.find("index") if table.has("index") else 0])[:, 0]
    names = table.cells(table.find("name") if table.has("name") else min(1, len(table.columns) - 1))
    return {int(number): name for number, name in zip(numbers, names, strict=True) if number == number}
