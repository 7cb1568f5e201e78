"""What `describe` is asked for, and how a site lays it out."""

from collections.abc import Mapping, Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from computations.arrays import Integers
from computations.cohort import Cohort
from computations.errors import BadInput
from computations.opening import levels_of
from computations.parameters import OneOrMore, Parameters, Uses
from computations.private import DELTA, Delta, OptionalEpsilon, require_bounds
from computations.variables import Variable


class Describe(Parameters):
    variables: Annotated[tuple[str, ...], Uses("number", "category", "features"), OneOrMore] = Field(
        min_length=1, description="What to describe. Only people who have all of these are counted."
    )
    by: Annotated[str | None, Uses("category")] = Field(None, description="A category, or site, to give a column each.")
    epsilon: OptionalEpsilon = None
    delta: Delta = DELTA

    def check(self, variables: Mapping[str, Variable]) -> None:
        super().check(variables)
        if len(set(self.variables)) < len(self.variables):
            raise BadInput("variables: name each variable once")
        if self.is_private:
            require_bounds(self.variables, variables)

    def numeric(self, variables: Mapping[str, Variable]) -> list[str]:
        return [name for name in self.variables if name != "site" and not variables[name].levels]

    def levels(self, variables: Mapping[str, Variable], roster: Sequence[str]) -> dict[str, Sequence[str]]:
        """Of each category that is described."""
        known = levels_of(variables, roster)
        return {name: known[name] for name in self.variables if name in known}

    def groups(self, variables: Mapping[str, Variable], roster: Sequence[str]) -> Sequence[str]:
        return levels_of(variables, roster)[self.by] if self.by else [""]


def grouping(cohort: Cohort) -> tuple[Integers, int]:
    """Each row's group, and the number of groups."""
    parameters: Describe = cohort.parameters
    group = cohort.category(parameters.by) if parameters.by else np.zeros(len(cohort), int)
    return group, len(parameters.groups(cohort.variables, cohort.roster))


def column_names(name: str, parameters: Describe, columns: Mapping[str, Sequence[str]]) -> list[str]:
    """A feature is named after its variable too, where another variable has a column of that name."""
    others = {column for other, names in columns.items() if other != name for column in names}
    others |= set(parameters.variables) - {name}
    return [f"{name}: {column}" if column in others and column != name else column for column in columns[name]]
