"""t-SNE (van der Maaten and Hinton, 2008) of reference points, and other points placed on their fixed map."""

import numpy as np

from computations.arrays import Array
from computations.catalogue.multivariate.eigenvectors import dense_eigenvectors
from computations.catalogue.networks.clustering.points import distance_scores
from computations.threads import blas_threads

PLACING_PERPLEXITY = 5
PLACING_STEPS = 30
PLACED_AT_ONCE = 256


def affinities(distances: Array, perplexity: float) -> Array:
    """For each row of squared distances, Gaussian weights that sum to 1 and have this perplexity."""
    excess = distances - distances.min(axis=1, keepdims=True)
    excess /= np.maximum(excess.mean(axis=1, keepdims=True), 1e-300)
    low, high = np.full((len(excess), 1), -8.0), np.full((len(excess), 1), 16.0)
    for _ in range(20):
        precision = np.exp(middle := (low + high) / 2)
        weights = np.exp(-precision * excess)
        total = weights.sum(axis=1, keepdims=True)
        too_wide = np.log(total) + precision * (weights * excess).sum(axis=1, keepdims=True) / total > np.log(
            perplexity
        )
        low, high = np.where(too_wide, middle, low), np.where(too_wide, high, middle)
    return np.asarray(weights / total)


def _neighbour_affinities(scores: Array, perplexity: float, available: int) -> Array:
    """`affinities` to the nearest 3 × `perplexity` columns, and zero for the others."""
    count = min(int(3 * perplexity), available)
    nearest = np.argpartition(scores, count - 1, axis=1)[:, :count]
    p = np.zeros(scores.shape, np.float32)
    np.put_along_axis(p, nearest, affinities(np.take_along_axis(scores, nearest, axis=1), max(count / 3, 1)), axis=1)
    return p


def _kernel(y: Array, anchors: Array) -> Array:
    """1 / (1 + |y − anchor|²) for every pair."""
    left = np.column_stack([y, 1 + (y**2).sum(axis=1), np.ones(len(y), y.dtype)])
    right = np.column_stack([-2 * anchors, np.ones(len(anchors), y.dtype), (anchors**2).sum(axis=1)])
    pairs = left @ right.T
    return np.asarray(np.reciprocal(pairs, out=pairs))


def _pull(weights: Array, y: Array, anchors: Array) -> Array:
    """Σ weight × (y − anchor) for each y."""
    sums = weights @ np.column_stack([anchors, np.ones(len(anchors), y.dtype)])
    return np.asarray(sums[:, 2:] * y - sums[:, :2])


@blas_threads(1)
def lay_out(points: Array, perplexity: float) -> Array:
    """Points × 2, by exact gradients from the first two principal components."""
    # The descent is chaotic, so the last bits, which depend on how people are split among sites, are dropped.
    x = (points - points.mean(axis=0)).astype(np.float32).astype(float)
    scores = distance_scores(x, x)
    np.fill_diagonal(scores, np.inf)
    p = _neighbour_affinities(scores, perplexity, len(x) - 1)
    p = (p + p.T) / (2 * len(x))
    y = dense_eigenvectors(x @ x.T, 2)[1].T if len(x) < x.shape[1] else x @ dense_eigenvectors(x.T @ x, 2)[1].T
    y = (1e-4 * y / y[:, 0].std()).astype(np.float32)
    for exaggeration, momentum, steps in ((12, 0.5, 100), (1, 0.8, 300)):
        velocity, gain, rate = np.zeros_like(y), np.ones_like(y), len(x) / exaggeration
        for _ in range(steps):
            w = _kernel(y, y)
            gradient = exaggeration * _pull(p * w, y, y) - _pull(w * w, y, y) / (w.sum() - len(y))
            gain = np.where(gradient * velocity < 0, gain + 0.2, np.maximum(0.8 * gain, 0.01))
            velocity = momentum * velocity - rate * gain * gradient
            y += velocity
    return np.asarray(y - y.mean(axis=0), float)


@blas_threads(1)
def place(x: Array, references: Array, positions: Array) -> Array:
    """Where each row of `x` fits best among references that stay still. Rows have no effect on each other."""
    anchors, placed = positions.astype(np.float32), []
    for block in np.array_split(x, -(-len(x) // PLACED_AT_ONCE)):
        p = _neighbour_affinities(distance_scores(block, references), PLACING_PERPLEXITY, len(references))
        y = anchors[p.argmax(axis=1)]
        for _ in range(PLACING_STEPS):
            w = _kernel(y, anchors)
            y -= _pull(p * w, y, anchors) - _pull(w * w, y, anchors) / w.sum(axis=1, keepdims=True)
        placed.append(y)
    return np.vstack(placed).astype(float)
