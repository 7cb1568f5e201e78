"""API tokens. Only a token's digest is stored."""

import secrets
from collections.abc import Iterable
from datetime import timedelta

from django.contrib.auth.models import User
from django.utils import timezone

from consortia.models import ApiToken
from workers.protocol.keys import sha256


def issue(user: User, name: str, scopes: Iterable[str], days: int) -> ApiToken:
    secret, expires = "cms_" + secrets.token_urlsafe(32), timezone.now() + timedelta(days=days)
    token = ApiToken.objects.create(
        user=user, name=name, digest=sha256(secret.encode()), scopes=sorted(scopes), expires=expires
    )
    token.secret = secret
    return token


def find(authorization: str) -> ApiToken | None:
    """The valid token in an Authorization header."""
    scheme, _, secret = authorization.partition(" ")
    valid = ApiToken.objects.filter(expires__gt=timezone.now(), user__is_active=True).select_related("user")
    return valid.filter(digest=sha256(secret.strip().encode())).first() if scheme.lower() == "bearer" else None
