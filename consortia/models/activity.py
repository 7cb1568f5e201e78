from django.conf import settings
from django.db import models
from django.utils import timezone

from consortia.models.consortia import Consortium
from consortia.models.runs import Run
from consortia.models.sites import Site
from consortia.models.studies import Study


class Comment(models.Model):
    """In the thread of a study, or of one of its runs."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="comments")
    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="comments")
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    text = models.TextField(max_length=10_000)
    created = models.DateTimeField(auto_now_add=True)


class AuditEntry(models.Model):
    """It shows in the trail of its consortium and in that of its site. Nothing edits or deletes one."""

    consortium = models.ForeignKey(Consortium, models.PROTECT, null=True, related_name="audit")
    site = models.ForeignKey(Site, models.PROTECT, null=True, related_name="audit")
    actor = models.CharField(max_length=254, blank=True, help_text="Empty where the portal itself acted.")
    text = models.TextField()
    created = models.DateTimeField(auto_now_add=True)


class Notice(models.Model):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="notices")
    text = models.TextField()
    path = models.CharField(max_length=200)
    read = models.BooleanField(default=False)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        indexes = [models.Index(fields=["user", "read"])]


class Outgoing(models.Model):
    """Something to be sent in the background, and tried again if that fails."""

    due = models.DateTimeField(null=True, default=timezone.now, db_index=True, help_text="Empty once it is settled.")
    attempts = models.PositiveIntegerField(default=0)

    class Meta:
        abstract = True


class Letter(Outgoing):
    """An e-mail. It is deleted once settled, since it may hold an invitation's link."""

    recipient = models.EmailField()
    subject = models.CharField(max_length=200)
    body = models.TextField()
