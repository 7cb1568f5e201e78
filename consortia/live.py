"""Live updates. A socket says only that something changed; the page or script then reads it as usual."""

from typing import Any

from asgiref.sync import async_to_sync
from channels.layers import get_channel_layer

from consortia.exchange.dispatch import after_commit


def group(kind: str, key: Any) -> str:
    return f"{kind}.{key}"


def announce(kind: str, key: Any) -> None:
    """Tell those who watch a run, study or site, once the change has committed."""
    after_commit(async_to_sync(get_channel_layer().group_send), group(kind, key), {"type": "changed"})
