"""What lives in Redis: sites' inboxes, leases, presence, and the replies of the awaited round.

Any of it may be lost. The sweep sends the stored request again, and sites answer with the same bytes.
Holding shares here rather than in the database keeps small ones off the centre's disks altogether.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import redis
from django.conf import settings

LEASE_SECONDS = 3
DOWNLOAD_LEASE_SECONDS = 30
ONLINE_SECONDS = 25
KEPT_SECONDS = 3 * 86400
ADVANCE_TASK = "commissure.advance"

# Takes a reply only for the awaited request, and only once. Returns how many are still awaited, or -1.
ACCEPT_REPLY = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] or redis.call('SREM', KEYS[2], ARGV[2]) == 0 then return -1 end
redis.call('HSET', KEYS[3], ARGV[2], ARGV[3])
redis.call('EXPIRE', KEYS[3], ARGV[4])
return redis.call('SCARD', KEYS[2])
"""


@cache
def _client(url: str) -> Any:
    return redis.Redis.from_url(url, socket_timeout=20, socket_connect_timeout=5)


def client() -> Any:
    return _client(settings.REDIS_URL)


def inbox_key(site: str) -> str:
    return f"commissure:inbox:{site}"


def online_key(site: str) -> str:
    return f"commissure:online:{site}"


def lease_key(topic: str, site: str) -> str:
    """While it exists, the topic (a run, or a check's ticket) is not sent to the site again."""
    return f"commissure:lease:{topic}:{site}"


def round_keys(run: str) -> list[str]:
    """The digest of the awaited request, the sites that are awaited, and the replies so far."""
    return [f"commissure:round:{run}:{part}" for part in ("digest", "awaited", "replies")]


def _push(pipeline: Any, topic: str, sites: Iterable[str], stowed: bytes, lease: int = LEASE_SECONDS) -> None:
    for site in sites:
        pipeline.set(lease_key(topic, site), "", ex=lease)
        pipeline.rpush(inbox_key(site), stowed)
        pipeline.expire(inbox_key(site), ONLINE_SECONDS)


def send(topic: str, sites: Iterable[str], stowed: bytes, lease: int = LEASE_SECONDS) -> None:
    with client().pipeline(transaction=False) as pipeline:
        _push(pipeline, topic, sites, stowed, lease)
        pipeline.execute()


def open_round(run: str, digest: str, sites: Sequence[str], stowed: bytes) -> None:
    digest_key, awaited_key, replies_key = round_keys(run)
    with client().pipeline() as pipeline:
        pipeline.delete(awaited_key, replies_key)
        pipeline.set(digest_key, digest, ex=KEPT_SECONDS)
        pipeline.sadd(awaited_key, *sites)
        _push(pipeline, run, sites, stowed)
        pipeline.execute()


def close_rounds(run: str) -> None:
    client().delete(*round_keys(run))


def awaited(run: str, digest: str | None = None) -> set[str] | None:
    """The sites that have yet to reply, or None if no round, or another than `digest`, is open."""
    digest_key, awaited_key, _ = round_keys(run)
    current, sites = client().pipeline().get(digest_key).smembers(awaited_key).execute()
    return {site.decode() for site in sites} if current and digest in (None, current.decode()) else None


def replies(run: str, sites: Sequence[str]) -> Iterator[bytes]:
    """The stowed replies, a few at a time. Raises FileNotFoundError if one was lost."""
    remaining = iter(sites)
    while batch := list(itertools.islice(remaining, 16)):
        for stowed in client().hmget(round_keys(run)[2], batch):
            if stowed is None:
                raise FileNotFoundError("a reply was lost")
            yield stowed


def _values(keys: Mapping[str, str]) -> dict[str, bytes]:
    values = client().mget(list(keys.values())) if keys else []
    return {site: value for site, value in zip(keys, values, strict=True) if value is not None}


def online(sites: Iterable[str]) -> set[str]:
    return set(_values({site: online_key(site) for site in sites}))


def working(run: str, sites: Iterable[str]) -> dict[str, float]:
    """The sites whose heartbeat says that they are at work on the run, with how far they are."""
    return {site: float(value) for site, value in _values({s: lease_key(run, s) for s in sites}).items() if value}


def overdue(topic: str, sites: Iterable[str]) -> set[str]:
    """The sites that are online but hold no lease on the topic."""
    present = online(sites)
    return present - set(_values({site: lease_key(topic, site) for site in present}))


@cache
def _producer(url: str) -> Any:
    from celery import Celery

    app = Celery(broker=url, set_as_current=False)
    app.conf.update(task_publish_retry=False, task_ignore_result=True, task_protocol=2)
    return app


def wake_aggregator(run: str) -> None:
    _producer(settings.REDIS_URL).send_task(ADVANCE_TASK, (run,), ignore_result=True)
