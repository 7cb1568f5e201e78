"""Consortia and their members."""

import secrets
from typing import Any

from django.contrib.auth.models import User
from django.utils.text import slugify
from rest_framework import serializers

from consortia import access, audit
from consortia.actions.action import Conflict, action, change
from consortia.actions.runs import stop
from consortia.models import Consortium, Invitation, Membership, Run


class ConsortiumFields(serializers.ModelSerializer):
    class Meta:
        model = Consortium
        fields = ["name", "description", "public", "admins_only_results"]


class RoleFields(serializers.Serializer):
    role = serializers.ChoiceField(
        Membership.Role.choices, help_text="Viewers read and comment. Analysts also edit and run studies."
    )


@action(access.anyone, "manage", ConsortiumFields)
def create(user: User, **fields: Any) -> Consortium:
    """Found a consortium, with you as its admin."""
    # A slug that could clash would tell of private consortia, and sites' policies trust a consortium by its slug.
    slug = f"{slugify(fields['name'])[:40].strip('-_') or 'consortium'}-{secrets.token_hex(4)}"
    consortium = Consortium.objects.create(slug=slug, **fields)
    consortium.memberships.create(user=user, role=Membership.Role.ADMIN)
    audit.record(user, "Founded the consortium", consortium)
    return consortium


@action(access.admin, "manage", ConsortiumFields)
def edit(user: User, consortium: Consortium, **fields: Any) -> Consortium:
    """Change a consortium's settings."""
    audit.record(user, f"Edited the consortium ({change(consortium, fields)})", consortium)
    return consortium


@action(access.admin, "manage", RoleFields)
def set_role(user: User, membership: Membership, role: str = "") -> Membership:
    """Change a member's role. What the new role could not have begun is withdrawn."""
    membership.role = role or membership.role
    _withdraw(user, membership, membership.role)
    membership.save(update_fields=["role"])
    audit.record(user, f"Made {membership.user.email} {membership.role}", membership)
    return membership


def _admin_or_self(user: User, membership: Membership) -> bool:
    """Only the consortium's admins can remove others."""
    return membership.user_id == user.pk or access.admin(user, membership)


@action(_admin_or_self, "manage")
def remove_member(user: User, membership: Membership) -> None:
    """Remove a member, or leave. Their active runs, invitations and webhooks go too."""
    _withdraw(user, membership, "")
    membership.delete()
    audit.record(user, f"Removed {membership.user.email}", membership)


def _withdraw(user: User, membership: Membership, role: str) -> None:
    consortium, member = membership.consortium, membership.user
    if role != Membership.Role.ADMIN:
        admins = consortium.memberships.select_for_update().filter(role=Membership.Role.ADMIN).order_by("pk")
        if list(admins) == [membership]:
            raise Conflict("A consortium needs an admin. Make someone else one first.")
        consortium.invitations.filter(invited_by=member).delete()
        Invitation.objects.filter(invited_by=member, site__seats__consortium=consortium, site__stewards=None).delete()
        consortium.join_requests.filter(asked_by=member, site_decides=True).delete()
        consortium.webhooks.filter(created_by=member).delete()
    if role not in (Membership.Role.ADMIN, Membership.Role.ANALYST):
        for run in Run.objects.filter(study__consortium=consortium, started_by=member, state__in=Run.ACTIVE):
            stop(user, run, f"{member.email} may no longer run studies in this consortium.")
