"""Fills a fresh portal. These functions run in a cluster's Django process; see `Cluster.call`."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from allauth.account.models import EmailAddress
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User

from consortia import tokens
from consortia.exchange import enrolment, lifecycle
from consortia.exchange.store import attachment_key, store
from consortia.models import ApiToken, Consortium, Membership, Seat, Site, SiteMapping, Study
from workers.protocol.keys import sha256

_hashed = cache(make_password)
"""A hash takes a quarter of a second, and the demo's accounts share their password."""


def add_user(email: str, name: str, password: str | None = None) -> None:
    """An account that can sign in at once. Without a password it cannot sign in at all."""
    user = User.objects.create(username=email, email=email, password=_hashed(password), first_name=name)
    EmailAddress.objects.create(user=user, email=email.lower(), verified=True, primary=True)


def add_token(email: str) -> str:
    """An API token with every scope."""
    return tokens.issue(User.objects.get(email=email), "Local", ApiToken.Scope.values, days=365).secret


def add_consortium(slug: str, name: str, description: str, admin: str, stewards: dict[str, str]) -> dict[str, str]:
    """`stewards` names a steward for each site. Returns each site's enrolment code."""
    consortium = Consortium.objects.create(slug=slug, name=name, description=description)
    Membership.objects.create(consortium=consortium, user=User.objects.get(email=admin), role=Membership.Role.ADMIN)
    codes = {}
    for site_name, steward in stewards.items():
        site = Site.objects.create(name=site_name)
        site.stewards.add(User.objects.get(email=steward))
        Seat.objects.create(consortium=consortium, site=site)
        codes[site_name] = enrolment.issue_code(site)
    return codes


def add_study(
    consortium: str, document: dict[str, Any], attachments: dict[str, Path], mappings: dict[str, str], check: bool
) -> int:
    """`mappings` has each site's mapping as JSON. `check` has the sites check them."""
    owner = Consortium.objects.get(slug=consortium)
    study = Study.objects.create(consortium=owner, name=document["name"], document_json=json.dumps(document))
    for name, path in attachments.items():
        content = path.read_bytes()
        store().save(attachment_key(sha256(content)), content)
        study.attachments.create(name=name, digest=sha256(content))
    for site, mapping in mappings.items():
        saved = SiteMapping.objects.create(study=study, site=Site.objects.get(name=site), mapping_json=mapping)
        if check:
            lifecycle.request_check(saved)
    return study.pk
