"""One run's independent components, each held near a map of a template."""

import numpy as np

from computations.arrays import Array

ITERATIONS = 30


def constrained_maps(patterns: Array, template: Array, closeness: float) -> Array:
    """For each map of the template, the sparsest combination of `patterns` that stays near it.

    Near means a correlation of at least `closeness` with the combination that fits the map best. The
    contrast y²/2 − log cosh y is convex, so each step to the best direction in that cone raises it.
    """
    centred = patterns - patterns.mean(axis=1, keepdims=True)
    spread, axes = np.linalg.eigh((centred @ centred.T).astype(float) / centred.shape[1])
    real = spread > 1e-6 * spread[-1]
    white = (axes[:, real] / np.sqrt(spread[real])).T.astype(patterns.dtype) @ centred
    w = anchor = _unit(template.astype(white.dtype) @ white.T)
    for _ in range(ITERATIONS):
        y = w @ white
        y -= np.tanh(y)
        ascent = _unit(y @ white.T)
        along = np.einsum("ij,ij->i", ascent, anchor)[:, None]
        edge = closeness * anchor + (1 - closeness**2) ** 0.5 * _unit(ascent - along * anchor)
        previous, w = w, np.where(along < closeness, edge, ascent)
        if np.abs(w - previous).max() < 1e-4:
            break
    return np.asarray(w @ white)


def _unit(rows: Array) -> Array:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30))
