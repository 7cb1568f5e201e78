"""What the training loop needs of a model. Its weights travel as one flat vector."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from computations.arrays import Array, Integers, Mask

Shapes = Mapping[str, tuple[int, ...]]
"""The named parts of the vector, in order. A part that ends in `.weight` is outputs × inputs, and is penalised."""
V = TypeVar("V", bound=Any)
LARGE = 2**20
"""From this many weights on, a model is kept in single precision."""


def size_of(shapes: Shapes) -> int:
    return sum(map(math.prod, shapes.values()))


def precision(shapes: Shapes) -> type[np.floating[Any]]:
    return np.float32 if size_of(shapes) >= LARGE else np.float64


def parts_of(vector: V, shapes: Shapes) -> dict[str, V]:
    """Views into a numpy or torch vector, which may lack the last parts."""
    parts, start = {}, 0
    for name, shape in shapes.items():
        if start < len(vector):
            parts[name] = vector[start : (start := start + math.prod(shape))].reshape(shape)
    return parts


def initial_weights(shapes: Shapes, rng: np.random.Generator) -> Array:
    """Matrices are uniform within 1/√inputs, gains and spreads are one, and all else is zero."""
    weights: Array = np.zeros(size_of(shapes), precision(shapes))
    for name, part in parts_of(weights, shapes).items():
        if name.endswith(".weight"):
            part[...] = rng.uniform(-1, 1, part.shape) / math.sqrt(part[0].size)
        elif name.endswith((".gain", ".running_sd")):
            part[...] = 1
    return weights


def penalised(shapes: Shapes) -> Mask:
    return np.repeat([name.endswith(".weight") for name in shapes], [math.prod(shape) for shape in shapes.values()])


@dataclass(frozen=True)
class Noise:
    """Dropout and sampling for a batch. A row's numbers depend on its key, not on its site or neighbours."""

    keys: NDArray[np.uint64]
    seed: int
    step: int = 0
    """How many local steps came before this one in the round."""

    def uniform(self, stream: int, columns: int) -> Array:
        """Rows × columns in [0, 1), from the counter-based generator SplitMix64 (Steele et al. 2014)."""
        offset = np.random.SeedSequence([self.seed, self.step, stream]).generate_state(1, np.uint64)
        counters = np.arange(1, columns + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        z = (self.keys ^ offset)[:, None] + counters
        for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            z = (z ^ z >> np.uint64(shift)) * np.uint64(multiplier)
        return np.asarray(((z ^ z >> np.uint64(31)) >> np.uint64(11)) / 2**53)

    def dropout(self, stream: int, columns: int, rate: float) -> Array:
        """Factors with a mean of one."""
        return (self.uniform(stream, columns) >= rate) / (1 - rate)


class Learner(Protocol):
    """A model over the rows of one cohort. Losses and gradients are sums over `rows`, which is not empty."""

    @property
    def shapes(self) -> Shapes: ...

    def gradient(self, weights: Array, rows: Integers, noise: Noise) -> tuple[Array, float]:
        """With the loss. Running statistics among the weights are updated in place."""

    def loss(self, weights: Array, rows: Integers) -> float: ...

    def outputs(self, weights: Array, rows: Integers) -> Array:
        """Rows × class probabilities, predicted numbers or hidden units."""


class Network(Learner, Protocol):
    def clipped_gradient(self, weights: Array, rows: Integers, clip: float, shares: Array) -> Array:
        """The sum of each row's own gradient, clipped to the length `clip` and multiplied by its share."""
