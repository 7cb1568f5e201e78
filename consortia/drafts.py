"""A study's document while it is being built: it may lack variables or steps, but holds nothing malformed."""

import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import Field

from computations.errors import BadInput
from computations.model import Model
from computations.study import parse_study
from computations.variables import BUILT_IN, Variable, VariableName

Document = dict[str, Any]


class _Draft(Model):
    name: str = Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]+$")
    description: str = Field("", max_length=20_000)
    variables: dict[VariableName, Variable] = Field({}, max_length=1000)
    steps: list[dict[str, Any]] = Field([], max_length=100)


def checked(document: Any, steps: int | None = None) -> Document:
    """The document with all its parts, or BadInput. Only the first `steps` steps need fit the variables."""
    draft = _Draft.parse(document, "study")
    if reserved := set(BUILT_IN) & set(draft.variables):
        raise BadInput(f"{min(reserved)} is built in, and cannot be declared as a variable")
    whole = _without_nulls({"name": draft.name, "variables": {}, "steps": []} | document)
    if judged := whole["steps"][:steps]:
        parse_study(whole | {"steps": judged})
    return dict(whole)


def _without_nulls(value: Any) -> Any:
    """TOML has no null, and an absent setting means the same."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def from_toml(text: str) -> Document:
    """A study file's [sites] and [policy] belong to a simulation, and are left out."""
    try:
        content = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"The study file is not valid TOML: {error}") from None
    return checked({part: value for part, value in content.items() if part not in ("sites", "policy")})


def to_toml(document: Document) -> str:
    return tomli_w.dumps(_without_nulls(document))


@cache
def templates() -> dict[str, Document]:
    paths = sorted(Path(__file__).with_name("study_templates").glob("*.toml"))
    return {path.stem: tomllib.loads(path.read_text(encoding="utf-8")) for path in paths}


def declared_variables(document: Document) -> dict[str, Variable]:
    return {name: Variable.parse(settings, name) for name, settings in document["variables"].items()}


def variables_before(document: Document, position: int) -> Mapping[str, Variable]:
    """What a step at this position can use: the declared variables, and the outputs of the sound steps before it."""
    for count in range(position, 0, -1):
        try:
            last = parse_study(document | {"steps": document["steps"][:count]}).steps[-1]
        except BadInput:
            continue
        return {**last.variables, **last.parameters.outputs(last.variables)}
    return declared_variables(document)


def variables_to_map(document: Document) -> dict[str, Variable]:
    """Those that some step uses; all of them while the study is unfinished."""
    try:
        study = parse_study(document)
    except BadInput:
        return declared_variables(document)
    return {name: study.variables[name] for name in study.used_variables()}


def position_of(document: Document, step: str) -> int:
    """Where a step is, or where a new one goes."""
    names = [entry["name"] for entry in document["steps"]]
    return names.index(step) if step in names else len(names)


def with_step(document: Document, name: str, settings: Mapping[str, Any]) -> Document:
    position, steps = position_of(document, name), list(document["steps"])
    steps[position : position + 1] = [{"name": name} | dict(settings)]
    return checked(document | {"steps": steps}, position + 1)
