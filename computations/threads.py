"""Limits on the threads of BLAS.

Thousands of small matrix products run faster on one thread, and threads that call BLAS at once fight over its pool.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock, _in_force, _asked = threading.Lock(), ExitStack(), list[int]()
_controller = cache(ThreadpoolController)


def cores_each(sites: int) -> int:
    """Sites on one machine that each took every core would mostly wait for each other's threads."""
    return max((os.cpu_count() or 1) // sites, 1)


@contextmanager
def blas_threads(limit: int) -> Iterator[None]:
    """The limit is the whole process's, and its users overlap, so the lowest that is still wanted holds."""
    with _changing():
        _asked.append(limit)
    try:
        yield
    finally:
        with _changing():
            _asked.remove(limit)


@contextmanager
def _changing() -> Iterator[None]:
    with _lock:
        before = min(_asked, default=None)
        yield
        if (limit := min(_asked, default=None)) != before:
            _in_force.close()
            if limit:
                _in_force.enter_context(_controller().limit(limits=limit, user_api="blas"))
