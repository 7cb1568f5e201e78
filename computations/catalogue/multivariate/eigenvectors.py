"""The leading eigenvectors of a pooled scatter matrix that is too large to send.

Block Lanczos with thick restarts: each round, sites multiply a few vectors by their own scatter.
"""

from collections.abc import Awaitable, Callable

import numpy as np

from computations.arrays import Array
from computations.errors import Problem
from computations.sites import Sites, State

MAX_ROUNDS = 300
EXTRA_VECTORS = 8
NARROWEST = 5
BASIS_VALUES = 2**25
"""The basis restarts once it holds this many numbers, or four times the vectors of a wide block if those are more."""

Product = Callable[[Array, Array], Awaitable[tuple[Array, Array]]]
"""Takes vectors of unit length, one a row, and a mark. Returns each vector times the matrix, and the sum of the mark,
which every site sends back as it came."""


def inner(few: Array, rows: Array) -> Array:
    """few @ rows.T, by strips of columns so small that BLAS multiplies them in place and packs no copy."""
    width = max(2**19 // max(len(few) * len(rows), 1), 512)
    return np.asarray(sum(few[:, j : j + width] @ rows[:, j : j + width].T for j in range(0, rows.shape[1], width)))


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
    sites: Sites,
    multiply: Product,
    size: int,
    count: int,
    tolerance: float = 1e-9,
    max_rounds: int = MAX_ROUNDS,
    narrow: bool = False,
) -> tuple[Array, Array]:
    """As `dense_eigenvectors`, for a positive semi-definite matrix of `size` rows.

    Ends when each pair has |Av − λv| ≤ tolerance × λ, or with a warning after `max_rounds` products. `narrow` blocks
    take more rounds, but about half as many vectors in all, and may return fewer pairs if the rest are zero.
    """
    width = min(max(NARROWEST, -(-count // 3)) if narrow else count + EXTRA_VECTORS, size)
    limit = max(4 * (count + EXTRA_VECTORS), min(BASIS_VALUES // size, 400))
    room = np.empty((limit, size))

    async def advance(state: State) -> bool:
        """The basis ends in the block to multiply. `projected` has the matrix on it, but for that block's own part."""
        projected, known, used = state["projected"], state["known"], len(state["basis"])
        if state["basis"].base is not room:
            room[:used] = state["basis"]
        mark = room[known:used].sum(axis=1)
        (image, marks), state["rounds"] = await multiply(room[known:used], mark), state["rounds"] + 1
        # A replay gets the products of the first run's vectors. If it rounds otherwise, its own drift away from those,
        # tenfold or more a round. It then passes over the stored totals until the sites are asked afresh.
        drift = np.abs(marks / len(sites.names) - mark).max() if marks.shape == mark.shape else np.inf
        if drift * min(1000 * state["worst"], 1) > tolerance / 10:
            if state["rounds"] == max_rounds:
                raise Problem("the search for components took another course when it was replayed", code="replay")
            return False
        projected[known:, known:] = inner(image, room[known:used])
        values, rotation = dense_eigenvectors(projected, used)  # Reads the lower triangle only.
        linked = int(projected[known:].any(axis=0).argmax())
        rest = -projected[known:, linked:] @ room[linked:used]
        rest += image
        block, coupling = _extension(rest, room[:used], 1e-15 * abs(values[0]))
        residuals = rotation[:, known:] @ coupling
        error = np.linalg.norm(residuals[:count], axis=1)
        unsettled = error > tolerance * values[:count] + 1e-14 * values[0]
        sites.status = f"{int((~unsettled).sum())} of {count} components settled"
        state["worst"] = float(
            (error / np.maximum(values[:count], 1e-14 * values[0]))[unsettled].max(initial=tolerance)
        )
        ended = not len(block) or (used >= count and not unsettled.any())
        if not ended and state["rounds"] == max_rounds:
            sites.warnings.append(
                f"The components had not settled after {max_rounds} rounds (relative residual {state['worst']:.1g}). "
                "Some of them explain almost equal variance; ask for fewer."
            )
        if ended or state["rounds"] == max_rounds:
            state |= {"values": values[:count], "basis": rotation[:count] @ room[:used]}
            return True
        if used + len(block) > limit:
            room[: limit // 2] = rotation[: limit // 2] @ room[:used]
            used, known, projected, coupling = limit // 2, 0, np.diag(values[: limit // 2]), residuals[: limit // 2]
        room[used : used + len(block)], projected = block, np.pad(projected, (0, len(block)))
        projected[used:, known:used] = coupling.T
        state |= {"basis": room[: used + len(block)], "known": used, "projected": projected}
        return False

    start = _extension(sites.rng("eigenvectors", size).uniform(-1, 1, (width, size)), room[:0], 0)[0]
    state: State = {"basis": start, "known": 0, "projected": np.zeros((width, width)), "rounds": 0, "worst": 1.0}
    state = await sites.loop(advance, state)
    values, left = state["values"], max_rounds - state["rounds"]
    # A block finds no more copies of one eigenvalue than it has vectors.
    if width < count and left:
        last = values[width - 1 :]
        if ((last > (1 - 2 * tolerance) * values[: len(last)]) & (last > 1e-13 * values[0])).any():
            return await leading_eigenvectors(sites, multiply, size, count, tolerance, left)
    return values, fix_signs(state["basis"])


def _extension(vectors: Array, basis: Array, negligible: float) -> tuple[Array, Array]:
    """(Q, C) with vectors = CQ, for orthonormal rows Q that are orthogonal to `basis`, as `vectors` nearly are.

    Rows that contribute a `negligible` length are dropped. Cholesky's factor is unique, so a replay on another
    processor builds the same basis.
    """
    coupling, cleaned = np.eye(len(vectors)), False
    while True:
        gram = vectors @ vectors.T
        kept = np.sqrt(np.diag(gram)) * np.linalg.norm(coupling, axis=0) > negligible
        if not kept.all():
            vectors, coupling, gram = vectors[kept], coupling[:, kept], gram[np.ix_(kept, kept)]
        # The shift lets nearly dependent rows through, to be told apart in the next pass.
        last = cleaned and bool((np.linalg.eigvalsh(gram) > 0.25).all())
        factor = np.linalg.cholesky(gram if last else gram + 1e-11 * np.diag(np.diag(gram)))
        vectors, coupling, cleaned = np.linalg.inv(factor) @ vectors, coupling @ factor, True
        if last:
            return vectors, coupling
        if np.abs(overlap := inner(vectors, basis)).max(initial=0) > 1e-13:
            vectors -= overlap @ basis
