"""API tokens and webhooks."""

from django.contrib.auth.models import User
from rest_framework import serializers

from consortia import access, audit, tokens, webhooks
from consortia.actions.action import Conflict, action
from consortia.models import ApiToken, Consortium, Webhook

BROWSER_ONLY = "browser"
"""A scope that no token has, so that a stolen token cannot make itself a successor."""
MOST_WEBHOOKS = 20


class TokenFields(serializers.Serializer):
    name = serializers.CharField(max_length=100, help_text="What will use it.")
    scopes = serializers.MultipleChoiceField(choices=ApiToken.Scope.choices, allow_empty=False)
    days = serializers.IntegerField(label="Days until it expires", min_value=1, max_value=365, default=90)


class WebhookFields(serializers.Serializer):
    url = serializers.URLField(label="URL", max_length=1000, help_text="An HTTPS address that takes a POST of JSON.")
    events = serializers.MultipleChoiceField(choices=Webhook.Event.choices, allow_empty=False)


@action(access.anyone, BROWSER_ONLY, TokenFields)
def create_token(user: User, name: str, scopes: list[str], days: int) -> ApiToken:
    """Make an API token, from a signed-in browser only. Its secret is in this answer alone."""
    return tokens.issue(user, name, scopes, days)


@action(access.anyone, "manage")
def revoke_token(user: User, token: ApiToken) -> None:
    """Revoke a token at once."""
    token.delete()


@action(access.admin, "manage", WebhookFields)
def create_webhook(user: User, consortium: Consortium, url: str, events: list[str]) -> Webhook:
    """Have events of the consortium's runs posted to a URL. The signing secret is in this answer alone."""
    if consortium.webhooks.count() >= MOST_WEBHOOKS:
        raise Conflict(f"A consortium can have {MOST_WEBHOOKS} webhooks.")
    host = webhooks.admissible_host(url)
    audit.record(user, f"Added a webhook to {host}", consortium)
    return consortium.webhooks.create(created_by=user, url=url, events=sorted(events))


@action(access.admin, "manage")
def delete_webhook(user: User, webhook: Webhook) -> None:
    """Remove a webhook, with its pending deliveries."""
    audit.record(user, "Removed a webhook", webhook)
    webhook.delete()
