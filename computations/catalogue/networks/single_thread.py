"""Thousands of small matrix products run faster on one BLAS thread, and many times faster on a busy machine."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock, _limit, _users = threading.Lock(), ExitStack(), list[None]()
_controller = cache(ThreadpoolController)


@contextmanager
def single_thread() -> Iterator[None]:
    """The limit is the whole process's, and simulated sites overlap, so the last one to leave lifts it."""
    with _lock:
        if not _users:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users.append(None)
    try:
        yield
    finally:
        with _lock:
            _users.pop()
            if not _users:
                _limit.close()
