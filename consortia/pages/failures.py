"""What a request gets when it fails outside a view's own handling."""

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render

from consortia.api import errors


def _failure(request: HttpRequest, status: int, title: str, text: str) -> HttpResponse:
    if request.path.startswith("/api/"):
        return JsonResponse(errors.body(status, text), status=status)
    # After a failure of the portal's own, the database may be away too, so the page does not ask who is signed in.
    return render(
        request if status in (403, 404) else None, "failure.html", {"title": title, "text": text}, status=status
    )


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _failure(request, 400, "Bad request", "The request could not be understood.")


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _failure(request, 403, "Not allowed", str(exception) or "You are not allowed to do this.")


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    return _failure(request, 403, "The form has expired", "Go back, load the page again, and send it once more.")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _failure(request, 404, "Not found", errors.NOT_FOUND)


def broken(request: HttpRequest) -> HttpResponse:
    return _failure(request, 500, "Something went wrong", "The portal has logged the error. Try again in a moment.")
