"""How a site's worker gets, and loses, its token. Only digests are stored."""

import secrets
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from consortia import events
from consortia.exchange.dispatch import after_commit
from consortia.models import Seat, Site
from workers.protocol.keys import sha256

CODE_LIFETIME = timedelta(days=3)


def issue_code(site: Site) -> str:
    """A one-time code for `commissure site enrol`. It replaces any earlier one."""
    code = secrets.token_hex(16)
    site.code_digest, site.code_expires = sha256(code.encode()), timezone.now() + CODE_LIFETIME
    site.save(update_fields=["code_digest", "code_expires"])
    return code


@transaction.atomic
def enrol(code: str, identity: str) -> tuple[str, str] | None:
    """Trade a code for the site's name and a token, which replaces any earlier token."""
    valid = Site.objects.select_for_update().filter(code_digest=sha256(code.encode()), code_expires__gt=timezone.now())
    if (site := valid.first()) is None:
        return None
    token = secrets.token_urlsafe(32)
    site.code_digest, site.token_digest, site.identity = "", sha256(token.encode()), identity
    site.save(update_fields=["code_digest", "token_digest", "identity"])
    after_commit(events.site_changed, site)
    return site.name, token


def revoke(site: Site) -> None:
    """Shut the site's worker out until it enrols again."""
    Site.objects.filter(pk=site.pk).update(code_digest="", token_digest="")


def site_of(token: str) -> tuple[str, str] | None:
    """The name and identity of the site that holds a token."""
    return Site.objects.filter(token_digest=sha256(token.encode())).values_list("name", "identity").first()


def budgets_of(site: str) -> list[dict[str, object]]:
    """What a site last published, by which it notices that its own state was rolled back."""
    profile = Site.objects.get(name=site).profile
    return [budget.model_dump() for budget in profile.budgets] if profile else []


def peers_of(site: str) -> dict[str, dict[str, str]]:
    """For each of a site's consortia, the identities of the other enrolled sites."""
    peers: dict[str, dict[str, str]] = {}
    seats = Seat.objects.filter(consortium__seats__site__name=site)
    for consortium, name, identity in seats.values_list("consortium__slug", "site__name", "site__identity"):
        peers.setdefault(consortium, {}).update({name: identity} if identity and name != site else {})
    return peers
