"""Who is calling. A site's token decides its inbox and its identity."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from channels.db import database_sync_to_async
from django.conf import settings

from consortia.exchange import enrolment
from portal.gateway.http import Exchange, Rejected

T = TypeVar("T")
# A revoked token stops working within this time.
REMEMBERED_SECONDS = 3


async def in_database(function: Callable[..., T], *arguments: Any) -> T:
    return cast(T, await database_sync_to_async(function, thread_sensitive=False)(*arguments))


@dataclass
class Caller:
    site: str
    identity: str
    since: float
    requests: int = 0


_callers: dict[str, Caller] = {}


async def caller_of(exchange: Exchange) -> Caller:
    token, now = exchange.bearer, time.monotonic()
    if (caller := _callers.get(token)) is None or now - caller.since > REMEMBERED_SECONDS:
        if not token or (found := await in_database(enrolment.site_of, token)) is None:
            _callers.pop(token, None)
            raise Rejected(401, "the portal does not know this site's token. Enrol the site again")
        caller = _callers[token] = Caller(*found, now)
    caller.requests += 1
    if caller.requests > settings.SITE_REQUESTS_PER_SECOND * REMEMBERED_SECONDS:
        raise Rejected(429, "the site sends too many requests")
    return caller


def forget(exchange: Exchange) -> None:
    _callers.pop(exchange.bearer, None)
