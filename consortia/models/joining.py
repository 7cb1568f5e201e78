from django.conf import settings
from django.db import models

from consortia.models.consortia import Consortium
from consortia.models.sites import Site


class Invitation(models.Model):
    """To a consortium, to be a site's steward, or, with neither, only to open an account."""

    email = models.EmailField()
    consortium = models.ForeignKey(Consortium, models.CASCADE, null=True, related_name="invitations")
    site = models.ForeignKey(Site, models.CASCADE, null=True, related_name="invitations")
    role = models.CharField(max_length=10, blank=True)
    invited_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    expires = models.DateTimeField()

    link = ""
    """Known only to the request that made the invitation."""


class JoinRequest(models.Model):
    """A person or site asks a consortium's admins for a place, or a consortium asks a site's stewards."""

    consortium = models.ForeignKey(Consortium, models.CASCADE, related_name="join_requests")
    site = models.ForeignKey(Site, models.CASCADE, null=True, related_name="join_requests")
    asked_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="join_requests")
    site_decides = models.BooleanField(default=False)
    message = models.TextField(blank=True, max_length=2000)
    created = models.DateTimeField(auto_now_add=True)
