"""How people and sites come into a consortium: invitations and requests."""

from typing import Any

from allauth.account.models import EmailAddress
from django.contrib.auth.models import User
from django.core.cache import cache
from django.core.exceptions import PermissionDenied
from django.http import Http404
from django.urls import reverse
from rest_framework import serializers

from consortia import access, audit, invitations, notices
from consortia.actions.action import Conflict, action
from consortia.actions.consortia import RoleFields
from consortia.models import Consortium, Invitation, JoinRequest, Membership, Seat, Site

INVITATIONS_AN_HOUR = 500


class AddressFields(serializers.Serializer):
    email = serializers.EmailField(max_length=254, label="E-mail address")


class InvitationFields(AddressFields, RoleFields):
    pass


class LinkFields(serializers.Serializer):
    link = serializers.CharField(max_length=500, help_text="The link of the invitation.")


class MessageFields(serializers.Serializer):
    message = serializers.CharField(
        max_length=2000, default="", allow_blank=True, style={"rows": 3}, help_text="Who you are, and why you ask."
    )


class SiteRequestFields(MessageFields):
    site = serializers.SlugField(max_length=64, help_text="The site's name at this portal.")


class PlaceRequestFields(MessageFields):
    site = serializers.SlugField(
        max_length=64, default="", allow_blank=True, help_text="To ask for a site of which you are a steward, name it."
    )


def send_invitation(user: User, email: str, role: str, to: Consortium | Site) -> Invitation:
    cache.add(count := f"invitations:{user.pk}", 0, 3600)
    if cache.incr(count) > INVITATIONS_AN_HOUR:
        raise Conflict(f"You can send {INVITATIONS_AN_HOUR} invitations an hour. Try again later.")
    place: dict[str, Any] = {"site" if isinstance(to, Site) else "consortium": to}
    invitation = invitations.issue(email, role=role, invited_by=user, **place)
    text = f"{user.email} invites you to {to} as {role}"
    notices.write(invitation.email, text, f"{text}.\n\nThis link works for seven days:\n{invitation.link}")
    audit.record(user, f"Invited {invitation.email} to {to} as {role}", invitation.consortium, invitation.site)
    return invitation


@action(access.admin, "manage", InvitationFields)
def invite(user: User, consortium: Consortium, email: str, role: str) -> Invitation:
    """Invite a person. The link is in this answer only, and in their e-mail."""
    return send_invitation(user, email, role, consortium)


def _steward_or_founder(user: User, site: Site) -> bool:
    """Only the site's stewards can invite another, or its consortium's admins while it has none."""
    if site.stewards.exists():
        return access.steward(user, site)
    return Membership.objects.filter(user=user, role=Membership.Role.ADMIN, consortium__seats__site=site).exists()


@action(_steward_or_founder, "sites", AddressFields)
def invite_steward(user: User, site: Site, email: str) -> Invitation:
    """Invite a steward. The link is in this answer only, and in their e-mail."""
    return send_invitation(user, email, "steward", site)


@action(access.anyone, "manage")
def withdraw_invitation(user: User, invitation: Invitation) -> None:
    """Withdraw an invitation."""
    invitation.delete()
    audit.record(user, f"Withdrew the invitation of {invitation.email}", invitation.consortium, invitation.site)


@action(access.anyone, "manage", LinkFields)
def accept_invitation(user: User, link: str) -> Invitation:
    """Accept an invitation that was made for your address."""
    if (invitation := invitations.find(link.rstrip("/").rpartition("/")[2])) is None:
        raise Http404
    if not EmailAddress.objects.filter(user=user, email=invitation.email, verified=True).exists():
        raise PermissionDenied("The invitation is for another e-mail address than yours.")
    if site := invitation.site:
        # From here on the stewards decide who joins them, so the consortium's other invitations lapse.
        site.invitations.exclude(invited_by__in=site.stewards.all()).delete()
        site.stewards.add(user)
        audit.record(user, f"Became a steward of {site}", site=site)
    elif consortium := invitation.consortium:
        if not consortium.memberships.get_or_create(user=user, defaults={"role": invitation.role})[1]:
            raise Conflict("You are a member already. An admin can change your role.")
        audit.record(user, f"Joined as {invitation.role}", consortium)
    Invitation.objects.filter(pk=invitation.pk).delete()
    return invitation


@action(access.anyone, "manage", PlaceRequestFields)
def ask_to_join(user: User, consortium: Consortium, message: str, site: str) -> JoinRequest:
    """Ask a consortium's admins for a place, for yourself or for your site."""
    asking = access.stewarded_sites(user).filter(name=site).first()
    if site and asking is None:
        raise serializers.ValidationError({"site": "You are not a steward of a site of this name."})
    if not site and consortium.memberships.filter(user=user).exists():
        raise Conflict("You are a member already.")
    request = _ask(user, consortium, asking, message, site_decides=False)
    notices.tell(notices.admins(consortium), f"{asking or user.email} asks to join {consortium}", reverse("inbox"))
    return request


@action(access.admin, "manage", SiteRequestFields)
def ask_site(user: User, consortium: Consortium, site: str, message: str) -> JoinRequest:
    """Ask the stewards of an existing site, such as a vault, to join."""
    if (asked := Site.objects.filter(name=site, stewards__isnull=False).first()) is None:
        raise serializers.ValidationError({"site": "No site of this name has a steward who could be asked."})
    request = _ask(user, consortium, asked, message, site_decides=True)
    notices.tell(asked.stewards.all(), f"{consortium} asks {asked} to join", reverse("inbox"))
    audit.record(user, f"Asked {asked} to join", consortium, asked)
    return request


def _ask(user: User, consortium: Consortium, site: Site | None, message: str, site_decides: bool) -> JoinRequest:
    if site and consortium.seats.filter(site=site).exists():
        raise Conflict(f"{site} is in the consortium already.")
    same = consortium.join_requests.filter(site=site, site_decides=site_decides)
    if (same if site else same.filter(asked_by=user)).exists():
        raise Conflict("This request has been made already, and awaits an answer.")
    return same.create(consortium=consortium, site=site, site_decides=site_decides, asked_by=user, message=message)


@action(access.anyone, "manage")
def grant(user: User, request: JoinRequest) -> None:
    """Grant a request. A person joins as a viewer."""
    if request.site:
        Seat.objects.get_or_create(consortium=request.consortium, site=request.site)
    else:
        request.consortium.memberships.get_or_create(user=request.asked_by, defaults={"role": Membership.Role.VIEWER})
    _settle(user, request, "granted", request.consortium.get_absolute_url())


@action(access.anyone, "manage")
def refuse(user: User, request: JoinRequest) -> None:
    """Turn a request down."""
    _settle(user, request, "turned down", reverse("home"))


def _settle(user: User, request: JoinRequest, outcome: str, path: str) -> None:
    text = f"The request for {request.site or request.asked_by.email} to join {request.consortium} was {outcome}"
    request.delete()
    notices.tell([request.asked_by], text, path)
    audit.record(user, text, request.consortium, request.site)
