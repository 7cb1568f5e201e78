"""The site's durable state, in SQLite. A reply is committed here before it is sent."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from isal import isal_zlib

from computations.errors import Problem, Refusal
from workers.protocol.messages import Frame
from workers.protocol.packing import pack, unpack
from workers.site.files import replace_file

INLINE_BYTES = 2**18

# Each entry takes the database one version further. Released entries never change.
MIGRATIONS = [
    """
    CREATE TABLE runs (
        run TEXT PRIMARY KEY, proposal TEXT NOT NULL, secret BLOB, risks TEXT NOT NULL, exposed TEXT NOT NULL,
        examined INTEGER NOT NULL, approved_at TEXT, acceptance TEXT, acceptances TEXT, outcome TEXT, failure TEXT,
        received TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
    );
    CREATE TABLE rounds (
        run TEXT, round INTEGER, step TEXT NOT NULL, site_step TEXT NOT NULL, request TEXT NOT NULL, reply BLOB,
        PRIMARY KEY (run, round)
    );
    CREATE TABLE memory (run TEXT, step TEXT, key TEXT, value BLOB NOT NULL, PRIMARY KEY (run, step, key));
    CREATE TABLE ledger (
        run TEXT, step TEXT, dataset TEXT NOT NULL, epsilon REAL NOT NULL, delta REAL NOT NULL,
        spent INTEGER NOT NULL DEFAULT 0, time TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP, PRIMARY KEY (run, step)
    );
    CREATE TABLE holds (dataset TEXT PRIMARY KEY, reason TEXT NOT NULL);
    CREATE TABLE log (number INTEGER PRIMARY KEY, run TEXT NOT NULL, event TEXT NOT NULL, entry TEXT NOT NULL);
    CREATE INDEX log_by_run ON log (run, event);
    CREATE TABLE released (dataset TEXT PRIMARY KEY, groups BLOB NOT NULL);
    CREATE TABLE rosters (dataset TEXT, study TEXT, roster TEXT, PRIMARY KEY (dataset, study, roster));
    CREATE TABLE unforeseen (dataset TEXT, study TEXT, risk TEXT, PRIMARY KEY (dataset, study, risk));
    """,
]


@dataclass(frozen=True)
class Answered:
    round: int
    step: str
    site_step: str
    request: str


class Store:
    def __init__(self, folder: Path, durable: bool = True) -> None:
        self._outbox, self._durable = folder / "outbox", durable
        self._lock = threading.RLock()
        self._db = sqlite3.connect(folder / "state.sqlite3", timeout=30, isolation_level=None, check_same_thread=False)
        self._db.row_factory = sqlite3.Row
        synchronous = "FULL" if durable else "OFF"
        self._db.executescript(f"PRAGMA synchronous={synchronous}; PRAGMA journal_mode=WAL; PRAGMA secure_delete=ON")
        if self._version() != len(MIGRATIONS):
            self._migrate()

    def _version(self) -> int:
        return int(self.query("PRAGMA user_version")[0][0])

    def _migrate(self) -> None:
        with self.transaction():
            if self._version() > len(MIGRATIONS):
                raise Problem("the site's state was written by a newer Commissure; upgrade this installation")
            for statement in ";".join(MIGRATIONS[self._version() :]).split(";"):
                self.query(statement)
            self.query(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def close(self) -> None:
        self._db.close()

    def query(self, sql: str, *values: Any) -> list[sqlite3.Row]:
        with self._lock:
            return self._db.execute(sql, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """One inside another is part of the outer one."""
        with self._lock:
            if self._db.in_transaction:
                yield
                return
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                yield

    def run(self, run: str) -> sqlite3.Row | None:
        return next(iter(self.query("SELECT * FROM runs WHERE run = ?", run)), None)

    def open_runs(self) -> list[str]:
        return [run for (run,) in self.query("SELECT run FROM runs WHERE outcome IS NULL ORDER BY rowid")]

    def answered(self, run: str, round: int | None = None) -> Answered | None:
        """One round of a run, by default its latest."""
        rows = self.query(
            "SELECT round, step, site_step, request FROM rounds"
            " WHERE run = ? AND round <= ? ORDER BY round DESC LIMIT 1",
            run,
            2**31 if round is None else round,
        )
        return Answered(*rows[0]) if rows else None

    def stored_reply(self, run: str, round: int) -> Frame | None:
        """The reply to the latest round. Earlier ones are gone."""
        (reply,) = self.query("SELECT reply FROM rounds WHERE run = ? AND round = ?", run, round)[0]
        if reply is None:
            return None
        frame, spilled = Frame.decode(reply), self._outbox / f"{run}.{round}"
        return Frame(frame.message, spilled.read_bytes()) if spilled.exists() and not frame.payload else frame

    @contextmanager
    def replying(self, run: str, answered: Answered, reply: Frame) -> Iterator[None]:
        """Store a reply in place of the previous one, in one transaction with the block's writes."""
        spilled = self._outbox / f"{run}.{answered.round}"
        if inline := len(reply.payload) <= INLINE_BYTES:
            spilled.unlink(missing_ok=True)
        else:
            replace_file(spilled, reply.payload, self._durable)
        with self.transaction():
            self.query("UPDATE rounds SET reply = NULL WHERE run = ? AND round = ?", run, answered.round - 1)
            self.query(
                "INSERT INTO rounds VALUES (?, ?, ?, ?, ?, ?)",
                *(run, answered.round, answered.step, answered.site_step, answered.request),
                reply.encode() if inline else reply.header,
            )
            yield
        (self._outbox / f"{run}.{answered.round - 1}").unlink(missing_ok=True)

    def end_run(self, run: str, outcome: str, failure: str | None) -> None:
        """Forget the run's key, replies and working state, and free the budget that it did not spend."""
        with self.transaction():
            self.query("UPDATE runs SET outcome = ?, failure = ?, secret = NULL WHERE run = ?", outcome, failure, run)
            self.query("DELETE FROM ledger WHERE run = ? AND NOT spent", run)
            self.query("DELETE FROM rounds WHERE run = ?", run)
            self.query("DELETE FROM memory WHERE run = ?", run)

    def sweep(self, run: str) -> None:
        """Remove from the disk what `end_run` forgot."""
        for spilled in self._outbox.glob(f"{run}.*"):
            spilled.unlink(missing_ok=True)
        self.query("PRAGMA wal_checkpoint(TRUNCATE)")


class Memory:
    """What a step keeps from round to round. Changes are held back until `flush`."""

    def __init__(self, store: Store, run: str, step: str) -> None:
        self._store, self._scope = store, (run, step)
        rows = store.query("SELECT key, value FROM memory WHERE run = ? AND step = ?", *self._scope)
        self._values = {key: unpack(isal_zlib.decompress(value)) for key, value in rows}
        self._changed: set[str] = set()

    def get(self, key: str, default: Any = None) -> Any:
        return self._values.get(key, default)

    def set(self, key: str, value: Any) -> None:
        self._values[key] = value
        self._changed.add(key)

    def pooled(self, site_step: str) -> Any:
        if f"pooled.{site_step}" not in self._values:
            raise Refusal("counts", f"the counts of {site_step} must be summed and relayed first")
        return self._values[f"pooled.{site_step}"]

    def flush(self) -> None:
        for key in self._changed:
            # Counts for every voxel fill megabytes, and hardly vary.
            value = isal_zlib.compress(pack(self._values[key]), 1)
            self._store.query("REPLACE INTO memory VALUES (?, ?, ?, ?)", *self._scope, key, value)
        self._changed.clear()
