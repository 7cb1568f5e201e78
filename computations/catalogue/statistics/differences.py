"""Gradients and Hessians by central differences, for many functions at once."""

import itertools

import numpy as np

from computations.arrays import Array

SPACING = 1e-3


def stencil(parameters: int) -> Array:
    """Parameters × points: zero, then either side of it along each axis and each diagonal of two."""
    axes = np.eye(parameters)
    directions = np.array([*axes, *(a + b for a, b in itertools.combinations(axes, 2))])
    return SPACING * np.vstack([np.zeros(parameters), directions, -directions]).T


def gradient(values: Array, parameters: int) -> Array:
    """`values` has the points of the stencil as its first axis, whose place the parameters take."""
    forward, backward = np.split(values[1:], 2)
    return np.asarray((forward[:parameters] - backward[:parameters]) / (2 * SPACING))


def hessian(values: Array, parameters: int) -> Array:
    """Functions × parameters × parameters, from points × functions."""
    forward, backward = np.split(values[1:], 2)
    curvature = (forward + backward - 2 * values[0]) / SPACING**2
    matrices = np.empty((values.shape[1], parameters, parameters))
    matrices[:, range(parameters), range(parameters)] = curvature[:parameters].T
    for along, (i, j) in zip(curvature[parameters:], itertools.combinations(range(parameters), 2), strict=True):
        matrices[:, i, j] = matrices[:, j, i] = (along - curvature[i] - curvature[j]) / 2
    return matrices
