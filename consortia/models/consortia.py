from django.conf import settings
from django.db import models

from consortia.models.sites import Site


class Consortium(models.Model):
    slug = models.SlugField(max_length=64, unique=True, help_text="Sites' policies name it, so it never changes.")
    name = models.CharField(max_length=200)
    description = models.TextField(blank=True)
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name


class Membership(models.Model):
    class Role(models.TextChoices):
        ADMIN = "admin"
        ANALYST = "analyst"
        VIEWER = "viewer"

    consortium = models.ForeignKey(Consortium, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=10, choices=Role)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["consortium", "user"], name="one_membership")]


class Seat(models.Model):
    """A site's place in a consortium. Seats in the order of their ids make a run's roster."""

    consortium = models.ForeignKey(Consortium, models.CASCADE, related_name="seats")
    site = models.ForeignKey(Site, models.CASCADE, related_name="seats")

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["consortium", "site"], name="one_seat")]
