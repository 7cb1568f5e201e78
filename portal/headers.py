"""The content security policy: pages run no inline code and ask nothing of other hosts."""

from collections.abc import Callable

from django.conf import settings
from django.http import HttpRequest, HttpResponse

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; connect-src 'self'; "
    "base-uri 'none'; frame-ancestors 'none'; form-action 'self'"
)
View = Callable[[HttpRequest], HttpResponse]


def protective_headers(view: View) -> View:
    def protect(request: HttpRequest) -> HttpResponse:
        response = view(request)
        # Browsers hold the redirect to an identity provider against form-action.
        leaves = settings.OIDC_URL and request.path.startswith("/accounts/")
        response.headers.setdefault("Content-Security-Policy", POLICY + (" https:" if leaves else ""))
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    return protect
