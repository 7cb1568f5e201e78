"""Tags and filters that every template has."""

from datetime import datetime
from typing import Any

from django import template
from django.conf import settings
from django.contrib.auth.models import User
from django.utils.html import format_html
from django.utils.safestring import mark_safe

from consortia.models import Site

register = template.Library()
_MARKS = {
    name: f'<td class="middle {tone}"><span role="img" aria-label="{name}">{sign}</span></td>'
    for name, sign, tone in [
        ("checked", "✓", "right"),
        ("mapped", "○", "note"),
        ("unchecked", "○", "note"),
        ("invalid", "✕", "wrong"),
        ("unmapped", "–", "note"),
    ]
}
_SHEET_LABELS = {
    "peers": "Other sites",
    "totals": "Leaves masked, readable only as a total",
    "per_site": "Readable site by site",
    "kept": "Stays at the site",
    "max_rounds": "Most rounds",
    "notes": "Not promised",
    "exposed": "Sites whose sums it would reveal",
    "selection": "Who is included",
}


@register.filter
def person(user: User) -> str:
    return user.first_name or user.email


@register.filter
def moment(time: datetime | None) -> str:
    return f"{time.day} {time:%b %Y, %H:%M} UTC" if time else ""


@register.filter
def words(name: str) -> str:
    return name.replace("_", " ").capitalize()


@register.filter
def shape(value: Any) -> str:
    """How a value of unknown structure is laid out."""
    return "mapping" if isinstance(value, dict) else "list" if isinstance(value, list | tuple) else "text"


@register.filter
def state(name: str) -> str:
    return format_html('<span class="badge {}">{}</span>', name, "awaiting approval" if name == "approving" else name)


@register.simple_tag
def unread(user: User) -> int:
    return user.notices.filter(read=False)[:99].count()


@register.filter
def pairs(mapping: Any) -> list[tuple[Any, Any]]:
    """In a template, `mapping.items` would find a key named items first."""
    return list(mapping.items()) if mapping else []


@register.filter
def presence(site: Site, online: bool) -> str:
    return (
        state("online" if online else "offline")
        if site.enrolled
        else mark_safe('<span class="badge">not enrolled</span>')
    )


@register.filter
def marks(states: dict[str, str]) -> str:
    return mark_safe("".join(_MARKS[name] for name in states.values()))


@register.filter
def sheet_label(name: str) -> str:
    return _SHEET_LABELS.get(name) or words(name)


@register.simple_tag
def sends_mail() -> bool:
    return bool(settings.SENDS_MAIL)
