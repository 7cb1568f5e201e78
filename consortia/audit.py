from django.contrib.auth.models import User

from consortia import access
from consortia.models import AuditEntry, Site


def record(user: User | None, text: str, place: access.Place | None = None, site: Site | None = None) -> None:
    """Add to the trail of the place's consortium, and to that of the site."""
    consortium = access.consortium_of(place) if place else None
    AuditEntry.objects.create(consortium=consortium, site=site, actor=user.email if user else "", text=text)
