"""The OpenAPI schema, and a page made from it."""

from functools import cache
from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe
from drf_spectacular.generators import SchemaGenerator


@cache
def openapi() -> dict[str, Any]:
    return dict(SchemaGenerator().get_schema(public=True))


@require_safe
def schema(request: HttpRequest) -> HttpResponse:
    return JsonResponse(openapi())


def _type(shape: dict[str, Any]) -> str:
    if "$ref" in shape:
        return str(shape["$ref"]).rpartition("/")[2]
    if options := shape.get("anyOf") or shape.get("oneOf") or shape.get("allOf"):
        return " or ".join(map(_type, options))
    if "enum" in shape:
        return ", ".join(filter(None, map(str, shape["enum"])))
    kind = shape.get("type", "any")
    return (
        f"list of {_type(shape.get('items', {}))}"
        if kind == "array"
        else kind
        if isinstance(kind, str)
        else " or ".join(kind)
    )


def _fields(shape: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "type": _type(field),
            "required": name in shape.get("required", ()),
            "help": field.get("description", ""),
        }
        for name, field in shape.get("properties", {}).items()
    ]


def _content(part: dict[str, Any]) -> str:
    return next((_type(media["schema"]) for media in part.get("content", {}).values()), "")


@require_safe
def page(request: HttpRequest) -> HttpResponse:
    shapes = openapi()["components"]["schemas"]
    groups: dict[str, list[dict[str, Any]]] = {}
    for address, methods in openapi()["paths"].items():
        for verb, operation in methods.items():
            status, response = next(iter(operation["responses"].items()))
            parameters = {
                p["name"]: p["schema"] | {"description": p.get("description", "")}
                for p in operation.get("parameters", ())
                if p["in"] != "path"
            }
            details = {
                "verb": verb.upper(),
                "address": address,
                "fields": _fields({"properties": parameters})
                + _fields(shapes.get(_content(operation.get("requestBody", {})), {})),
                "status": status,
                "answer": _content(response) if _content(response) in shapes else "",
            }
            groups.setdefault(operation["tags"][0], []).append(operation | details)
    answers = {name: _fields(shape) for name, shape in shapes.items() if not name.endswith("FieldsRequest")}
    return render(request, "api.html", {"groups": groups, "answers": answers})
