from django.conf import settings
from django.db import models
from django.utils import timezone

from consortia.models.sites import Site


class Consortium(models.Model):
    slug = models.SlugField(max_length=64, unique=True, help_text="Sites' policies name it, so it never changes.")
    name = models.CharField(max_length=200, db_index=True)
    description = models.TextField(blank=True, max_length=20_000)
    public = models.BooleanField(
        default=False, help_text="Anyone with an account can see its name and description, and ask to join."
    )
    admins_only_results = models.BooleanField(
        "limit results to admins", default=False, help_text="Other members see that a run is done, and no more."
    )
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return f"/consortia/{self.slug}/"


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
    ethics_reference = models.CharField(max_length=200, blank=True, help_text="The ethics committee's file number.")
    ethics_expires = models.DateField("ethics approval valid until", null=True, blank=True)
    agreement_reference = models.CharField("data agreement reference", max_length=200, blank=True)
    agreement_expires = models.DateField("data agreement valid until", null=True, blank=True)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["consortium", "site"], name="one_seat")]

    @property
    def lapsed(self) -> str:
        """Which of the site's papers has expired, in words, if one has."""
        for paper, last_day in (("ethics approval", self.ethics_expires), ("data agreement", self.agreement_expires)):
            if last_day and last_day < timezone.localdate():
                return f"{paper} expired on {last_day}"
        return ""
