"""The settings with which the centre refuses to start."""

from django.conf import settings

from computations.errors import BadInput


def unsafe_settings(host: str = "127.0.0.1") -> list[str]:
    found = []
    if not settings.PUBLIC_URL.startswith("https://"):
        if not settings.IS_LOCAL:
            found.append("COMMISSURE_URL must start with https://, except for a portal on this machine alone")
        elif host not in ("127.0.0.1", "localhost", "::1"):
            found.append(f"listening on {host} needs COMMISSURE_URL set to the https:// address of a TLS proxy")
    if len(settings.SECRET_KEY) < 50 or len(set(settings.SECRET_KEY)) < 10:
        found.append("COMMISSURE_SECRET_KEY must be at least 50 random characters")
    return found


def require_safe_settings(host: str = "127.0.0.1") -> None:
    if found := unsafe_settings(host):
        raise BadInput(f"unsafe settings: {'; '.join(found)}")
