"""From a formula to design columns. Only the study and roster decide them, so all sites agree."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from computations.arrays import Array, Mask
from computations.errors import BadInput
from computations.formula import Factor, Term, term_name

MAX_COLUMNS = 2000
Levels = Mapping[str, Sequence[str]]
"""The levels of each category. A variable that is absent here is a number."""


@dataclass(frozen=True)
class Column:
    name: str
    term: str
    parts: tuple[tuple[Factor, int | None], ...]
    """The factors that are multiplied, each with its level if it is a category, or its basis function if a spline."""

    @property
    def is_indicator(self) -> bool:
        return all(level is not None and not factor.knots for factor, level in self.parts)


def design_columns(terms: Sequence[Term], intercept: bool, levels: Levels) -> list[Column]:
    """Treatment coding: a category drops its reference where the term without it is in the model."""
    present = {frozenset(term) for term in terms} | ({frozenset[Factor]()} if intercept else set())
    columns = [Column("intercept", "intercept", ())] if intercept else []
    for term in terms:
        columns += _expand(term, levels, {factor for factor in term if frozenset(term) - {factor} in present})
        if len(term) == 1 and term[0].variable in levels:
            present.add(frozenset())  # All levels of one category add up to an intercept.
        _limit(len(columns))
    return columns


def cell_columns(terms: Sequence[Term], levels: Levels) -> list[Column]:
    """Every group that the design singles out, the reference levels included."""
    return [column for term in terms for column in _expand(term, levels, set())]


def _expand(term: Term, levels: Levels, contrasted: set[Factor]) -> list[Column]:
    labels = {f: [str(j) for j in range(1, len(f.knots))] if f.knots else levels.get(f.variable, ()) for f in term}
    choices: list[Sequence[int | None]] = [
        range(factor in contrasted and not factor.knots, len(names)) if names else [None]
        for factor, names in labels.items()
    ]
    _limit(math.prod(map(len, choices)))
    columns = []
    for combination in itertools.product(*reversed(choices)):
        parts = tuple(zip(term, reversed(combination), strict=True))
        name = ":".join(str(f) if level is None else f"{f}[{labels[f][level]}]" for f, level in parts)
        columns.append(Column(name, term_name(term), parts))
    return columns


def _limit(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise BadInput(f"the formula expands to more than {MAX_COLUMNS} design columns", shareable=True)


def design_matrix(columns: Sequence[Column], rows: int, values: Callable[[str], NDArray[Any]]) -> Array:
    """Evaluate the columns; `values` gives a variable's numbers or level codes."""
    matrix = np.ones((rows, len(columns)), order="F")
    for target, column in zip(matrix.T, columns, strict=True):
        for factor, level in column.parts:
            value = values(factor.variable)
            if factor.log and (value <= 0).any():
                message = f"log({factor.variable}) needs values above zero; declare a valid range for the variable"
                raise BadInput(message, shareable=True)
            if level is None:
                target *= (np.log(value) if factor.log else value) ** factor.power
            else:
                target *= _spline(value, factor.knots, level) if factor.knots else value == level
    return matrix


def _spline(x: Array, knots: Sequence[float], index: int) -> Array:
    """Harrell's restricted cubic spline: x itself, then cubic pieces that turn linear beyond the last knot."""
    if index == 0:
        return x
    own, (before, last) = knots[index - 1], knots[-2:]
    cubes = [np.maximum(x - knot, 0) ** 3 for knot in (own, before, last)]
    curve = cubes[0] - (cubes[1] * (last - own) - cubes[2] * (before - own)) / (last - before)
    return np.asarray(curve / (last - knots[0]) ** 2)


@dataclass(frozen=True)
class PooledDesign:
    """The pooled design matrix X, as far as the centre knows it."""

    columns: list[Column]
    rows: int
    mean: Array
    scatter: Array
    """(X − mean)ᵀ(X − mean)."""

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def has_intercept(self) -> bool:
        return not self.columns[0].parts

    @property
    def centre(self) -> Array:
        """With `scale`, gives the well-conditioned Z = (X − centre) / scale, which spans what X spans."""
        return np.array([0, *self.mean[1:]]) if self.has_intercept else np.zeros_like(self.mean)

    @property
    def scale(self) -> Array:
        spread = np.sqrt(np.diag(self.scatter) / self.rows + (self.mean - self.centre) ** 2)
        return np.where(spread > 1e-12 * np.abs(self.mean), spread, np.maximum(np.abs(self.mean), 1))

    def standardise(self, x: Array) -> Array:
        """Rows of Z from rows of X."""
        return np.asarray((x - self.centre) / self.scale)

    @property
    def gram(self) -> Array:
        """ZᵀZ."""
        offset = self.mean - self.centre
        return (self.scatter + self.rows * np.outer(offset, offset)) / np.outer(self.scale, self.scale)

    @property
    def to_original(self) -> Array:
        """The matrix that turns coefficients of Z into coefficients of X."""
        transform = np.diag(1 / self.scale)
        transform[0] -= self.centre / self.scale
        return transform

    def select(self, keep: Mask) -> "PooledDesign":
        columns = list(itertools.compress(self.columns, keep))
        return PooledDesign(columns, self.rows, self.mean[keep], self.scatter[np.ix_(keep, keep)])

    def require_full_rank(self) -> None:
        """Name the first column that the earlier ones explain."""
        gram = self.gram / self.rows
        factor = np.zeros_like(gram)
        for j, name in enumerate(self.names):
            residual = gram[j:, j] - factor[j:, :j] @ factor[j, :j]
            if residual[0] < 1e-11:
                weights = np.linalg.solve(gram[:j, :j], gram[:j, j])
                others = [other for other, w in zip(self.names, weights, strict=False) if abs(w) > 1e-5]
                cause = f"is a combination of {', '.join(others)}" if others else "is the same for everyone"
                raise BadInput(f"the design is collinear: {name} {cause}. Remove a term or a level", code="collinear")
            factor[j:, j] = residual / np.sqrt(residual[0])
