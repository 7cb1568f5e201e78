"""L-BFGS (Liu and Nocedal 1989) that asks for one gradient at a time, with a state that a checkpoint can hold."""

from typing import Any

import numpy as np

from computations.arrays import Array
from computations.catalogue.learning.learner import LARGE

_PAIRS, _PAIRS_OF_A_LARGE_MODEL = 10, 4
_WINDOW, _LEAST_GAIN = 5, 0.03
"""It has converged once so many steps have lowered the objective by less than this share."""


def lbfgs_state(weights: Array) -> dict[str, Any]:
    """`trial` is where the next gradient is wanted, and `best` has the least objective so far."""
    return {"trial": weights, "best": weights, "gradient": None, "pairs": [], "length": 1.0, "objectives": []}


def lbfgs_step(state: dict[str, Any], objective: float, gradient: Array) -> bool:
    """Take in what was found at the trial, and say whether that was the best yet.

    A step that fails is halved. It still shows the curvature, so no round is spent on a line search alone.
    """
    objectives = state["objectives"]
    if objectives:
        step, change = state["trial"] - state["best"], gradient - state["gradient"]
        if step @ change > 1e-10:
            kept = _PAIRS_OF_A_LARGE_MODEL if step.size >= LARGE else _PAIRS
            state["pairs"] = [*state["pairs"], [step, change, float(step @ change)]][-kept:]
    if better := not objectives or objective < objectives[-1]:
        state.update(best=state["trial"], gradient=gradient, length=1.0)
        objectives.append(objective)
    else:
        state["length"] /= 2
    state["trial"] = state["best"] - state["length"] * _newton_step(state["gradient"], state["pairs"])
    return better


def has_converged(state: dict[str, Any]) -> bool:
    objectives = state["objectives"]
    return len(objectives) > _WINDOW and objectives[-1 - _WINDOW] < (1 + _LEAST_GAIN) * objectives[-1]


def _newton_step(gradient: Array, pairs: list[Any]) -> Array:
    """The two-loop recursion. With no curvature known, the step has the length one."""
    if not pairs:
        return gradient / (float(np.linalg.norm(gradient)) or 1)
    direction, shares = gradient.copy(), []
    for step, change, curvature in reversed(pairs):
        shares.append(step @ direction / curvature)
        direction -= shares[-1] * change
    _, change, curvature = pairs[-1]
    direction *= curvature / (change @ change)
    for (step, change, curvature), share in zip(pairs, reversed(shares), strict=True):
        direction += (share - change @ direction / curvature) * step
    return direction
