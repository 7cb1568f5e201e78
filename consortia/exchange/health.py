"""Whether the parts of the centre work."""

import time
import uuid
from collections.abc import Callable

from consortia.exchange import mailbox
from consortia.exchange.store import store
from consortia.models import Run

_AGGREGATORS = "commissure:aggregators"
_SILENT_SECONDS = 10


def announce_aggregator(name: str) -> None:
    now = time.time()
    pipeline = mailbox.client().pipeline().zadd(_AGGREGATORS, {name: now})
    pipeline.zremrangebyscore(_AGGREGATORS, 0, now - _SILENT_SECONDS).execute()


def aggregators() -> int:
    return int(mailbox.client().zcount(_AGGREGATORS, time.time() - _SILENT_SECONDS, "+inf"))


def _write_to_store() -> None:
    store().save(key := f"probes/{uuid.uuid4().hex}", b"probe")
    store().delete(key)


def _hear_aggregator() -> None:
    if not aggregators():
        raise TimeoutError("none is running; start commissure aggregator")


def faults() -> dict[str, str | None]:
    """For each part, what is wrong with it, or None."""
    probes: dict[str, Callable[[], object]] = {
        "database": Run.objects.exists,
        "redis": lambda: mailbox.client().ping(),
        "store": _write_to_store,
        "aggregator": _hear_aggregator,
    }
    found: dict[str, str | None] = dict.fromkeys(probes)
    for part, probe in probes.items():
        try:
            probe()
        except Exception as error:
            found[part] = str(error) or type(error).__name__
    return found
