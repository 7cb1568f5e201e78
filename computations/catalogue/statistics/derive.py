"""Derived variables, such as the mean of left and right or a share of head size. They stay at the sites.

The operations are few and take no constants but a unit, so that none can be shaped to pick out a person.
"""

import fnmatch
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from computations.arrays import Array
from computations.cohort import Cohort
from computations.contract import computation, site_step
from computations.errors import BadInput
from computations.layout import Layout
from computations.parameters import OneOrMore, Parameters, Uses
from computations.results import Result, Table
from computations.sites import Sites
from computations.variables import Variable, VariableName

# A word for the side comes before ENIGMA's bare initial, or the L of Lingual_R would be taken for one.
_SIDES = (
    re.compile(r"(?<![a-z0-9])(left|right|[lr]h?)(?:[-_. ]|$)", re.IGNORECASE),
    re.compile(r"^([Ll]eft|[Rr]ight|[lr]h?(?=[A-Z])|[LR])"),
)
_OPERATIONS = {
    "mean": ("the mean", lambda values: values.mean(axis=1)),
    "sum": ("the sum", lambda values: values.sum(axis=1)),
    "difference": ("the first less the second", lambda values: values[:, 0] - values[:, 1]),
    "ratio": ("the first over the second", lambda values: values[:, 0] / values[:, 1]),
    "asymmetry": ("the difference over the mean", lambda values: (values[:, 0] - values[:, 1]) / values.mean(axis=1)),
}


class Derive(Parameters):
    of: Annotated[tuple[str, ...], OneOrMore, Uses("number", "features")] = Field(
        min_length=1, description="The numbers or features to start from."
    )
    columns: Annotated[tuple[str, ...], OneOrMore] = Field((), description="Only these columns: names or patterns.")
    combine: Literal["mean", "sum", "difference", "ratio", "asymmetry"] | None = Field(
        None, description="How columns become one. Difference, ratio and asymmetry take two, in their order."
    )
    left_right: bool = Field(False, description="Combine each left column with its right partner, not all into one.")
    divide_by: Annotated[str | None, Uses("number")] = Field(None, description="A number, such as head size.")
    times: float = Field(1, gt=0, description="A factor for the unit, such as 100 for a percentage.")
    output: VariableName = Field(description="The name under which later steps use the derived variable.")

    @property
    def operation(self) -> str | None:
        return self.combine or ("mean" if self.left_right else None)

    def may_be_missing(self, site: str) -> set[str]:
        """A missing value carries over to what is derived from it, and to nothing else."""
        return {*self.of, self.divide_by or ""} - set(self.where)

    def outputs(self, variables: Mapping[str, Variable]) -> dict[str, Variable]:
        single = (self.combine and not self.left_right) or [variables[name].type for name in self.of] == ["number"]
        return {self.output: Variable(type="number" if single else "features")}

    def recipe(self, layouts: Mapping[str, Layout]) -> tuple[list[str], dict[str, list[int]]]:
        """The names of all source columns, and for each derived column the positions of its sources."""
        names = [column for name in self.of for column in layouts[name].names or [name]]
        chosen = list(dict.fromkeys(j for pattern in self.columns or "*" for j in _matching(names, pattern)))
        if len({names[j] for j in chosen}) < len(chosen):
            raise BadInput("of: two of the variables have a column of the same name", shareable=True)
        if self.left_right:
            return names, _partners(names, chosen)
        if self.combine in ("difference", "ratio", "asymmetry") and len(chosen) != 2:
            raise BadInput(f"combine: a {self.combine} takes two columns, not {len(chosen)}", shareable=True)
        return names, {self.output: chosen} if self.combine else {names[j]: [j] for j in chosen}


def _matching(names: Sequence[str], pattern: str) -> list[int]:
    key = pattern.casefold()
    found = [j for j, name in enumerate(names) if name.casefold() == key or fnmatch.fnmatchcase(name.casefold(), key)]
    if not found:
        raise BadInput(f'columns: none matches "{pattern}"; there are {", ".join(names[:10])}', shareable=True)
    return found


def _partners(names: Sequence[str], chosen: Sequence[int]) -> dict[str, list[int]]:
    """Left then right, under the name without its side: Left-Putamen, lh_insula, L_insula, Lput or insula.L."""
    sides: dict[str, dict[bool, int]] = {}
    for j in chosen:
        if match := _SIDES[0].search(names[j]) or _SIDES[1].search(names[j]):
            stem = (names[j][: match.start()] + names[j][match.end() :]).strip("-_. ")
            sides.setdefault(stem or "both", {})[match[1][0] in "lL"] = j
    pairs = {stem: [found[True], found[False]] for stem, found in sides.items() if len(found) == 2}
    if not pairs:
        raise BadInput("left_right: no columns pair up, as Left-Putamen and Right-Putamen would", shareable=True)
    return pairs


@site_step.each("The derived variable")
def derive_values(cohort: Cohort) -> None:
    parameters: Derive = cohort.parameters
    sources = np.hstack([cohort.matrix(name) for name in parameters.of])
    recipe = parameters.recipe({name: cohort.layout(name) for name in parameters.of})[1]
    combine = _OPERATIONS[parameters.operation or "sum"][1]
    with np.errstate(all="ignore"):
        values: Array = parameters.times * np.column_stack([combine(sources[:, own]) for own in recipe.values()])
        if parameters.divide_by:
            values /= cohort.matrix(parameters.divide_by)
    values[~np.isfinite(values)] = np.nan
    is_number = parameters.outputs(cohort.variables)[parameters.output].type == "number"
    names = [parameters.output] if is_number else list(recipe)
    cohort.workspace.add_values(parameters.output, cohort.subjects, values, names)
    table = {"subject": cohort.subjects, **dict(zip(names, values.T, strict=True))}
    cohort.workspace.keep(Result("None of this has left the site.", [Table("derived", "Derived values", table)]))


@computation("derive", title="Derived variable", site_steps=[derive_values], max_rounds=1)
async def derive(sites: Sites, parameters: Derive) -> Result:
    """Makes means, sums, differences and ratios of columns for later steps."""
    names, recipe = parameters.recipe(sites.layouts)
    await sites.each(derive_values)
    sources = [", ".join(names[j] for j in own) for own in recipe.values()]
    result = Result(tables=[Table("columns", "Derived columns", {"column": list(recipe), "from": sources})])
    used = {j for own in recipe.values() for j in own}
    if parameters.left_right and not parameters.columns and (lone := [n for j, n in enumerate(names) if j not in used]):
        result.warnings.append(f"Without a partner, and left out: {', '.join(lone[:10])}{', …' * (len(lone) > 10)}.")
    how = f" as {_OPERATIONS[parameters.operation][0]}" if parameters.operation else ""
    result.methods = (
        f"Each site derived {parameters.output} from {', '.join(parameters.of)}{how}"
        + " of left and right" * parameters.left_right
        + f", divided by {parameters.divide_by}" * bool(parameters.divide_by)
        + f", times {parameters.times:g}" * (parameters.times != 1)
        + ". The values stayed at the sites."
    )
    return result
