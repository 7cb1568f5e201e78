"""A small 3-D convolutional network.

Its normalisation is by groups of channels within one image (Wu and He 2018), so a batch's gradient is
the sum of its people's, wherever they are.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from computations.arrays import Array, Integers
from computations.catalogue.learning.devices import as_array, backward, on_device
from computations.catalogue.learning.learner import Noise, Shapes, parts_of
from computations.catalogue.learning.perceptron import Inputs, as_outputs, loss_and_slope

_IMAGES_AT_ONCE = 16
_GROUPS = 2


@dataclass(frozen=True)
class Convolutional:
    shapes: Shapes
    inputs: Inputs
    targets: NDArray[Any]
    dropout: float
    grid: tuple[int, ...]

    def _forward(self, weights: torch.Tensor, rows: Integers, kept: Array | None = None) -> torch.Tensor:
        parts = parts_of(weights, self.shapes)
        x = on_device(self.inputs(rows), weights.dtype).reshape(len(rows), 1, *self.grid)
        for block in [name.removesuffix(".gain") for name in parts if name.endswith(".gain")]:
            kernel = parts[f"{block}.weight"].to(memory_format=torch.channels_last_3d)
            x = functional.conv3d(x, kernel, stride=2, padding=1)
            x = functional.group_norm(x, _GROUPS, parts[f"{block}.gain"], parts[f"{block}.bias"]).relu()
        x = x.flatten(1) if kept is None else x.flatten(1) * on_device(kept, x.dtype)
        return functional.linear(x, parts["dense.weight"], parts["dense.bias"])

    def gradient(self, weights: Array, rows: Integers, noise: Noise | None) -> tuple[Array, float]:
        tracked, total = on_device(weights, torch.float32).requires_grad_(), 0.0
        kept = noise.dropout(0, self.shapes["dense.weight"][1], self.dropout) if noise else np.ones((len(rows), 1))
        for part in _chunks(rows):
            last = self._forward(tracked, rows[part], kept[part])
            loss, slope = loss_and_slope(as_array(last).astype(float), self.targets[rows[part]])
            backward(last, slope)
            total += loss
        return as_array(tracked.grad).astype(weights.dtype), total

    def clipped_gradient(self, weights: Array, rows: Integers, clip: float, shares: Array) -> Array:
        total = np.zeros(weights.size)
        for row, share in zip(rows, shares, strict=True):
            # An overflow must not fail the step, since whether it happens depends on the person.
            gradient = np.nan_to_num(self.gradient(weights, np.array([row]), None)[0].astype(float), posinf=0, neginf=0)
            total += gradient * (share * clip / max(float(np.linalg.norm(gradient)), clip))
        return total

    def _last(self, weights: Array, rows: Integers) -> Array:
        fixed = on_device(weights, torch.float32)
        return np.concatenate([as_array(self._forward(fixed, rows[part])) for part in _chunks(rows)]).astype(float)

    def loss(self, weights: Array, rows: Integers) -> float:
        return loss_and_slope(self._last(weights, rows), self.targets[rows])[0]

    def outputs(self, weights: Array, rows: Integers) -> Array:
        return as_outputs(self._last(weights, rows))


def _chunks(rows: Integers) -> list[slice]:
    return [slice(start, start + _IMAGES_AT_ONCE) for start in range(0, len(rows), _IMAGES_AT_ONCE)]
