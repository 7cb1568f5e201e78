"""The reference of the catalogue, in Markdown, made from the parameter models."""

import json
from typing import Any

from computations.catalogue import computation_names, find_computation
from computations.contract import Computation


def reference_page() -> str:
    computations = [find_computation(name) for name in computation_names()]
    preface = (
        "# Reference of computations\n\n"
        "Made by `commissure computations --all`. Every step also takes `where`, such as "
        '`{ diagnosis = "control" }` or `{ age = [18, 65] }`, which keeps only those people.\n'
    )
    return "\n".join([preface, *map(reference_section, computations)])


def reference_section(computation: Computation) -> str:
    schema = computation.parameters.model_json_schema()
    lines = [f"## {computation.name}", "", f"{computation.title}. {computation.summary}", ""]
    lines += ["| Parameter | Takes | Default | Meaning |", "|---|---|---|---|"]
    for name, field in schema["properties"].items():
        if name != "where":
            default = "required" if name in schema.get("required", ()) else _default(field.get("default"))
            cells = (f"`{name}`", _takes(field), default, field.get("description", ""))
            lines.append(f"| {' | '.join(cell.replace('|', chr(92) + '|') for cell in cells)} |")
    return "\n".join(lines) + "\n"


def _default(value: Any) -> str:
    return "" if value in (None, [], {}) else f"`{json.dumps(value)}`"


def _takes(field: dict[str, Any]) -> str:
    if role := field.get("x-role"):
        several = "variables" if field.get("type") == "array" else "a variable"
        return {"terms": "a formula", "attached": "a file"}.get(role) or f"{several}: {', '.join(field['x-types'])}"
    if "enum" in field:
        return ", ".join(f"`{choice}`" for choice in field["enum"])
    if "anyOf" in field:
        return " or ".join(dict.fromkeys(_takes(one) for one in field["anyOf"] if one.get("type") != "null"))
    words = {"string": "text", "integer": "a whole number", "number": "a number", "boolean": "true or false"}
    return (words | {"array": "a list"}).get(field.get("type", ""), "a table")
