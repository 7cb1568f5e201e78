"""The centre's own folder and Django set-up, for commands that start before Django does."""

import os
import secrets
from collections.abc import Callable
from pathlib import Path


def centre_home() -> Path:
    home = Path(os.environ.get("COMMISSURE_HOME") or Path.home() / ".commissure" / "centre").resolve()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    return home


def kept_secret(path: Path, make: Callable[[], str] = lambda: secrets.token_urlsafe(48)) -> str:
    """The text of a private file, made on first use. Processes that start together get the same."""
    if not path.exists():
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        draft.touch(mode=0o600)
        draft.write_text(make())
        try:
            os.link(draft, path)
        except FileExistsError:
            pass
        finally:
            draft.unlink()
    return path.read_text().strip()


def private_redis_url(home: Path) -> str:
    from portal.local.ports import free_port

    return kept_secret(home / "redis.url", lambda: f"redis://:{secrets.token_hex(24)}@127.0.0.1:{free_port()}/0")


def set_up_django() -> None:
    import django

    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
    django.setup()
