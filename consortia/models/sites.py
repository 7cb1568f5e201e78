from django.conf import settings
from django.db import models

from workers.protocol.keys import fingerprint
from workers.protocol.messages import Profile


class Site(models.Model):
    name = models.SlugField(max_length=64, unique=True)
    institution = models.CharField(max_length=200, blank=True)
    vault = models.BooleanField(
        "offer as a vault",
        default=False,
        help_text="Under standing approval, its consortia's admins may then map studies for it.",
    )
    stewards = models.ManyToManyField(settings.AUTH_USER_MODEL, related_name="sites")
    code_digest = models.CharField(max_length=64, blank=True, db_index=True)
    code_expires = models.DateTimeField(null=True, blank=True)
    token_digest = models.CharField(max_length=64, blank=True, db_index=True)
    identity = models.CharField(max_length=64, blank=True)
    profile_json = models.TextField(blank=True)
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return f"/sites/{self.name}/"

    @property
    def profile(self) -> Profile | None:
        """What the site's worker last published."""
        return Profile.model_validate_json(self.profile_json) if self.profile_json else None

    @property
    def fingerprint(self) -> str:
        """What other sites' operators compare with `commissure site trust`."""
        return fingerprint(self.identity) if self.identity else ""

    @property
    def enrolled(self) -> bool:
        return bool(self.token_digest)

    @property
    def is_vault(self) -> bool:
        profile = self.profile if self.vault else None
        return profile is not None and profile.approval == "standing"


class Listing(models.Model):
    """A dataset that its site lets everyone find. Rebuilt from the site's profile."""

    site = models.ForeignKey(Site, models.CASCADE, related_name="listings")
    name = models.CharField(max_length=200)
    description = models.TextField(blank=True)
    contents = models.TextField(help_text="The names of its sources and columns.")
    vault = models.BooleanField(default=False)
