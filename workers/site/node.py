"""A site as the centre meets it: frames in, frames out. The worker and the simulator both use it."""

import logging
import shutil
import threading
from collections import defaultdict
from collections.abc import Callable

from computations.errors import Problem
from workers.protocol.messages import Approval, Closing, Failure, Frame, Proposal, Request
from workers.protocol.packing import Malformed, unpack
from workers.site import approval
from workers.site.gate import public_sentence
from workers.site.home import Home
from workers.site.participation import Participation
from workers.site.store import Store

logger = logging.getLogger(__name__)


class Node:
    def __init__(self, home: Home, durable: bool = True) -> None:
        self.home, self.store = home, Store(home.folder, durable)
        self._runs: dict[str, Participation] = {}
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def handle(self, frame: Frame, progress: Callable[[float], None] = lambda fraction: None) -> Frame | None:
        """Answer a message about a run. What goes wrong is raised with its details; see `failure`."""
        message = frame.message
        if not isinstance(message, Proposal | Approval | Request | Closing):
            raise Malformed("it is not addressed to a site")
        with self._locks[message.run]:
            match message:
                case Proposal():
                    approval.receive_proposal(self.home, self.store, message, unpack(frame.payload))
                case Approval():
                    if self.home.policy.approval != "site":
                        approval.approve(self.store, message)
                case Closing():
                    self._end(message.run, message.outcome)
                    return None
                case Request():
                    # Put back only on success, since a failed round may have changed it halfway.
                    participation = self._runs.pop(message.run, None) or Participation(self.home, self.store, message)
                    reply = participation.reply(message, frame, progress)
                    self._runs[message.run] = participation
                    return reply
            return Frame(approval.answer(self.home, self.store, message.run))

    def failure(self, run: str, round: int, error: Exception) -> Frame:
        """Log an error in full, and say of it only what the gate allows."""
        problem = error if isinstance(error, Problem) else Problem("an unexpected error", code="internal")
        logger.error("Run %s failed: %s", run, error, exc_info=None if error is problem else error)
        fields = {"run": run, "round": round, "problem": problem.kind, "code": problem.code}
        return Frame(Failure.model_validate(fields | {"sentence": public_sentence(problem)[:2000]}))

    def _end(self, run: str, outcome: str) -> None:
        self._runs.pop(run, None)
        self.store.end_run(run, outcome)
        shutil.rmtree(self.home.run_folder(run), ignore_errors=True)
