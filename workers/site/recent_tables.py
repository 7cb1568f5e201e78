"""Tables that were read a moment ago. A run reads them for its approval sheet, and again for its steps."""

import threading
import time
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from pathlib import Path

from workers.site.readers.tables import Table

MAX_BYTES = 2**27
_SETTLING_SECONDS = 2
"""The coarsest clock of a file system. Within it, a file could change again and keep its time."""

_tables: dict[Hashable, tuple[int, Table]] = {}
_lock = threading.Lock()


def recent(files: Sequence[Path], settings: Hashable, read: Callable[[], Table]) -> Table:
    """`read()`, or what it gave before for the same settings and the same versions of these files."""
    states = []
    for file in files:
        with suppress(OSError):
            states.append((str(file), (status := file.stat()).st_size, status.st_mtime_ns))
    key, size = (settings, *states), sum(state[1] for state in states)
    with _lock:
        known = _tables.pop(key, None)
    settled = all(abs(time.time() - state[2] / 1e9) > _SETTLING_SECONDS for state in states)
    table = known[1] if known else read()
    if settled and size <= MAX_BYTES:
        with _lock:
            _tables[key] = (size, table)
            while sum(size for size, _ in _tables.values()) > MAX_BYTES or len(_tables) > 200:
                del _tables[next(iter(_tables))]
    return table
