"""Infomax ICA with the logistic density, minimised as in Picard (Ablin, Cardoso and Gramfort, 2018).

It runs at the centre on pooled principal components, and sees no subject.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from computations.arrays import Array
from computations.errors import BadInput
from computations.threads import blas_threads

MEMORY = 7
LEAST_CURVATURE = 0.01
LONGEST_STEP = 0.4
SAMPLES_PER_COMPONENT = 500
CACHED_BYTES = 2**17
Penalty = Callable[[Array], tuple[float, Array]]
"""A further term of the loss: from the unmixing matrix W, its value and its gradient times Wᵀ."""


def _terms(w: Array, x: Array) -> tuple[float, Array, Array]:
    """For y = Wx and the score t = tanh(y/2), the means of −log density (plus a constant), t yᵀ and t′ (y²)ᵀ."""
    half, width = (w / 2).astype(x.dtype), max(CACHED_BYTES // (len(x) * x.itemsize), 256)
    loss, products, curvature = 0.0, np.zeros_like(w), np.zeros_like(w)
    for start in range(0, x.shape[1], width):
        u = half @ x[:, start : start + width]
        t = np.tanh(u)
        products += t @ u.T
        np.abs(u, out=u)
        np.abs(t, out=t)
        # log cosh u = |u| − log(1 + |tanh u|). One logarithm serves as many factors as cannot overflow.
        factors = t + 1
        logs = sum(np.log(factors[row : row + 100].prod(axis=0)) for row in range(0, len(x), 100))
        loss += (u.sum(axis=0) - logs).sum(dtype=float)
        factors *= np.subtract(1, t, out=t)
        curvature += factors @ np.square(u, out=u).T
    return 2 * loss / x.shape[1], 2 * products / x.shape[1], 2 * curvature / x.shape[1]


def unmix(x: Array, start: Array, tolerance: float, max_iterations: int, penalty: Penalty | None = None) -> Array:
    """The W for which the rows of Wx are most independent. `x` is centred, with one sample a column.

    L-BFGS on steps W ← (I + E)W, preconditioned by the Hessian that independent rows would have.
    """
    identity: Array = np.eye(len(x))

    def evaluate(w: Array) -> tuple[float, Array, Array]:
        loss, products, curvature = _terms(w, x)
        extra, slope = penalty(w) if penalty else (0.0, 0 * identity)
        return float(loss - np.linalg.slogdet(w)[1] + extra), products - identity + slope, curvature

    w, history = start, deque[tuple[Array, Array]](maxlen=MEMORY)
    (loss, gradient, curvature), step, previous = evaluate(w), None, identity
    for _ in range(max_iterations):
        if np.abs(gradient).max() < tolerance:
            break
        if step is not None and np.vdot(step, gradient - previous) > 0:
            history.append((step, gradient - previous))
        step, previous = -_solve(gradient, curvature, history), gradient
        step *= min(1, LONGEST_STEP / np.linalg.norm(step, axis=1).max())
        for _ in range(8):
            if (trial := evaluate((identity + step) @ w))[0] < loss + 1e-14 * (abs(loss) + len(x)):
                w, (loss, gradient, curvature) = (identity + step) @ w, trial
                break
            step = step / 2
        else:
            if not history:
                break  # The loss is flat to within rounding.
            history.clear()
            step = None
    return w


def _solve(gradient: Array, curvature: Array, history: deque[tuple[Array, Array]]) -> Array:
    """The two-loop recursion. Entries (i, j) and (j, i) share the Hessian block [[h_ij, 1], [1, h_ji]]."""
    h = curvature.astype(float)
    lowest = (h + h.T - np.sqrt((h - h.T) ** 2 + 4)) / 2
    diagonal = np.diag(h) + 1
    h += np.maximum(LEAST_CURVATURE - lowest, 0)
    q, weights = gradient, []
    for step, change in reversed(history):
        weights.append(np.vdot(step, q) / np.vdot(step, change))
        q = q - weights[-1] * change
    solved = (h.T * q - q.T) / (h * h.T - 1)
    np.fill_diagonal(solved, np.diag(q) / diagonal)
    for step, change in history:
        solved += (weights.pop() - np.vdot(change, solved) / np.vdot(step, change)) * step
    return np.asarray(solved)


@dataclass
class Sources:
    white: Array
    """The principal components, centred over their columns and whitened."""
    colouring: Array
    """Turns `white` back into the centred components, each times its standard deviation."""
    unmixing: Array
    stability: Array
    """For each source, its mean correlation with the closest source of each restart."""

    @property
    def maps(self) -> Array:
        """Sources × columns, as z scores."""
        return _unit(self.unmixing) @ self.white

    @property
    def mixing(self) -> Array:
        """Turns scores of variance 1 on the principal components into loadings on `maps`."""
        return self.colouring @ np.linalg.inv(_unit(self.unmixing))


def standard_rows(values: Array) -> Array:
    centred = values - values.mean(axis=-1, keepdims=True)
    return np.asarray(centred / centred.std(axis=-1, keepdims=True))


def _unit(rows: Array) -> Array:
    return np.asarray(rows / np.linalg.norm(rows, axis=-1, keepdims=True))


@blas_threads(1)
def independent_sources(vectors: Array, variance: Array, restarts: int, rng: np.random.Generator) -> Sources:
    """Unmix principal components, one a row. Sources are skewed to the right, and ordered by their variance.

    As in ICASSO (Himberg et al., 2004), each restart has its own start and its own resample of the
    columns. The restart that agrees best with the others is then refined on all columns.
    """
    count, size = vectors.shape
    centred = vectors - vectors.mean(axis=1, keepdims=True)
    spread, axes = np.linalg.eigh(centred @ centred.T / size)
    if not spread[0] > 1e-10 * spread[-1]:
        raise BadInput(f"components: the data hold fewer than {count} distinct patterns; ask for fewer")
    white = (axes / np.sqrt(spread)) @ axes.T @ centred
    single, samples = white.astype(np.float32), min(size, max(10_000, SAMPLES_PER_COMPONENT * count))
    tries = []
    for _ in range(restarts):
        start = 2 * np.linalg.qr(rng.standard_normal((count, count)))[0]
        tries.append(unmix(single.take(rng.integers(size, size=samples), axis=1), start, 2e-3, 200))
    directions = _unit(np.array(tries))

    def agreement(w: Array) -> Array:
        return np.asarray(np.abs(_unit(w) @ directions.transpose(0, 2, 1)).max(axis=2).mean(axis=0))

    w = unmix(white, max(tries, key=lambda w: agreement(w).mean()), 1e-8, 300)
    y = w @ white
    w = w * np.where(np.einsum("ij,ij,ij->i", y, y, y) < 0, -1, 1)[:, None]
    colouring = np.sqrt(variance)[:, None] * ((axes * np.sqrt(spread)) @ axes.T)
    w = w[np.argsort(-((colouring @ np.linalg.inv(_unit(w))) ** 2).sum(axis=0))]
    return Sources(white, colouring, w, agreement(w).round(3))
