"""The one shape of every error that the API gives."""

from typing import Any

from django.core.exceptions import PermissionDenied, RequestDataTooBig
from django.http import Http404
from rest_framework import exceptions, serializers
from rest_framework.response import Response

from computations.errors import BadInput
from consortia.actions.action import Conflict

NOT_FOUND = "There is nothing here, or nothing that you can see."
CODES = {
    400: "bad-input",
    401: "unauthenticated",
    403: "forbidden",
    404: "not-found",
    405: "method-not-allowed",
    409: "conflict",
    413: "too-large",
    429: "too-many-requests",
    500: "failure",
}


class ErrorDetail(serializers.Serializer):
    code = serializers.ChoiceField(list(CODES.values()))
    message = serializers.CharField()
    by_field = serializers.DictField(child=serializers.CharField())


class Error(serializers.Serializer):
    error = ErrorDetail()


def body(status: int, message: str, by_field: dict[str, str] | None = None) -> dict[str, Any]:
    return {"error": {"code": CODES.get(status, "bad-input"), "message": message, "by_field": by_field or {}}}


def sentences(detail: Any) -> str:
    """A serializer's nested findings as one text."""
    parts = detail.values() if isinstance(detail, dict) else detail
    return str(detail) if isinstance(detail, str) else " ".join(map(sentences, parts))


def handle(error: Exception, context: dict[str, Any]) -> Response | None:
    by_field, headers = {}, {}
    match error:
        case exceptions.ValidationError(detail=dict() as detail):
            by_field = {str(name): sentences(found) for name, found in detail.items()}
            status, message = 400, " ".join(f"{name}: {text}" for name, text in by_field.items())
        case exceptions.APIException():
            status, message = error.status_code, sentences(error.detail)
            headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
        case BadInput():
            status, message = 409 if isinstance(error, Conflict) else 400, str(error)
        case RecursionError():
            status, message = 400, "The content is nested too deeply."
        case RequestDataTooBig():
            status, message = 413, "The request is too large."
        case PermissionDenied():
            status, message = 403, str(error)
        case Http404():
            status, message = 404, NOT_FOUND
        case _:
            return None
    # What a message quotes may hold half a surrogate pair, which UTF-8 cannot carry.
    return Response(body(status, message.encode(errors="replace").decode(), by_field), status, headers=headers)
