"""Makes views, and their OpenAPI descriptions, from reading functions and actions."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import HttpResponseBase
from django.urls import URLPattern, path
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.parsers import JSONParser, MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import Serializer
from rest_framework.views import APIView

from consortia import access, paging
from consortia.actions.action import Action
from consortia.api.errors import Error

Shape = type[Serializer]


class PageQuery(Serializer):
    page = serializers.IntegerField(min_value=1, max_value=paging.LAST_PAGE, default=1)
    page_size = serializers.IntegerField(min_value=1, max_value=200, default=paging.SIZE)


class KeyHeader(Serializer):
    key = serializers.CharField(max_length=200, allow_blank=True)


@dataclass(frozen=True)
class Operation:
    handle: Callable[..., HttpResponseBase]
    """Takes the request and what the address names."""
    rule: access.Rule
    scope: str
    summary: str | None
    responses: dict[Any, Any]
    body: Shape | None = None
    parameters: list[Any] = field(default_factory=list)


def _valid(shape: Shape | None, data: Any, partial: bool = False) -> dict[str, Any]:
    if shape is None:
        return {}
    serializer = shape(data=data, partial=partial)
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)


def read(function: Any, output: Shape, rule: access.Rule = access.anyone, query: Shape | None = None) -> Operation:
    """`function` takes the user, what the address names, and the query's fields."""

    def handle(request: Request, *targets: Any) -> Response:
        return Response(output(function(request.user, *targets, **_valid(query, request.query_params))).data)

    return Operation(handle, rule, "read", function.__doc__, {200: output}, parameters=[query] if query else [])


@cache
def _page_shape(output: Shape) -> Shape:
    links = {name: serializers.URLField(allow_null=True) for name in ("next", "previous")}
    return type(f"{output.__name__}Page", (Serializer,), links | {"results": output(many=True)})


def listing(
    function: Any,
    output: Shape,
    rule: access.Rule = access.anyone,
    query: Shape | None = None,
    complete: Callable[..., list[Any]] = lambda items, *targets: items,
) -> Operation:
    """Like `read`, page by page. `complete` adds to a page's items what is fetched for all of them at once."""

    def handle(request: Request, *targets: Any) -> Response:
        size = _valid(PageQuery, request.query_params)["page_size"]
        items = function(request.user, *targets, **_valid(query, request.query_params))
        page = paging.page_of(items, request.query_params, size)
        links = {"next": page.next, "previous": page.previous}
        content = {name: request.build_absolute_uri(link) if link else None for name, link in links.items()}
        return Response(content | {"results": output(complete(page.items, *targets), many=True).data})

    parameters = [PageQuery, query] if query else [PageQuery]
    return Operation(handle, rule, "read", function.__doc__, {200: _page_shape(output)}, parameters=parameters)


def download(function: Any, rule: access.Rule = access.anyone) -> Operation:
    return Operation(function, rule, "read", function.__doc__, {(200, "*/*"): OpenApiTypes.BINARY})


def write(action: Action, output: Shape | None = None, status: int = 200, idempotent: bool = False) -> Operation:
    def handle(request: Request, *targets: Any) -> Response:
        fields = _valid(action.fields, request.data, request.method == "PATCH") if action.fields else {}
        if idempotent:
            fields |= _valid(KeyHeader, {"key": request.headers.get("Idempotency-Key", "")})
        outcome = action(request.user, *targets, **fields)  # type: ignore[arg-type]
        return Response(output(outcome).data, status) if output else Response(status=204)

    about = "A repeated request with the same key gives the first one's answer."
    parameters = [OpenApiParameter("Idempotency-Key", str, "header", description=about)] if idempotent else []
    responses = {status: output} if output else {204: None}
    return Operation(handle, action.rule, action.scope, action.function.__doc__, responses, action.fields, parameters)


def _method(operation: Operation, identifier: str) -> Callable[..., HttpResponseBase]:
    @extend_schema(
        operation_id=identifier,
        summary=operation.summary,
        description=f"Token scope: {operation.scope}. {operation.rule.__doc__ or ''}".strip(),
        request=operation.body,
        parameters=operation.parameters,
        responses=operation.responses | {"4XX": Error},
    )
    def method(view: APIView, request: Request, /, **address: Any) -> HttpResponseBase:
        if request.auth and operation.scope not in request.auth.scopes:  # type: ignore[union-attr]
            raise PermissionDenied(f"The token lacks the scope {operation.scope}.")
        return operation.handle(request, *access.admit(request.user, operation.rule, address))  # type: ignore[arg-type]

    return method


class _View(APIView):
    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        """Answers are JSON or files, whatever the Accept header says."""
        return super().perform_content_negotiation(request, force=True)


def endpoint(route: str, name: str, **operations: Operation) -> URLPattern:
    """`operations` go by HTTP method. Each part of the route that `access.LOOKUPS` knows is looked up there."""
    methods = {verb: _method(one, f"{verb}_{name.replace('-', '_')}") for verb, one in operations.items()}
    uploads = any(one.body and "file" in one.body._declared_fields for one in operations.values())
    settings = {"parser_classes": [MultiPartParser if uploads else JSONParser], "http_method_names": list(operations)}
    view: type[APIView] = type("Endpoint", (_View,), methods | settings)
    return path(route, view.as_view(), name=f"api-{name}")
