"""A multilayer perceptron with rectified units. It is small enough to need no torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from computations.arrays import Array, Integers
from computations.catalogue.learning.learner import Noise, Shapes, parts_of

Inputs = Callable[[Integers], Array]
"""The normalised inputs of some rows."""


def perceptron_shapes(widths: Sequence[int]) -> Shapes:
    shapes: dict[str, tuple[int, ...]] = {}
    for layer, (inputs, outputs) in enumerate(pairwise(widths)):
        shapes |= {f"layer{layer}.weight": (outputs, inputs), f"layer{layer}.bias": (outputs,)}
    return shapes


def log_softmax(logits: Array) -> Array:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))


def as_outputs(last: Array) -> Array:
    """One unit predicts a number, and several predict class probabilities."""
    return last if last.shape[1] == 1 else np.exp(log_softmax(last))


def loss_and_slope(last: Array, targets: NDArray[Any]) -> tuple[float, Array]:
    """Half the squared error, or the cross-entropy, and its derivative by the last layer's values."""
    if last.shape[1] == 1:
        error = last - targets[:, None]
        return float((error**2).sum() / 2), error
    logs, truth = log_softmax(last), np.eye(last.shape[1])[targets]
    return float(-(logs * truth).sum()), np.exp(logs) - truth


@dataclass(frozen=True)
class Perceptron:
    shapes: Shapes
    inputs: Inputs
    targets: NDArray[Any]
    dropout: float = 0

    def _forward(self, weights: Array, rows: Integers, noise: Noise | None = None) -> list[Array]:
        """The input of each layer, and the values of the last."""
        parts = list(parts_of(weights, self.shapes).values())
        values = [self.inputs(rows).astype(weights.dtype, copy=False)]
        for layer, (matrix, bias) in enumerate(zip(parts[::2], parts[1::2], strict=True)):
            if layer:
                values[-1] = np.maximum(values[-1], 0)
                if noise and self.dropout:
                    values[-1] *= noise.dropout(layer, matrix.shape[1], self.dropout)
            values.append(values[-1] @ matrix.T + bias)
        return values

    def _backward(self, weights: Array, rows: Integers, noise: Noise | None) -> tuple[list[Array], list[Array], float]:
        """For each layer, its inputs and the derivative of the loss by its values, with the loss."""
        *values, last = self._forward(weights, rows, noise)
        loss, slope = loss_and_slope(last, self.targets[rows])
        parts, kept = parts_of(weights, self.shapes), 1 - self.dropout if noise else 1
        slopes = [slope.astype(weights.dtype, copy=False)]
        for layer in range(len(values) - 1, 0, -1):
            slopes.insert(0, slopes[0] @ (parts[f"layer{layer}.weight"] / kept) * (values[layer] > 0))
        return values, slopes, loss

    def gradient(self, weights: Array, rows: Integers, noise: Noise) -> tuple[Array, float]:
        values, slopes, loss = self._backward(weights, rows, noise)
        return _summed(values, slopes).astype(weights.dtype, copy=False), loss

    def clipped_gradient(self, weights: Array, rows: Integers, clip: float, shares: Array) -> Array:
        """A row's gradient in a layer is an outer product, whose length needs no copy of it (Goodfellow 2015)."""
        values, slopes, _ = self._backward(weights.astype(float), rows, None)
        squares = sum(((x**2).sum(axis=1) + 1) * (s**2).sum(axis=1) for x, s in zip(values, slopes, strict=True))
        factors = shares * clip / np.maximum(np.sqrt(squares), clip)
        return _summed(values, [slope * factors[:, None] for slope in slopes])

    def loss(self, weights: Array, rows: Integers) -> float:
        return loss_and_slope(self._forward(weights, rows)[-1], self.targets[rows])[0]

    def outputs(self, weights: Array, rows: Integers) -> Array:
        return as_outputs(self._forward(weights, rows)[-1])


def _summed(values: Sequence[Array], slopes: Sequence[Array]) -> Array:
    layers = [((slope.T @ x).ravel(), slope.sum(axis=0)) for x, slope in zip(values, slopes, strict=True)]
    return np.concatenate([part for layer in layers for part in layer])
