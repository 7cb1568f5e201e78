"""Pages about the visitor: home, inbox, tokens and invitations."""

from typing import Any

from django.conf import settings
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.views.decorators.http import require_http_methods

from computations.errors import BadInput
from consortia import invitations, reading
from consortia.actions import discussion, integrations, joining
from consortia.models import ApiToken, Consortium, Invitation, Membership
from consortia.pages.routing import Form, Visit, asked, button, form, page, paged, trail


def home(request: Visit) -> HttpResponse:
    public = "public" in request.GET
    context = {
        "public": public,
        "consortia": paged(request, reading.consortia(request.user, asked(request), public), size=12),
        "awaited": reading.approvals(request.user).exists(),
    }
    return render(request, "home.html", context)


def inbox(request: Visit) -> HttpResponse:
    context = {
        "approvals": paged(request, reading.approvals(request.user), "approvals", 10),
        "requests": paged(request, reading.requests(request.user), "requests", 5),
        "notices": paged(request, reading.notices(request.user), size=10),
    }
    return render(request, "inbox.html", context)


def datasets(request: Visit) -> HttpResponse:
    return render(
        request, "datasets.html", {"listings": paged(request, reading.datasets(request.user, asked(request)))}
    )


def choose_consortium(request: Visit) -> HttpResponse:
    led = Consortium.objects.filter(memberships__user=request.user, memberships__role=Membership.Role.ADMIN)
    return render(
        request, "datasets_ask.html", {"site": asked(request, "site"), "led": paged(request, led.order_by("name"))}
    )


def tokens(request: Visit) -> HttpResponse:
    return render(request, "tokens.html", {"tokens": paged(request, reading.tokens(request.user))})


def shown_once(request: HttpRequest, title: str, text: str, secret: str, back: str, *targets: Any) -> HttpResponse:
    context = {"title": title, "text": text, "secret": secret, "back": back, "trail": trail(*targets)}
    return render(request, "secret.html", context)


def _show_token(request: HttpRequest, token: ApiToken) -> HttpResponse:
    text = "Send it in the header Authorization: Bearer TOKEN."
    return shown_once(request, f"Your token for {token.name}", text, token.secret, reverse("tokens"))


def show_invitation(request: HttpRequest, invitation: Invitation, place: Any) -> HttpResponse:
    how = (
        "It is on its way by e-mail; you can also pass on this link."
        if settings.SENDS_MAIL
        else "This portal sends no e-mail, so pass this link on yourself."
    )
    back = place.get_absolute_url() + (
        "people/" if invitation.consortium else "" if place == invitation.site else "sites/"
    )
    return shown_once(
        request, f"Invitation for {invitation.email}", f"{how} It works for seven days.", invitation.link, back, place
    )


@require_http_methods(["GET", "POST"])
def follow_invitation(request: Any, secret: str) -> HttpResponse:
    if (invitation := invitations.find(secret)) is None:
        return render(request, "invitation.html", status=404)
    if not request.user.is_authenticated:
        request.session[invitations.SESSION_KEY] = secret
    elif request.method == "POST" or not (invitation.site or invitation.consortium):
        try:
            joining.accept_invitation(request.user, link=secret)
            return redirect(invitation.site or invitation.consortium or "home")
        except (BadInput, PermissionDenied) as error:
            messages.error(request, str(error))
    return render(request, "invitation.html", {"invitation": invitation})


routes = [
    page("", "home", home),
    page("inbox/", "inbox", inbox),
    button("inbox/read/", "notices-read", discussion.mark_read),
    button("requests/<int:join_request>/grant/", "request-grant", joining.grant),
    button("requests/<int:join_request>/refuse/", "request-refuse", joining.refuse),
    page("datasets/", "datasets", datasets),
    page("datasets/ask/", "datasets-ask", choose_consortium),
    page("tokens/", "tokens", tokens),
    form(
        "new/token/",
        "token-new",
        Form(
            integrations.create_token,
            "New API token",
            "Make the token",
            initial=lambda: {"scopes": ["read"]},
            then=_show_token,
        ),
    ),
    button("tokens/<int:token>/revoke/", "token-revoke", integrations.revoke_token),
    path("join/<slug:secret>/", follow_invitation, name="invitation"),
    button("invitations/<int:invitation>/withdraw/", "invitation-withdraw", joining.withdraw_invitation),
]
