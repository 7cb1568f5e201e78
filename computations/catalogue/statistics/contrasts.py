"""Named contrasts: from the study's text to weights on the design columns, and their F tests."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import Field, StringConstraints

from computations.arrays import Array, Integers
from computations.design import Column, Levels, cell_columns
from computations.errors import BadInput
from computations.formula import NUMBER
from computations.opening import columns_of, levels_of
from computations.parameters import Parameters
from computations.variables import Variable, level_key

_NAME = r"(?:[^\s\[\]+*-]|\[[^\]]*\])+"
_SUMMAND = re.compile(rf"\s*([+-]?)\s*(?:({NUMBER})\s*\*\s*)?({_NAME})\s*")
_Text = Annotated[str, StringConstraints(min_length=1, max_length=2000)]
Contrast = _Text | Annotated[list[_Text], Field(min_length=1, max_length=100)] | dict[_Text, float]


class Contrasted(Parameters):
    contrasts: dict[Annotated[str, StringConstraints(pattern=r"^\w[\w -]*$", max_length=64)], Contrast] = Field(
        {},
        max_length=100,
        description='Named tests. A weighted sum of terms, such as "group[b] - group[c]", is a t test. A list of '
        'them, or a term with several columns such as "site", is an F test.',
    )

    def check(self, variables: Mapping[str, Variable]) -> None:
        super().check(variables)
        self.hypotheses(variables, self.provisional_roster())

    def provisional_roster(self) -> list[str]:
        """A study is checked before it has a roster, so the sites that it names stand in for one."""
        named = re.findall(r"site\[([^\]]*)\]", self.model_dump_json(exclude={"where"}))
        return list(dict.fromkeys(["(first)", "(second)", "(third)", *named]))

    def hypotheses(self, variables: Mapping[str, Variable], roster: Sequence[str]) -> "Hypotheses":
        reader = _Reader(self, levels_of(variables, roster))
        single: dict[str, Array] = dict(zip(reader.names, np.eye(len(reader.names)), strict=True))
        joint = {}
        # The coefficients of a spline mean little one by one, so it is always tested as a whole.
        splines = {c.term: c.term for c in reader.columns if any(f.knots for f, _ in c.parts) and not self.is_private}
        for name, contrast in (self.contrasts | splines).items():
            if name in reader.names:
                raise BadInput(f'contrasts: "{name}" is a term of the model; give the contrast another name')
            rows = reader.rows(contrast, f"contrasts: {name}")
            if len(rows) > 1 or isinstance(contrast, list):
                joint[name] = rows
            else:
                single[name] = rows[0]
        return Hypotheses(reader.columns, single, joint)


class _Reader:
    def __init__(self, parameters: Parameters, levels: Levels) -> None:
        columns, formula = columns_of(parameters, levels), parameters.design_formula
        self.columns, self.names = columns, [column.name for column in columns]
        main_effects = [term for term in formula.terms if len(term) == 1] if formula else []
        # A reference level has the coefficient zero, so that "group[b] - group[a]" means what it says.
        self.known = {_key(cell.name): np.zeros((1, len(columns))) for cell in cell_columns(main_effects, levels)}
        for column, row in zip(columns, np.eye(len(columns)), strict=True):
            self.known[_key(column.name)] = row[None]
        for term in {column.term for column in columns}:
            self.known[_key(term)] = np.eye(len(columns))[[column.term == term for column in columns]]

    def rows(self, contrast: Any, place: str) -> Array:
        texts = contrast if isinstance(contrast, list) else [contrast]
        rows = np.vstack([self._sum(_summands(text, place), place) for text in texts])
        length = np.linalg.norm(rows, axis=1, keepdims=True)
        if not length.all():
            raise BadInput(f"{place}: its weights are all zero; a reference level has no coefficient", shareable=True)
        if np.linalg.matrix_rank(rows / length) < len(rows):
            raise BadInput(f"{place}: one of its rows follows from the others; remove it", shareable=True)
        return rows

    def _sum(self, summands: list[tuple[str, float]], place: str) -> Array:
        total = np.zeros((1, len(self.names)))
        for name, weight in summands:
            if (rows := self.known.get(_key(name))) is None:
                listed = ", ".join(dict.fromkeys("site[…]" if "site[" in name else name for name in self.names[:50]))
                raise BadInput(f'{place}: "{name}" is not in the model, which has {listed}', shareable=True)
            if len(rows) > 1 and len(summands) > 1:
                raise BadInput(f"{place}: {name} has several columns; name one of them", shareable=True)
            total = total + weight * rows
        return total


def _key(name: str) -> frozenset[tuple[str, str]]:
    """Levels match in any letter case, and the factors of an interaction in any order."""
    factors = re.findall(r"([^:\[\s]+)(?:\[([^\]]*)\])?", name)
    return frozenset((factor, level_key(level)) for factor, level in factors)


def _summands(text: str | dict[str, float], place: str) -> list[tuple[str, float]]:
    if isinstance(text, dict):
        return list(text.items())
    summands, position = list[tuple[str, float]](), 0
    while position < len(text):
        match = _SUMMAND.match(text, position)
        if match is None or (summands and not match[1]) or float(match[2] or 1) > 1e100:
            raise BadInput(f'{place}: cannot read "{text[position:]}"; write a sum such as "0.5 * a + 0.5 * b - c"')
        summands.append((match[3], float(match[1] + (match[2] or "1"))))
        position = match.end()
    return summands


@dataclass
class Hypotheses:
    """Weights on the design columns. A fit supplies `weights @ β`, and its covariance at `pairs`."""

    columns: list[Column]
    single: dict[str, Array]
    """The columns themselves, then the t contrasts."""
    joint: dict[str, Array]

    @property
    def names(self) -> list[str]:
        return list(self.single)

    @cached_property
    def weights(self) -> Array:
        return np.vstack([*self.single.values(), *self.joint.values()])

    @cached_property
    def pairs(self) -> tuple[Integers, Integers]:
        """The entries of the covariance that tests need: the diagonal, then a triangle for each F test."""
        entries, start = [np.tile(np.arange(len(self.single)), (2, 1))], len(self.single)
        for rows in self.joint.values():
            entries.append(start + np.array(np.triu_indices(len(rows))))
            start += len(rows)
        first, second = np.hstack(entries)
        return first, second

    def covariance(self, of_coefficients: Array, transform: Array | None = None) -> Array:
        """Pairs × outcomes, from one matrix for all outcomes or a stack with one for each.

        `transform` turns the coefficients at hand into those of the design columns.
        """
        weights = self.weights if transform is None else self.weights @ transform
        first, second = (weights[rows] for rows in self.pairs)
        return np.atleast_2d(((first @ of_coefficients) * second).sum(axis=-1)).T

    def rows_of(self, name: str) -> slice:
        before = list(self.joint)[: list(self.joint).index(name)]
        start = len(self.single) + sum(len(self.joint[other]) for other in before)
        return slice(start, start + len(self.joint[name]))

    def block(self, name: str, covariance: Array) -> Array:
        """The symmetric matrices of one F test, with the axes of `covariance` after the first in front."""
        rows, (first, second) = self.rows_of(name), self.pairs
        own = (first >= rows.start) & (first < rows.stop)
        i, j, size = first[own] - rows.start, second[own] - rows.start, rows.stop - rows.start
        matrices = np.empty((*covariance.shape[1:], size, size))
        matrices[..., i, j] = matrices[..., j, i] = np.moveaxis(covariance[own], 0, -1)
        return matrices
