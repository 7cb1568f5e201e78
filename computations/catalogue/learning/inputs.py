"""Features or images as the input of a model, and the network that suits each."""

import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from computations.arrays import Array, Integers
from computations.catalogue.learning.learner import Network, Shapes, precision, size_of
from computations.catalogue.learning.normalisation import last_scaled
from computations.catalogue.learning.perceptron import Inputs, Perceptron, perceptron_shapes
from computations.catalogue.learning.settings import EVERYONE, Schedule, Training
from computations.cohort import Cohort
from computations.errors import BadInput
from computations.layout import Layout
from computations.parameters import Uses

MAX_WEIGHTS = 50_000_000
_CHANNELS = (8, 16, 32, 32, 32, 32, 32)


class WideInput(Training):
    features: Annotated[str, Uses("features", "image")] = Field(description="The features or 3-D images to learn from.")
    resolution: int = Field(
        48, ge=4, le=512, description="Images are averaged in blocks until no side has more voxels than this."
    )

    def coarse_shape(self, layout: Layout) -> tuple[int, ...]:
        """The shape of one row's input. An image's axes are reversed, since its first runs fastest."""
        if layout.grid is None:
            if not layout.names:
                raise BadInput(f"{self.features}: the images must all be on one grid", shareable=True)
            return (layout.size,)
        return tuple(-(-side // self._block(layout.grid.shape)) for side in layout.grid.shape[::-1])

    def _block(self, shape: tuple[int, ...]) -> int:
        return 1 if _is_surface(shape) else -(-max(shape) // self.resolution)

    def coarsened(self, matrix: Array, layout: Layout) -> Array:
        """Voxels that are NaN count as zero."""
        if layout.grid is None:
            return matrix
        block, finite = self._block(layout.grid.shape), matrix if np.isfinite(matrix).all() else np.nan_to_num(matrix)
        images = finite.reshape(-1, *layout.grid.shape[::-1])
        for axis in (1, 2, 3) if block > 1 else ():
            images = np.add.reduceat(images, np.arange(0, images.shape[axis], block), axis) / block
        return images.reshape(len(matrix), -1).astype(np.float32)

    def matrix(self, cohort: Cohort) -> Array:
        def read() -> Array:
            layout = cohort.layout(self.features)
            matrix = np.empty((len(cohort), math.prod(self.coarse_shape(layout))), np.float32 if layout.grid else float)
            for rows, block in cohort.blocks(self.features):
                matrix[rows] = self.coarsened(block, layout)
            return matrix

        return cohort.cached("inputs", read)

    def inputs(self, cohort: Cohort, shapes: Shapes, scale: Callable[[Array], Array]) -> Inputs:
        """The latest rows are kept, since a batch of everyone comes again in each round."""

        def scaled(rows: Integers) -> Array:
            last = last_scaled(cohort)
            if not (last and np.array_equal(last["rows"], rows)):
                last.clear()
                last.update(rows=rows, inputs=scale(self.matrix(cohort)[rows]).astype(precision(shapes), copy=False))
            return last["inputs"]

        return scaled

    def observations(self, cohort: Cohort) -> Array:
        return self.matrix(cohort)[:, None]

    @staticmethod
    def evenness(layout: Layout) -> float:
        """Voxels share one scale, which keeps the noise outside the brain small. Features each have their own."""
        return float(layout.grid is not None)


def _is_surface(shape: tuple[int, ...]) -> bool:
    return max(shape) == math.prod(shape)


def require_size(shapes: Shapes) -> Shapes:
    if (size := size_of(shapes)) > MAX_WEIGHTS:
        raise BadInput(f"the model would have {size:,} weights, and the limit is {MAX_WEIGHTS:,}. Use fewer units")
    return shapes


class NetworkInput(WideInput):
    hidden: Annotated[tuple[Annotated[int, Field(ge=1, le=4096)], ...], Field(max_length=10)] | None = Field(
        None, description="The units in each hidden layer of a network on features: [64], or with epsilon [8]."
    )
    dropout: float = Field(0.2, ge=0, lt=1, description="The share of hidden units left out of each training step.")

    @property
    def widths(self) -> tuple[int, ...]:
        """Every weight of a private network gets noise, so it is narrow."""
        return self.hidden if self.hidden is not None else (8,) if self.is_private else (64,)

    def schedule_for(self, layout: Layout, people: int, spread: float = 1) -> Schedule:
        """The penalty grows as the part of a gradient that is only chance does, with √(inputs / people).

        `spread` scales it for targets that vary less. Under L-BFGS, a deep network would shrink to nothing.
        """
        if self.asks_for_batches or self.is_convolutional(layout) or len(self.widths) > 1:
            return self.schedule
        penalty = spread * (0.02 + 0.07 * math.sqrt(math.prod(self.coarse_shape(layout)) / people))
        return self.with_settings(Schedule(40, EVERYONE, 0, penalty, patience=0, optimiser="L-BFGS"))

    def is_convolutional(self, layout: Layout) -> bool:
        return layout.grid is not None and not _is_surface(layout.grid.shape)

    def shapes(self, layout: Layout, outputs: int) -> Shapes:
        grid = self.coarse_shape(layout)
        if not self.is_convolutional(layout):
            return require_size(perceptron_shapes([math.prod(grid), *self.widths, outputs]))
        shapes: dict[str, tuple[int, ...]] = {}
        channels = 1
        for block, width in enumerate(_CHANNELS):
            shapes[f"block{block}.weight"] = (width, channels, 3, 3, 3)
            shapes[f"block{block}.gain"] = shapes[f"block{block}.bias"] = (width,)
            channels, grid = width, tuple(-(-side // 2) for side in grid)
            if max(grid) <= 4:
                break
        return shapes | {"dense.weight": (outputs, channels * math.prod(grid)), "dense.bias": (outputs,)}

    def network(
        self, layout: Layout, outputs: int, inputs: Inputs, targets: NDArray[Any], cpus: int | None = None
    ) -> Network:
        shapes = self.shapes(layout, outputs)
        if not self.is_convolutional(layout):
            return Perceptron(shapes, inputs, targets, self.dropout)
        try:
            from computations.catalogue.learning.convolutional import Convolutional
            from computations.catalogue.learning.devices import limit_threads
        except ModuleNotFoundError:
            raise BadInput('a network on images needs: pip install "commissure[learning]"', shareable=True) from None
        limit_threads(cpus)
        return Convolutional(shapes, inputs, targets, self.dropout, self.coarse_shape(layout))

    def architecture(self, layout: Layout) -> str:
        if self.is_convolutional(layout):
            return "a 3-D convolutional network with group normalisation"
        return f"a perceptron with {' and '.join(map(str, self.widths)) or 'no'} hidden units"


def flat_weights(arrays: Mapping[str, Array], shapes: Shapes) -> Array:
    """The vector that a saved model holds in parts."""
    for name, shape in shapes.items():
        if name not in arrays or arrays[name].shape != tuple(shape):
            raise BadInput(f"the model file is damaged: {name} is missing or has the wrong shape")
    return np.concatenate([arrays[name].ravel() for name in shapes])
