"""Losses of the margin y·f(x). Each has a slope within [−1, 0] and a curvature of at most `curvature`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from computations.arrays import Array

HUBER = 0.5


class Loss(NamedTuple):
    name: str
    value: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    curvature: float


def _huber_slope(margin: Array) -> Array:
    return np.asarray(-np.clip((1 + HUBER - margin) / (2 * HUBER), 0, 1))


def _huber(margin: Array) -> Array:
    return np.where(margin < 1 - HUBER, 1 - margin, HUBER * _huber_slope(margin) ** 2)


LOSSES = {
    "svm": Loss("support vector machine with Huber's loss", _huber, _huber_slope, 1 / (2 * HUBER)),
    "logistic": Loss("logistic regression", lambda m: np.logaddexp(0, -m), lambda m: (np.tanh(m / 2) - 1) / 2, 0.25),
}
