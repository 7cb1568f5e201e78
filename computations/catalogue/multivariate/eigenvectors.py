"""The leading eigenvectors of a pooled scatter matrix that is too large to send.

Block Lanczos with thick restarts: each round, sites multiply a few vectors by their own scatter.
"""

from collections.abc import Awaitable, Callable

import numpy as np

from computations.arrays import Array
from computations.sites import Sites, State

MAX_ROUNDS = 300
EXTRA_VECTORS = 8
BASIS_VALUES = 2**24
"""The basis restarts once it holds this many numbers, or four blocks if those are more."""

Product = Callable[[Array], Awaitable[Array]]
"""Takes vectors of unit length, one a row, and returns each times the matrix."""


def signs(vectors: Array) -> Array:
    """A column with the sign of each row's largest entry. The first of nearly equal entries decides, not rounding."""
    size = np.abs(vectors)
    first = (size >= (1 - 1e-6) * size.max(axis=1, keepdims=True)).argmax(axis=1)
    return np.where(vectors[np.arange(len(vectors)), first] < 0, -1.0, 1.0)[:, None]


def fix_signs(vectors: Array) -> Array:
    return vectors * signs(vectors)


def dense_eigenvectors(matrix: Array, count: int) -> tuple[Array, Array]:
    """The largest eigenvalues, falling, and their vectors, one a row."""
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1][:count], fix_signs(vectors.T[::-1][:count])


async def leading_eigenvectors(
    sites: Sites, multiply: Product, size: int, count: int, tolerance: float = 1e-9, max_rounds: int = MAX_ROUNDS
) -> tuple[Array, Array]:
    """As `dense_eigenvectors`, for a positive semi-definite matrix of `size` rows.

    Ends when each pair has |Av − λv| ≤ tolerance × λ, or with a warning after `max_rounds` products.
    """
    width = min(count + EXTRA_VECTORS, size)
    limit = max(4 * width, min(BASIS_VALUES // size, 1000))

    async def advance(state: State) -> bool:
        block, basis, images, known = state["block"], state["basis"], state["images"], len(state["projected"])
        used, state["rounds"] = known + len(block), state["rounds"] + 1
        basis[known:used], images[known:used] = block, await multiply(block)
        projected = np.pad(state["projected"], (0, len(block)))
        projected[known:] = images[known:used] @ basis[:used].T
        values, rotation = dense_eigenvectors(projected, used)  # Reads the lower triangle only.
        residuals = rotation[:width] @ images[:used]
        residuals -= (values[:width, None] * rotation[:width]) @ basis[:used]
        error = np.sqrt(np.vecdot(residuals, residuals))
        unsettled = error > tolerance * values[:width] + 1e-14 * values[0]
        sites.status = f"{count - int(unsettled[:count].sum())} of {count} components settled"
        if used + width > limit:
            kept = rotation[: limit // 2]
            basis[: len(kept)], images[: len(kept)] = kept @ basis[:used], kept @ images[:used]
            used, projected, rotation = len(kept), np.diag(values[: len(kept)]), np.eye(len(kept))
        # Residuals are orthogonal to the basis but for rounding, which the second pass removes.
        block = _orthonormal(residuals[unsettled], error[unsettled] ** 2 * 1e-8)
        block -= (block @ basis[:used].T) @ basis[:used]
        block = _orthonormal(block, np.full(len(block), 1e-2))
        state |= {"projected": projected, "block": block, "values": values[:count], "rotation": rotation[:count]}
        if not unsettled[:count].any() or not len(block):
            return True
        if state["rounds"] == max_rounds:
            worst = float((error[:count] / values[:count])[unsettled[:count]].max())
            sites.warnings.append(
                f"The components had not settled after {max_rounds} rounds (relative residual {worst:.1g}). "
                "Some of them explain almost equal variance; ask for fewer."
            )
        return bool(state["rounds"] == max_rounds)

    start = _orthonormal(sites.rng("eigenvectors", size).standard_normal((width, size)), np.zeros(width))
    state = {"basis": np.zeros((limit, size)), "images": np.zeros((limit, size)), "projected": np.empty((0, 0))}
    state = await sites.loop(advance, state | {"block": _orthonormal(start, np.zeros(len(start))), "rounds": 0})
    return state["values"], fix_signs(state["rotation"] @ state["basis"][: len(state["projected"])])


def _orthonormal(vectors: Array, least: Array) -> Array:
    """Orthonormal rows, from those that add a squared length above `least` to the earlier ones.

    Cholesky's factor is unique, so a replay on another processor builds the same basis.
    """
    gram = vectors @ vectors.T
    factor, independent = np.zeros_like(gram), np.zeros(len(gram), bool)
    for j in range(len(gram)):
        column = gram[j:, j] - factor[j:, :j] @ factor[j, :j]
        if column[0] > least[j]:
            factor[j:, j], independent[j] = column / np.sqrt(column[0]), True
    transform = np.zeros((independent.sum(), len(gram)))
    transform[:, independent] = np.linalg.inv(factor[np.ix_(independent, independent)])
    return transform @ vectors
