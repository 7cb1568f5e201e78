"""A site as the centre meets it: frames in, frames out. The worker and the simulator both use it."""

import logging
import sqlite3
import threading
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from computations.errors import Problem, Refusal, as_problem
from workers.protocol.keys import sha256
from workers.protocol.messages import Approval, Checked, Closing, Failure, Frame, Profile, Proposal, Request
from workers.protocol.packing import Malformed, unpack
from workers.site.approval import ProposedRun, end_run, receive_proposal
from workers.site.gate import public_sentence
from workers.site.home import Home
from workers.site.participation import Participation
from workers.site.release_log import ReleaseLog
from workers.site.store import Store

logger = logging.getLogger(__name__)

EXPIRY = timedelta(days=30)
_PASSING = (OSError, sqlite3.Error, MemoryError)
"""Faults of the machine, which say nothing of the data, and after which a round may be asked again."""


class Node:
    def __init__(self, home: Home, durable: bool = True) -> None:
        self.home, self.store = home, Store(home.folder, durable)
        self.log = ReleaseLog(self.store)
        self._runs: dict[str, Participation] = {}
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def handle(self, frame: Frame, progress: Callable[[float], None] = lambda fraction: None) -> Frame | None:
        """Answer a message about a run. What goes wrong is raised with its details; see `failure`."""
        message = frame.message
        if not isinstance(message, Proposal | Approval | Request | Closing):
            raise Malformed("it is not addressed to a site")
        with self._locks[message.run]:
            try:
                return self._dispatch(message, frame, progress)
            except _PASSING:
                raise
            except Exception as error:
                problem = _as_problem(error)
                event = "refusal" if isinstance(problem, Refusal | Malformed) else "failure"
                self.log.record_change(event, message.run, rule=problem.code, said=public_sentence(problem)[:2000])
                # Otherwise the portal could try one argument after another, and learn from which of them fail.
                if isinstance(message, Request):
                    end_run(self.home, self.store, message.run, "failed", problem)
                raise

    def _dispatch(
        self, message: Proposal | Approval | Request | Closing, frame: Frame, progress: Callable[[float], None]
    ) -> Frame | None:
        match message:
            case Proposal():
                receive_proposal(self.home, self.store, message, unpack(frame.payload))
                return Frame(ProposedRun(self.home, self.store, message.run).answer())
            case Approval():
                run = ProposedRun(self.home, self.store, message.run)
                run.approve(message, "portal")
                return Frame(run.answer())
            case Request():
                # Put back only on success, since a failed round may have changed it halfway.
                participation = self._runs.pop(message.run, None)
                if participation is None or participation.settings != self.home.settings:
                    participation = Participation(self.home, self.store, message)
                reply = participation.reply(message, frame, progress)
                self._runs[message.run] = participation
                return reply
            case Closing():
                self._runs.pop(message.run, None)
                end_run(self.home, self.store, message.run, message.outcome)
                return None

    def failure(self, run: str, round: int, error: Exception) -> Frame:
        """Log an error in full, and say of it only what the gate allows."""
        problem = _as_problem(error)
        logger.error("Run %s failed: %s", run, error, exc_info=None if error is problem else error)
        fields = {"run": run, "round": round, "problem": problem.kind, "code": problem.code}
        return Frame(Failure.model_validate(fields | {"sentence": public_sentence(problem)[:2000]}))

    def expire_runs(self, after: timedelta = EXPIRY) -> None:
        """End the runs of which nothing has been heard, so that their keys go and their budget comes back."""
        for run in self.store.open_runs():
            if (heard := self.log.last_heard(run)) and datetime.now(UTC) - heard > after:
                self._runs.pop(run, None)
                end_run(self.home, self.store, run, "expired")

    def record_sent(self, message: Profile | Checked) -> None:
        """Enter in the release log what leaves outside a run."""
        if isinstance(message, Checked):
            self.log.record("check", **message.model_dump(mode="json", exclude={"kind"}))
        else:
            content = message.model_dump_json(include={"datasets"}).encode()
            self.log.record_change(
                "dictionary", datasets=[one.name for one in message.datasets], digest=sha256(content)
            )


def _as_problem(error: Exception) -> Problem:
    return as_problem(error) or Problem("an unexpected error", code="internal")
