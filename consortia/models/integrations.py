import uuid

from django.conf import settings
from django.db import models

from consortia.models.activity import Outgoing
from consortia.models.consortia import Consortium
from workers.protocol.keys import derive


class ApiToken(models.Model):
    class Scope(models.TextChoices):
        READ = "read", "read: all that you can see, results included"
        STUDIES = "studies", "studies: edit studies, start and stop runs, comment"
        SITES = "sites", "sites: enrol, map and approve as a steward"
        MANAGE = "manage", "manage: consortia, members, invitations and webhooks"

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True)
    scopes = models.JSONField()
    expires = models.DateTimeField()
    last_used = models.DateTimeField(null=True)

    secret = ""
    """Known only to the request that made the token."""


class Webhook(models.Model):
    class Event(models.TextChoices):
        STARTED = "run.started", "run.started"
        APPROVAL = "run.approval_needed", "run.approval_needed"
        DONE = "run.done", "run.done"
        FAILED = "run.failed", "run.failed"
        CANCELLED = "run.cancelled", "run.cancelled"

    consortium = models.ForeignKey(Consortium, models.CASCADE, related_name="webhooks")
    created_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="webhooks")
    url = models.URLField(max_length=1000)
    events = models.JSONField()
    salt = models.UUIDField(default=uuid.uuid4)

    @property
    def secret(self) -> str:
        """Derived, so that a copy of the database cannot sign."""
        return derive(settings.SECRET_KEY.encode(), "webhook", self.salt.hex).hex()


class Delivery(Outgoing):
    webhook = models.ForeignKey(Webhook, models.CASCADE, related_name="deliveries")
    event = models.CharField(max_length=30)
    body = models.TextField()
    delivered = models.BooleanField(default=False)
    outcome = models.CharField(max_length=200, blank=True, help_text="Of the last attempt.")
    created = models.DateTimeField(auto_now_add=True)
