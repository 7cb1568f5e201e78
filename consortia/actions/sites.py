"""Sites, their stewards, and their seats in consortia."""

from typing import Any

from django.contrib.auth.models import User
from django.shortcuts import get_object_or_404
from rest_framework import serializers

from consortia import access, audit, listings
from consortia.actions.action import Conflict, action, change
from consortia.actions.joining import send_invitation
from consortia.actions.runs import stop
from consortia.exchange import enrolment
from consortia.models import Consortium, Invitation, Run, Seat, Site


class SiteFields(serializers.ModelSerializer):
    class Meta:
        model = Site
        fields = ["institution", "vault"]


class NewSiteFields(serializers.Serializer):
    name = serializers.RegexField(
        r"^[A-Za-z0-9][A-Za-z0-9_-]*$",
        max_length=64,
        help_text="A short name of letters, digits and hyphens. It appears in results and never changes.",
        error_messages={"invalid": "Use letters, digits and hyphens only."},
    )
    institution = serializers.CharField(max_length=200, default="", allow_blank=True)


class InvitedSiteFields(NewSiteFields):
    steward = serializers.EmailField(
        max_length=254, label="Steward's e-mail address", help_text="Who enrols the site, maps its data and approves."
    )


class PaperFields(serializers.ModelSerializer):
    class Meta:
        model = Seat
        fields = ["ethics_reference", "ethics_expires", "agreement_reference", "agreement_expires"]


def _new_site(name: str, institution: str) -> Site:
    if Site.objects.filter(name__iexact=name).exists():
        raise serializers.ValidationError({"name": "A site of this name exists. Ask it to join, or take another name."})
    return Site.objects.create(name=name, institution=institution)


@action(access.anyone, "sites", NewSiteFields)
def register(user: User, name: str, institution: str) -> Site:
    """Register a site, with you as its steward."""
    site = _new_site(name, institution)
    site.stewards.add(user)
    audit.record(user, f"Registered {site}", site=site)
    return site


@action(access.admin, "manage", InvitedSiteFields)
def add(user: User, consortium: Consortium, name: str, institution: str, steward: str) -> Invitation:
    """Add a new site to a consortium and invite its steward."""
    site = _new_site(name, institution)
    consortium.seats.create(site=site)
    audit.record(user, f"Added {site} to {consortium}", consortium, site)
    return send_invitation(user, steward, "steward", site)


@action(access.steward, "sites", SiteFields)
def edit(user: User, site: Site, **fields: Any) -> Site:
    """Change a site's settings."""
    audit.record(user, f"Edited {site} ({change(site, fields)})", site=site)
    listings.rebuild(site)
    return site


@action(access.steward, "sites")
def issue_code(user: User, site: Site) -> dict[str, str]:
    """Make a one-time code for `commissure site enrol`."""
    audit.record(user, "Made an enrolment code", site=site)
    return {"code": enrolment.issue_code(site)}


@action(access.steward, "sites")
def revoke_worker(user: User, site: Site) -> None:
    """Shut the site's worker out until it enrols again."""
    enrolment.revoke(site)
    audit.record(user, "Revoked the worker's access", site=site)


@action(access.steward, "sites")
def remove_steward(user: User, site: Site, steward: int) -> None:
    """Remove a steward, or step down. Their invitations and any unused enrolment code go too."""
    Site.objects.filter(pk=site.pk).update(code_digest="")
    leaving = get_object_or_404(site.stewards, pk=steward)
    if site.stewards.count() == 1:
        raise Conflict("A site needs a steward. Invite the next one first.")
    site.stewards.remove(leaving)
    site.invitations.filter(invited_by=leaving).delete()
    site.join_requests.filter(asked_by=leaving, site_decides=False).delete()
    audit.record(user, f"Removed the steward {leaving.email}", site=site)


@action(access.steward, "sites", PaperFields)
def record_papers(user: User, consortium: Consortium, site: Site, **fields: Any) -> Seat:
    """Record the ethics approval and data agreement under which a site takes part."""
    seat = access.seat(consortium, site)
    audit.record(user, f"Recorded the papers of {site} ({change(seat, fields)})", consortium, site)
    return seat


@action(access.admin_or_steward, "manage")
def leave(user: User, consortium: Consortium, site: Site) -> None:
    """Take a site out of a consortium. Its active runs are cancelled; finished results stay."""
    access.seat(consortium, site).delete()
    for run in Run.objects.filter(study__consortium=consortium, participants__site=site, state__in=Run.ACTIVE):
        stop(user, run, f"{site} left the consortium.")
    site.mappings.filter(study__consortium=consortium).delete()
    audit.record(user, f"Took {site} out of {consortium}", consortium, site)
    if not site.stewards.exists():
        # Nobody could ever reach it again, so its name is freed.
        site.audit.update(site=None)
        site.delete()
