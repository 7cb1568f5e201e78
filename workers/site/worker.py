"""The site's Celery worker: one task, which hands a frame to the node and sends back its answer."""

import itertools
import logging
import sqlite3
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from logging.handlers import RotatingFileHandler

from celery import Celery
from kombu import Queue

from computations.errors import BadInput, Problem
from workers.celery_worker import every, work_until_stopped
from workers.protocol.logs import JsonLines
from workers.protocol.messages import Approval, Check, Checked, Closed, Closing, Frame, Profile, Proposal, Request
from workers.site.checking import check_mapping
from workers.site.home import Home
from workers.site.ledger import catch_up
from workers.site.link import Link, Unreachable
from workers.site.node import Node
from workers.site.profile import site_profile
from workers.site.transport import TASK, Transport

logger = logging.getLogger(__name__)
THREADS = 16
PROFILE_SECONDS = 3
# A full disk or a lost mount may pass. The portal asks again every few seconds.
ATTEMPTS = 10
Job = tuple[str, str, int]
"""The run or check, the kind of message, and the round."""


class Worker:
    def __init__(self, home: Home) -> None:
        self.node, self.link = Node(home), Link(home)
        self._frames: dict[str, tuple[Job, Frame]] = {}
        self._tickets = itertools.count()
        self._working: dict[Job, float] = {}
        self._setbacks: Counter[Job] = Counter()
        self._published: Profile | None = None
        self._complaint = ""

    def next_ticket(self) -> str | None:
        """Wait for a frame that is not already being worked on."""
        try:
            frame = self.link.poll()
        except Problem as problem:
            self.complain(problem)
            self._published = None
            time.sleep(0.5 if isinstance(problem, Unreachable) else 2)
            with suppress(Problem):  # The site may have been enrolled again.
                if (link := Link(self.node.home)).address != self.link.address:
                    self.link = link
            return None
        self._complaint = ""
        job: Job
        match message := frame and frame.message:
            case Check():
                job = message.ticket, message.kind, 0
            case Request():
                job = message.run, message.kind, message.round
            case Proposal() | Approval() | Closing():
                job = message.run, message.kind, 0
            case _:
                return None
        if frame is None or job in self._working:
            return None
        self._working[job] = 0.0
        self._frames[ticket := str(next(self._tickets))] = job, frame
        return ticket

    def handle(self, ticket: str) -> None:
        job, frame = self._frames.pop(ticket)
        try:
            if answer := self._answer(job, frame):
                self._send(job, answer)
        finally:
            del self._working[job]

    def _answer(self, job: Job, frame: Frame) -> Frame | None:
        message = frame.message
        try:
            if isinstance(message, Check):
                checked = check_mapping(self.node.home, message)
                self.node.record_sent(checked)
                return Frame(checked)
            answer = self.node.handle(frame, partial(self._progress, job))
            return Frame(Closed(run=message.run)) if isinstance(message, Closing) else answer
        except Exception as error:
            self._setbacks[job] += 1
            if isinstance(error, OSError | sqlite3.OperationalError) and self._setbacks[job] < ATTEMPTS:
                logger.warning("The work will be tried again: %s", error, extra={"run": job[0]})
                return None
            del self._setbacks[job]
            if isinstance(message, Check):
                logger.exception("A mapping could not be checked")
                return Frame(Checked(ticket=message.ticket, problems={"": "the check failed; see the site's log"}))
            return self.node.failure(job[0], job[2], error)

    def _progress(self, job: Job, fraction: float) -> None:
        if (job[0], "closing", 0) in self._working:
            raise Problem("the run ended while this site was working on it", code="ended", shareable=True)
        self._working[job] = min(max(fraction, 0), 1)

    def _send(self, job: Job, frame: Frame) -> None:
        """An answer that cannot be sent is not lost: the portal asks again."""
        try:
            self.link.send(frame)
        except Problem as problem:
            self.complain(problem)
            if "answered 413" in str(problem):
                too_large = Problem(f"a reply is too large: {problem}", code="too-large", shareable=True)
                self.link.send(self.node.failure(job[0], job[2], too_large))

    def beat(self) -> None:
        if working := {job[0]: fraction for job, fraction in list(self._working.items())}:
            self.link.heartbeat(working)

    def publish(self) -> None:
        if self._published is None:
            catch_up(self.node.home, self.node.store, self.link.published_budgets())
        profile = site_profile(self.node.home, self.node.store)
        if profile != self._published:
            self.node.record_sent(profile)
            self.link.send(Frame(profile))
            self._published = profile

    def complain(self, error: Exception) -> None:
        if str(error) != self._complaint:
            logger.warning("%s", error, exc_info=None if isinstance(error, Problem) else error)
            self._complaint = str(error)


def _sole_worker(home: Home) -> sqlite3.Connection:
    """Two workers would each act on a stale memory of a step. SQLite's lock is portable, and dies with the process."""
    lock = sqlite3.connect(home.folder / ".worker", timeout=2, isolation_level=None)
    try:
        lock.executescript("PRAGMA journal_mode=OFF; BEGIN EXCLUSIVE")
    except sqlite3.OperationalError:
        raise BadInput(f"a worker is running for the site in {home.folder} already") from None
    return lock


def run_worker(home: Home) -> None:
    _lock = _sole_worker(home)
    log_file = RotatingFileHandler(home.log_file, maxBytes=2**24, backupCount=5, encoding="utf-8")
    log_file.setFormatter(JsonLines())
    logging.basicConfig(format="%(asctime)s %(message)s", handlers=[log_file, logging.StreamHandler()])
    logging.getLogger("workers").setLevel(logging.INFO)

    worker = Worker(home)
    app = Celery("site", fixups=[])
    app.conf.update(
        broker_url="memory://portal",  # Never used, but kombu wants a host name.
        broker_transport=f"{Transport.__module__}:{Transport.__name__}",
        broker_transport_options={"next_ticket": worker.next_ticket},
        task_queues=[Queue("site", no_declare=True)],
        task_default_queue="site",
        worker_prefetch_multiplier=0,
    )

    @app.task(name=TASK)
    def handle(ticket: str) -> None:
        worker.handle(ticket)

    for seconds, job in ((1, worker.beat), (PROFILE_SECONDS, worker.publish), (3600, worker.node.expire_runs)):
        every(seconds, job, worker.complain)
    logger.info("%s is working for %s", home.name, worker.link.address.portal)
    work_until_stopped(app, THREADS)
