"""Forms from the JSON schemas of variables and parameters, and values from what people type into them.

Lists are typed with commas between their items, and tables as lines of `name = value`, where a value
may itself be a table, as in `{faces = 1, houses = -1}`.
"""

import csv
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from django.http import QueryDict

from computations.model import Model
from computations.variables import Variable
from consortia.pages.controls import Control

Schema = dict[str, Any]
_ALWAYS_SHOWN = ("description", "unit", "levels", "columns", "formula", "output", "holdout", "where")


def as_text(value: Any) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float() if value.is_integer() and abs(value) < 1e15:
            return str(int(value))
        case dict():
            return "\n".join(f"{name} = {_braced(item)}" for name, item in value.items())
        case list() | tuple() if any(isinstance(item, list | tuple) for item in value):
            return "; ".join(map(as_text, value))
        case list() | tuple():
            texts = map(as_text, value)
            return ", ".join('"' + text.replace('"', '""') + '"' if set(text) & set(',"') else text for text in texts)
    return str(value)


def _braced(value: Any) -> str:
    return "{" + as_text(value).replace("\n", ", ") + "}" if isinstance(value, dict) else as_text(value)


def _alternatives(schema: Schema, definitions: Schema) -> Iterator[Schema]:
    if "$ref" in schema:
        yield from _alternatives(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    elif options := schema.get("anyOf") or schema.get("oneOf"):
        yield from (found for option in options for found in _alternatives(option, definitions))
    elif schema.get("type") != "null":
        yield schema


def from_text(text: str, schema: Schema, definitions: Schema) -> Any:
    """Text that fits no type stays text, and the model then says what is wrong with it."""
    # Where text would do too, only a comma makes a list.
    order = {"array": 1 if "," in text else 3, "string": 2}
    for option in sorted(_alternatives(schema, definitions), key=lambda option: order.get(option.get("type", ""), 0)):
        with suppress(ValueError, KeyError, csv.Error):
            return _parsed(text.strip(), option, definitions)
    return text


def _parsed(text: str, schema: Schema, definitions: Schema) -> Any:
    match schema.get("type"):
        case "integer" | "number":
            return int(text) if text.lstrip("-").isdecimal() else float(text)
        case "boolean":
            return {"true": True, "false": False}[text.lower()]
        case "array":
            item: Schema = schema.get("items") or next(iter(schema.get("prefixItems", ())), {})
            nested = any(option.get("type") == "array" for option in _alternatives(item, definitions))
            parts = text.split(";") if nested else next(csv.reader([text], skipinitialspace=True), [])
            return [from_text(part, item, definitions) for part in parts if part.strip()]
        case "object":
            rest: Any = schema.get("additionalProperties") or next(
                iter(schema.get("patternProperties", {}).values()), {}
            )
            lines = text.strip("{}").split(",") if text.startswith("{") else text.splitlines()
            pairs = [line.split("=", 1) for line in lines if line.strip()]
            shapes = schema.get("properties", {})
            return {
                name.strip(): from_text(value, shapes.get(name.strip(), {} if rest is True else rest), definitions)
                for name, value in pairs
            }
    return text


class SchemaForm:
    def __init__(
        self,
        model: type[Model],
        values: Mapping[str, Any],
        variables: Mapping[str, Variable] | None = None,
        attachments: Sequence[str] = (),
    ) -> None:
        self.schema, self.values = model.model_json_schema(), values
        self.variables, self.attachments = variables or {}, attachments
        self.definitions = self.schema.get("$defs", {})
        controls = [self._control(name, shape) for name, shape in self.schema["properties"].items()]
        self.controls = sorted(controls, key=lambda control: (not control.required, control.name == "where"))

    def _control(self, name: str, shape: Schema) -> Control:
        options = list(_alternatives(shape, self.definitions))
        facts = {key: value for part in (*options, shape) for key, value in part.items()}
        types, value = {option.get("type") for option in options}, self.values.get(name)
        required = name in self.schema.get("required", ())
        control = Control(
            name, name.replace("_", " ").capitalize(), "text", as_text(value), shape.get("description", "")
        )
        control.required, control.placeholder = required, as_text(shape.get("default")) or " "
        control.folded = not required and value is None and name not in _ALWAYS_SHOWN
        if (choices := self._choices(facts, options)) is not None:
            shown = shape.get("default") if value is None and "array" in types else value
            held = [] if shown is None else [as_text(item) for item in (shown if isinstance(shown, list) else [shown])]
            control.options = [(choice, choice) for choice in dict.fromkeys([*choices, *held])]
            if "array" in types:
                control.kind, control.value = "choices", held
            else:
                unset = f"Default: {control.placeholder}" if control.placeholder.strip() else "Not set"
                control.kind, control.options = "select", [("", unset)] * (not required) + list(control.options)
        elif shape.get("type") == "boolean":
            control.kind, control.value = "checkbox", shape.get("default") if value is None else value
        elif "object" in types:
            control.kind, control.rows = "textarea", 2
            nested = any(part.get("type") == "object" for part in facts.get("patternProperties", {}).values())
            example = "name = {first = 1, second = -1}" if nested else "name = value"
            control.help += f" One a line, as {example}." * (types == {"object"})
        elif "array" in types:
            control.help += " Separate them with commas."
        return control

    def _choices(self, facts: Schema, options: list[Schema]) -> list[str] | None:
        if facts.get("x-role") == "uses":
            names = [name for name, variable in self.variables.items() if variable.type in facts["x-types"]]
            return names + ["site"] * ("category" in facts["x-types"])
        if facts.get("x-role") == "attached":
            return list(self.attachments)
        if "anyOf" in facts and options == [{"type": "boolean"}]:
            return ["true", "false"]
        options = [option.get("items", option) for option in options]
        if all("enum" in option or "const" in option for option in options):
            return [as_text(choice) for option in options for choice in option.get("enum", [option.get("const")])]
        return None

    def read(self, posted: QueryDict) -> dict[str, Any]:
        """The settings that were given. One that was left as shown keeps its value exactly."""
        settings = {}
        for control in self.controls:
            name, shape = control.name, self.schema["properties"][control.name]
            text = posted.get(name, "").replace("\r\n", "\n").strip()
            if control.kind == "choices":
                ticked, earlier = posted.getlist(name), self.values.get(name)
                value: Any = earlier if set(ticked) == set(control.value) else ticked
            elif control.kind == "checkbox":
                value = None if bool(text) == shape.get("default") else bool(text)
            elif name in self.values and text == as_text(self.values[name]):
                value = self.values[name]
            else:
                value = from_text(text, shape, self.definitions) if text else None
            if value is not None:
                settings[name] = value
        return settings
