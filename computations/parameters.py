"""The base of a computation's parameters, the only description of its inputs.

Forms, the API schema, validation of study files and the reference page derive from the fields.
"""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field, GetJsonSchemaHandler, StringConstraints

from computations.design import design_columns
from computations.errors import BadInput
from computations.formula import Formula, parse_formula
from computations.model import Model
from computations.variables import BUILT_IN, Level, Variable, VariableName, VariableType


class Role:
    """Says what a field's text refers to. It shows in the JSON schema under `x-role`."""

    def schema(self) -> dict[str, Any]:
        return {"x-role": type(self).__name__.lower()}

    def __get_pydantic_json_schema__(self, core: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return handler(core) | self.schema()


class Uses(Role):
    """The field names one variable, or several, of these types. `site` counts as a category."""

    def __init__(self, *types: VariableType) -> None:
        self.types = types

    def schema(self) -> dict[str, Any]:
        return super().schema() | {"x-types": list(self.types)}


class Terms(Role):
    """The field is a formula. `random` admits terms such as `(1 | site)`."""

    def __init__(self, random: bool = False) -> None:
        self.random = random


class Attached(Role):
    """The field names a file that travels with the study."""


R = TypeVar("R", bound=Role)
FormulaText = Annotated[str, Terms(), StringConstraints(min_length=1)]
Attachment = Annotated[str | None, Attached()]
Output = Annotated[VariableName | None, Field(description="A name under which later steps can use the outcome.")]
Holdout = Annotated[
    Annotated[float, Field(gt=0, lt=1)] | Annotated[dict[str, Level], Field(min_length=1, max_length=1)],
    Field(description='The fraction of people held out for testing, or a level such as { split = "validation" }.'),
]
OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
Selection = Annotated[tuple[Level, ...], OneOrMore]


class Parameters(Model):
    where: dict[str, Selection] = Field(
        {}, description="Keep only people with one of these levels, or within [low, high]."
    )

    def with_role(self, kind: type[R]) -> Iterator[tuple[str, R, str]]:
        """Each (field, role, text) that is set."""
        for name, field in type(self).model_fields.items():
            value = getattr(self, name)
            for role in field.metadata:
                if isinstance(role, kind) and (value or (value == "" and field.is_required())):
                    yield from ((name, role, text) for text in ([value] if isinstance(value, str) else value))

    @property
    def design_formula(self) -> Formula | None:
        """The formula whose design the run checks, pools and offers as `sites.design`."""
        return next((parse_formula(text) for _, _, text in self.with_role(Terms)), None)

    @property
    def is_private(self) -> bool:
        return getattr(self, "epsilon", None) is not None

    @property
    def is_penalised(self) -> bool:
        """Whether the fit exists even for a collinear design."""
        return False

    @property
    def is_reweighted(self) -> bool:
        """Whether these settings weight people in some round, so that products of two design columns are cells."""
        return False

    @property
    def may_leave_out(self) -> bool:
        """Whether a site step, before any sum, may find rows that cannot be used, and remember the rest as `usable`."""
        return False

    def risks(self) -> list[str]:
        """What these settings expose beyond the site's usual rules, for the steward to accept."""
        return []

    def selections(self) -> dict[str, tuple[str, ...]]:
        """The levels and ranges that `where` and `holdout` name."""
        holdout = getattr(self, "holdout", None)
        return ({name: (level,) for name, level in holdout.items()} if isinstance(holdout, dict) else {}) | self.where

    def used_variables(self) -> list[str]:
        """The variables on which complete cases are judged."""
        names = [name for _, _, text in self.with_role(Terms) for name in parse_formula(text).variables()]
        names += [*self.selections(), *(name for _, _, name in self.with_role(Uses))]
        return [name for name in dict.fromkeys(names) if name not in BUILT_IN]

    def may_be_missing(self, site: str) -> set[str]:
        """Variables whose absence does not exclude a person at this site."""
        return set()

    def outputs(self, variables: Mapping[str, Variable]) -> dict[str, Variable]:
        """The variables that the step adds for later steps."""
        return {}

    def check(self, variables: Mapping[str, Variable]) -> None:
        """Raise BadInput unless the parameters fit the study's variables. Subclasses add to it."""
        for field, uses, name in self.with_role(Uses):
            _require_type(field, name, uses.types, variables)
        for field, role, text in self.with_role(Terms):
            _check_formula(field, parse_formula(text), role.random, variables)
        for name, selection in self.selections().items():
            _check_selection(name, selection, variables)


def _require_type(field: str, name: str, types: tuple[str, ...], variables: Mapping[str, Variable]) -> None:
    if name != "site" and name not in variables:
        raise BadInput(f'{field}: "{name}" is not a variable of the study; it has {", ".join(variables)}')
    found = "category" if name == "site" else variables[name].type
    if found not in types:
        raise BadInput(f"{field}: {name} has the type {found}, but {' or '.join(types)} is needed")


def _check_formula(field: str, formula: Formula, random: bool, variables: Mapping[str, Variable]) -> None:
    if formula.random and not random:
        raise BadInput(f"{field}: random terms such as (1 | site) need the computation mixed-effects")
    for name in formula.variables():
        _require_type(field, name, ("number", "category"), variables)
    for factor in (factor for term in formula.all_terms for factor in term):
        if factor.log or factor.power != 1 or factor.knots:
            _require_type(f"{field}: {factor}", factor.variable, ("number",), variables)
    design_columns(formula.terms, formula.intercept, {n: v.levels for n, v in variables.items() if v.levels})


def _check_selection(name: str, selection: tuple[str, ...], variables: Mapping[str, Variable]) -> None:
    if name == "site":
        raise BadInput("where: a run takes every site of its roster; leave a site out of the roster instead")
    _require_type("where", name, ("number", "category"), variables)
    variable = variables[name]
    if variable.type == "category":
        for level in selection or ("",):
            if variable.code(level) < 0:
                raise BadInput(f'"{level}" is not a level of {name}; it has {", ".join(variable.levels)}')
        return
    try:
        low, high = map(float, selection)
    except ValueError:
        raise BadInput(f"where: {name} is a number, so give a range such as [18, 65]") from None
    if not low <= high:
        raise BadInput(f"where: the range of {name} must be [low, high]")
