"""Invitation links. Only a link's digest is stored."""

import secrets
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone

from consortia.models import Invitation
from workers.protocol.keys import sha256

LIFETIME = timedelta(days=7)
SESSION_KEY = "invitation"


def issue(email: str, **place: Any) -> Invitation:
    """It replaces earlier invitations of that address to the same place."""
    secret, email = secrets.token_urlsafe(24), email.lower()
    Invitation.objects.filter(email=email, consortium=place.get("consortium"), site=place.get("site")).delete()
    invitation = Invitation.objects.create(
        email=email, digest=sha256(secret.encode()), expires=timezone.now() + LIFETIME, **place
    )
    invitation.link = settings.PUBLIC_URL + reverse("invitation", args=[secret])
    return invitation


def find(secret: str) -> Invitation | None:
    return Invitation.objects.filter(digest=sha256(secret.encode()), expires__gt=timezone.now()).first()


def followed_invitation(request: HttpRequest) -> Invitation | None:
    """The invitation whose link this browser opened."""
    return find(request.session[SESSION_KEY]) if SESSION_KEY in request.session else None
