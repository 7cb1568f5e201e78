"""One run at the centre: takes it from a finished round to the next request, or to its results."""

import shutil
import uuid
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from django.db import transaction

from computations.errors import Problem
from computations.report.page import write_report
from computations.study import parse_study
from consortia.exchange import lifecycle, mailbox
from consortia.exchange.store import attachment_key, discard, fetch, key_of, store, stow, work_key
from consortia.models import LoopCheckpoint, Round, Run
from workers.aggregator import claims
from workers.protocol.conductor import Checkpoint, Conductor, Session
from workers.protocol.messages import Frame, Plan
from workers.protocol.packing import Buffer, packed_parts, unpack

CHECKPOINT_ROUNDS = 20
CURVE_POINTS = 200


class Superseded(Exception):
    """The run was cancelled, or another aggregator moved it on."""


class Course:
    """It caches the live coordinator. After any error it must be dropped, and built anew from the database."""

    def __init__(self, run: Run) -> None:
        self.run, self.plan = run, run.plan
        self.study = parse_study(self.plan.study)
        acceptances = [a for p in run.participants.all() if p.answer and (a := p.answer.acceptance)]
        key = lifecycle.centre_key(self.plan.run)
        if key.public != self.plan.centre_key:
            raise Problem("the portal's secret key changed during the run; start it again", code="secret-key")
        self._session = Session(self.plan, acceptances, key, partial(_attachment, self.plan))
        self._conductor: Conductor | None = None
        self._awaited: Round | None = None

    def advance(self) -> bool:
        """Do what is due, and return whether the run moved."""
        if self.run.round == 0:
            self._commit(self._start(0, 1), [], [], None)
            return True
        if (awaited := self._completed_round()) is None:
            return False
        conductor = self._caught_up()
        conductor.expect(awaited.site_step)
        counting, evidence, shares = conductor.call.step.verb == "count", list[Buffer](), list[bytes]()

        def replies() -> Iterator[Frame]:
            for stowed in mailbox.replies(self.plan.run, self.plan.sites):
                encoded = fetch(stowed)
                shares.append(stowed if key_of(stowed) else b"")
                evidence.extend([encoded] if counting else [])
                yield Frame.decode(encoded)

        try:
            total = conductor.total(replies(), awaited.digest)
        except FileNotFoundError:
            mailbox.close_rounds(self.plan.run)
            raise Superseded from None
        stowed_total = stow(self.plan.run, *packed_parts(total))
        conductor.feed(total)
        spent: list[Any] = [*shares, awaited.request]
        if conductor.result is None:
            self._commit(conductor, evidence, spent, stowed_total)
        else:
            self._end_step(conductor, [*spent, stowed_total])
        return True

    def _completed_round(self) -> Round | None:
        """The awaited round, if all replies are in. If Redis has forgotten it, it is asked again."""
        run = self.plan.run
        if self._awaited and mailbox.awaited(run, self._awaited.digest) == set():
            return self._awaited
        self.run.refresh_from_db()
        if self.run.state != Run.State.RUNNING:
            return None
        self._awaited = awaited = self.run.rounds.get(number=self.run.round)
        outstanding = mailbox.awaited(run, awaited.digest)
        if outstanding is None and awaited.request:
            mailbox.open_round(run, awaited.digest, self.plan.sites, bytes(awaited.request))
        return awaited if outstanding == set() else None

    def _start(self, position: int, first_round: int, checkpoints: dict[int, Checkpoint] | None = None) -> Conductor:
        return Conductor(self._session, self.study.steps[position], first_round, checkpoints, CHECKPOINT_ROUNDS)

    def _caught_up(self) -> Conductor:
        """The coordinator at the awaited round: the cached one if the stored totals reach it, or a replay."""
        run, conductor = self.run, self._conductor
        if conductor and conductor.round == run.round:
            return conductor
        stored = run.rounds.filter(total__isnull=False)
        behind = conductor and conductor.step.name == run.step
        if not (
            conductor and behind and stored.filter(number__gte=conductor.round).count() == run.round - conductor.round
        ):
            checkpoints = {
                c.loop: Checkpoint(c.loop, c.first_round, c.next_round, fetch(c.state)) for c in run.checkpoints.all()
            }
            conductor = self._start(len(run.finished_steps), run.step_first_round, checkpoints)
        while conductor.round < run.round:
            if (earlier := stored.filter(number=conductor.round).first()) is None:
                raise Superseded
            conductor.expect(earlier.site_step)
            conductor.feed(unpack(fetch(earlier.total or b"")))
        return conductor

    def _end_step(self, conductor: Conductor, spent: list[Any]) -> None:
        with store().draft() as draft:
            conductor.write(draft)
            if len(self.run.finished_steps) + 1 == len(self.study.steps):
                return self._finish(draft)
            store().put(key := work_key(self.plan.run), draft)
        following = self._start(len(self.run.finished_steps) + 1, conductor.round)
        self._commit(following, [], spent, None, finished_steps=[*self.run.finished_steps, key])

    def _finish(self, last_step: Path) -> None:
        with store().draft() as draft:
            folders = [draft / step.name for step in self.study.steps]
            draft.mkdir()
            for key, folder in zip(self.run.finished_steps, folders, strict=False):
                shutil.copytree(store().local(key), folder)
            last_step.rename(folders[-1])
            write_report(draft / "report.html", self.study.name, self.study.description, folders)
            store().put(result := f"results/{self.plan.run}-{uuid.uuid4().hex[:8]}", draft)
        if not lifecycle.end(self.run, Run.State.DONE, result=result):
            store().delete(result)

    def _commit(
        self, conductor: Conductor, evidence: list[Buffer], spent: list[Any], total: bytes | None, **changes: Any
    ) -> None:
        """Store the last total and the next request together, and only then ask the sites.

        Without a total, a step has begun, and the rounds of the one before are no longer needed.
        """
        run, frame, sites = self.run, conductor.request(evidence), conductor.sites
        request = stow(self.plan.run, frame.header, frame.payload)
        states = {loop: stow(self.plan.run, c.state) for loop, c in conductor.new_checkpoints.items()}
        changes |= {"round": conductor.round, "deadline": lifecycle.round_deadline()}
        shown = {
            "step": conductor.step.name,
            "step_first_round": conductor.first_round,
            "status": sites.status[:200],
            "curves": {name: _thinned(values) for name, values in sites.curves.items()},
        }
        changes |= {name: value for name, value in shown.items() if value != getattr(run, name)}
        rounds, checkpoints = Round.objects.filter(run=run), LoopCheckpoint.objects.filter(run=run)
        with transaction.atomic():
            if not Run.objects.filter(pk=run.pk, round=run.round, state=Run.State.RUNNING).update(**changes):
                raise Superseded
            if total is None:
                spent += _deleted(rounds, "total") + _deleted(checkpoints, "state")
            else:
                rounds.filter(number=run.round).update(total=total, request=None)
            for loop, c in conductor.new_checkpoints.items():
                spent += _deleted(checkpoints.filter(loop=loop), "state")
                spent += _deleted(rounds.filter(number__gte=c.first_round, number__lt=c.next_round), "total")
                checkpoints.create(
                    run=run, loop=loop, first_round=c.first_round, next_round=c.next_round, state=states[loop]
                )
            self._awaited = rounds.create(
                run=run,
                number=conductor.round,
                site_step=conductor.call.step.name,
                digest=frame.digest,
                request=request,
            )
        conductor.new_checkpoints.clear()
        self._conductor = conductor
        for name, value in changes.items():
            setattr(run, name, value)
        claims.release(self.plan.run)
        mailbox.open_round(self.plan.run, frame.digest, self.plan.sites, request)
        for stowed in spent:
            discard(stowed)


def _attachment(plan: Plan, name: str) -> Path:
    """Readers go by a file's ending, which the store's keys lack."""
    folder, file = f"work/{plan.run}", plan.attachment_file(name)
    if file not in store().children(folder):
        store().save(f"{folder}/{file}", store().local(attachment_key(plan.attachments[name])).read_bytes())
    return store().local(f"{folder}/{file}")


def _deleted(rows: Any, field: str) -> list[bytes]:
    """Delete rows, and return their references into the store."""
    stowed = rows.values_list(field, flat=True).iterator()
    references = [bytes(value) for value in stowed if value and key_of(value)]
    rows.delete()
    return references


def _thinned(values: list[float]) -> list[float | None]:
    kept = values[:: -(len(values) // CURVE_POINTS + 1)][::-1]
    return [float(value) if abs(value) < 1e300 else None for value in kept]
