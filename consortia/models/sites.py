from django.conf import settings
from django.db import models

from workers.protocol.messages import Profile


class Site(models.Model):
    name = models.SlugField(max_length=64, unique=True)
    stewards = models.ManyToManyField(settings.AUTH_USER_MODEL, related_name="sites")
    code_digest = models.CharField(max_length=64, blank=True, db_index=True)
    code_expires = models.DateTimeField(null=True, blank=True)
    token_digest = models.CharField(max_length=64, blank=True, db_index=True)
    identity = models.CharField(max_length=64, blank=True)
    profile_json = models.TextField(blank=True)
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name

    @property
    def profile(self) -> Profile | None:
        """What the site's worker last published."""
        return Profile.model_validate_json(self.profile_json) if self.profile_json else None
