"""The site's record of every request, refusal and release. Each entry holds the hash of the one before.

Entries hold digests and words, never data. A changed or missing entry breaks the chain. A chain that
was cut short or written anew shows only against a hash that was kept elsewhere.
"""

import json
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from computations.errors import Problem
from workers.protocol.keys import canonical, sha256
from workers.site.store import Store

Entry = dict[str, Any]
START = "0" * 64


class ReleaseLog:
    def __init__(self, store: Store) -> None:
        self._store = store

    def record(self, event: str, run: str = "", **details: Any) -> None:
        """Append an entry, within the caller's transaction if there is one."""
        with self._store.transaction():
            last = self._latest("1")
            entry = {
                "number": last["number"] + 1 if last else 1,
                "time": datetime.now(UTC).isoformat(timespec="seconds"),
                "event": event,
                "run": run,
                "details": details,
                "previous": last["hash"] if last else START,
            }
            text = json.dumps(entry | {"hash": _hash(entry)})
            self._store.query("INSERT INTO log VALUES (?, ?, ?, ?)", entry["number"], run, event, text)

    def record_change(self, event: str, run: str = "", **details: Any) -> None:
        """Append an entry unless it repeats the latest of its event and run, as messages that are sent again do."""
        with self._store.transaction():
            last = self._latest("run = ? AND event = ?", run, event)
            if last is None or canonical(last["details"]) != canonical(details):
                self.record(event, run, **details)

    def last_heard(self, run: str) -> datetime | None:
        last = self._latest("run = ?", run)
        return datetime.fromisoformat(last["time"]) if last else None

    def _latest(self, condition: str, *values: str) -> Entry | None:
        rows = self._store.query(f"SELECT entry FROM log WHERE {condition} ORDER BY number DESC LIMIT 1", *values)
        return json.loads(rows[0][0]) if rows else None

    def last_entries(self, count: int | None, run: str = "") -> list[Entry]:
        """In their order, of the runs whose names start with `run`."""
        query = "SELECT entry FROM log WHERE substr(run, 1, ?) = ? ORDER BY number DESC LIMIT ?"
        return [json.loads(text) for (text,) in reversed(self._store.query(query, len(run), run, count or -1))]

    def lines(self) -> Iterator[str]:
        """Each entry as a line of JSON, which is also the format of an export."""
        after = -1
        while rows := self._store.query("SELECT number, entry FROM log WHERE number > ? ORDER BY 1 LIMIT 5000", after):
            after = rows[-1][0]
            yield from (text for _, text in rows)


def _hash(entry: Entry) -> str:
    return sha256(canonical({key: value for key, value in entry.items() if key != "hash"}))


def verify(lines: Iterable[str | bytes], known: str | None = None) -> tuple[int, str]:
    """The number of entries and the last hash of an unbroken chain, which must pass through `known`."""
    count, last, found = 0, START, known in (None, START)
    for count, line in enumerate(lines, 1):
        try:
            entry = json.loads(line)
            intact = (entry["number"], entry["previous"], entry["hash"]) == (count, last, _hash(entry))
        except (ValueError, KeyError, TypeError, RecursionError):
            intact = False
        if not intact:
            raise Problem(f"the release log is broken at entry {count}: it was changed or removed", code="log")
        last = entry["hash"]
        found |= last == known
    if not found:
        raise Problem(f"no entry has the hash {known}: the log was cut short or written anew", code="log")
    return count, last
