"""Adam (Kingma and Ba 2015) on a flat vector, with a state that a checkpoint can hold."""

from typing import Any

import numpy as np

from computations.arrays import Array

_SECOND, _EPSILON = 0.999, 1e-8
_CHUNK = 2**15  # Keeps the intermediate arrays of a large model in the processor's cache.


def adam_state(weights: Array) -> dict[str, Any]:
    return {"steps": 0, "first": np.zeros_like(weights), "second": np.zeros_like(weights)}


def adam_step(weights: Array, gradient: Array, state: dict[str, Any], rate: float, momentum: float = 0.9) -> None:
    """Update `weights` and `state` in place."""
    state["steps"] += 1
    first_bias, second_bias = 1 - momentum ** state["steps"], 1 - _SECOND ** state["steps"]
    for start in range(0, weights.size, _CHUNK):
        part = slice(start, start + _CHUNK)
        first, second = state["first"][part], state["second"][part]
        first += (1 - momentum) * (gradient[part] - first)
        second += (1 - _SECOND) * (gradient[part] ** 2 - second)
        weights[part] -= rate / first_bias * first / (np.sqrt(second / second_bias) + _EPSILON)
