"""What the API says of people, consortia, sites and integrations."""

from typing import Any

from django.contrib.auth.models import User
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers as s

from consortia import models
from workers.protocol.messages import Profile


def message_field(model: Any, **options: Any) -> s.Field:
    """A field for a pydantic model, described by the model's own schema."""

    @extend_schema_field(model)
    class MessageField(s.Field):
        def to_representation(self, value: Any) -> Any:
            return value.model_dump(mode="json")

    return MessageField(read_only=True, **options)


def slug() -> s.Field:
    return s.CharField(source="consortium.slug", allow_null=True)


def site_name() -> s.Field:
    return s.CharField(source="site.name", allow_null=True)


class Person(s.ModelSerializer):
    name = s.CharField(source="first_name")

    class Meta:
        model = User
        fields = ["id", "email", "name"]


class Consortium(s.ModelSerializer):
    class Meta:
        model = models.Consortium
        fields = ["slug", "name", "description", "public", "admins_only_results", "created"]


class Membership(s.ModelSerializer):
    user = Person()

    class Meta:
        model = models.Membership
        fields = ["id", "user", "role"]


class Invitation(s.ModelSerializer):
    consortium, site = slug(), site_name()

    class Meta:
        model = models.Invitation
        fields = ["id", "email", "role", "consortium", "site", "expires"]


class NewInvitation(Invitation):
    link = s.CharField()

    class Meta(Invitation.Meta):
        fields = [*Invitation.Meta.fields, "link"]


class JoinRequest(s.ModelSerializer):
    consortium, site, asked_by = slug(), site_name(), Person()

    class Meta:
        model = models.JoinRequest
        fields = ["id", "consortium", "site", "asked_by", "site_decides", "message", "created"]


class Site(s.ModelSerializer):
    class Meta:
        model = models.Site
        fields = ["name", "institution", "vault", "fingerprint", "enrolled"]


class SiteDetail(Site):
    stewards = Person(many=True)
    profile = message_field(Profile, allow_null=True)

    class Meta(Site.Meta):
        fields = [*Site.Meta.fields, "stewards", "profile"]


class Seat(s.ModelSerializer):
    site = Site()
    online = s.BooleanField(required=False)
    lapsed = s.CharField()

    class Meta:
        model = models.Seat
        exclude = ["id", "consortium"]


class EnrolmentCode(s.Serializer):
    code = s.CharField()


class Listing(s.ModelSerializer):
    site = site_name()

    class Meta:
        model = models.Listing
        exclude = ["id"]


class HeldColumn(s.Serializer):
    name, type, unit = s.CharField(), s.CharField(), s.CharField()
    levels, sites = s.ListField(child=s.CharField()), s.ListField(child=s.CharField())


class AuditEntry(s.ModelSerializer):
    class Meta:
        model = models.AuditEntry
        fields = ["id", "created", "actor", "text"]


class Notice(s.ModelSerializer):
    class Meta:
        model = models.Notice
        exclude = ["user"]


class Token(s.ModelSerializer):
    class Meta:
        model = models.ApiToken
        fields = ["id", "name", "scopes", "expires", "last_used"]


class NewToken(Token):
    secret = s.CharField()

    class Meta(Token.Meta):
        fields = [*Token.Meta.fields, "secret"]


class Webhook(s.ModelSerializer):
    class Meta:
        model = models.Webhook
        fields = ["id", "url", "events"]


class NewWebhook(Webhook):
    class Meta(Webhook.Meta):
        fields = [*Webhook.Meta.fields, "secret"]


class Delivery(s.ModelSerializer):
    class Meta:
        model = models.Delivery
        exclude = ["webhook", "body"]
