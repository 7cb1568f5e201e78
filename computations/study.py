"""A study: declared variables and a pipeline of steps, checked before any site hears of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ConfigDict, Field

from computations.catalogue import find_computation
from computations.contract import Computation
from computations.errors import BadInput
from computations.model import Model, Name
from computations.parameters import Attached, Parameters
from computations.variables import BUILT_IN, Variable, VariableName


class _StepEntry(Model):
    model_config = ConfigDict(extra="allow")
    name: Name
    computation: str


class _Document(Model):
    name: str = Field(min_length=1, max_length=200)
    description: str = Field("", max_length=20_000)
    variables: dict[VariableName, Variable] = Field(min_length=1, max_length=1000)
    steps: list[_StepEntry] = Field(min_length=1, max_length=100)


@dataclass(frozen=True)
class Step:
    name: str
    computation: Computation
    parameters: Parameters
    variables: Mapping[str, Variable]
    """Those declared by the study, and the outputs of earlier steps."""


@dataclass(frozen=True)
class Study:
    name: str
    description: str
    variables: Mapping[str, Variable]
    steps: tuple[Step, ...]
    document: dict[str, Any]
    """The content as it was written, which is what sites approve."""

    def step(self, name: str) -> Step:
        for step in self.steps:
            if step.name == name:
                return step
        raise BadInput(f'the study has no step "{name}"', shareable=True)

    def attachments(self) -> list[str]:
        names = [name for variable in self.variables.values() for name in variable.attachments()]
        names += [name for step in self.steps for _, _, name in step.parameters.with_role(Attached)]
        return list(dict.fromkeys(names))

    def used_variables(self) -> list[str]:
        """The declared variables that some step needs, and that sites must therefore map."""
        used = {name for step in self.steps for name in step.parameters.used_variables()}
        return [name for name in self.variables if name in used]


def parse_study(content: Mapping[str, Any], place: str = "study") -> Study:
    document = _Document.parse(content, place)
    if reserved := set(BUILT_IN) & set(document.variables):
        raise BadInput(f"{place}: {min(reserved)} is built in, and cannot be declared as a variable")
    variables: dict[str, Variable] = dict(document.variables)
    steps: list[Step] = []
    for entry in document.steps:
        try:
            if entry.name.lower() in ("sites", *(step.name.lower() for step in steps)):
                raise BadInput("this name is taken; give the step another")
            computation = find_computation(entry.computation)
            parameters = computation.parameters.parse(entry.model_extra, computation.name)
            parameters.check(variables)
            outputs = parameters.outputs(variables)
            if taken := set(outputs) & {*variables, *BUILT_IN}:
                raise BadInput(f"output: a variable {min(taken)} exists already")
        except BadInput as error:
            raise BadInput(f'{place}: step "{entry.name}": {error}', shareable=True) from None
        steps.append(Step(entry.name, computation, parameters, variables))
        variables = variables | outputs
    return Study(document.name, document.description, document.variables, tuple(steps), dict(content))
