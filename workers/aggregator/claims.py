"""Keeps two aggregators from working on one run at once.

A claim only saves work. If it lapses, the conditional update in `Course` still lets one alone commit.
"""

import threading
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from consortia.exchange import mailbox

NAME = uuid.uuid4().hex
_RELEASE = "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end"
_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
_held: set[str] = set()


def _key(run: str) -> str:
    return f"commissure:claim:{run}"


@contextmanager
def claim(run: str) -> Iterator[bool]:
    """Whether this thread may work on the run. It waits briefly for a thread that is just finishing."""
    if not (lock := _locks[run]).acquire(timeout=0.5):
        yield False
        return
    try:
        if granted := bool(mailbox.client().set(_key(run), NAME, nx=True, ex=mailbox.LEASE_SECONDS)):
            _held.add(run)
        yield granted
    finally:
        try:
            release(run)
        finally:
            lock.release()


def release(run: str) -> None:
    if run in _held:
        _held.discard(run)
        mailbox.client().eval(_RELEASE, 1, _key(run), NAME)


def renew() -> None:
    for run in list(_held):
        mailbox.client().expire(_key(run), mailbox.LEASE_SECONDS)


def is_claimed(run: str) -> bool:
    return run in _held or bool(mailbox.client().exists(_key(run)))
