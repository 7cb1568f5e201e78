"""A whole run with every site in this process."""

import os
import shutil
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from computations.errors import Problem, Refusal
from computations.report.page import write_report
from computations.study import Step
from computations.threads import blas_threads, cores_each
from workers.protocol.conductor import Conductor, Session
from workers.protocol.keys import RunKey, sha256
from workers.protocol.messages import Acceptance, Answer, Approval, Closing, Frame, Member, Plan, Proposal
from workers.protocol.packing import pack
from workers.simulator.destination import gather_site_results, staging, with_cache
from workers.simulator.study_file import StudyFile, read_study_file
from workers.site.node import Node

HEAD_START_SECONDS = 0.005
"""Sites that answer sooner than this go in turn, since their threads would only fight over the interpreter."""


class Watcher:
    """Hears how a run goes. This one says nothing."""

    def progress(self, step: int, steps: int, text: str, fraction: float) -> None:
        """`fraction` is how far the sites are within the current round."""

    def risk(self, site: str, text: str) -> None:
        """A risk that a steward would have been asked to accept."""


class Simulation:
    """Sites run in threads, and are reached only through frames."""

    def __init__(self, study_file: StudyFile, work: Path, watcher: Watcher | None = None) -> None:
        self.study_file, self.watcher = study_file, watcher or Watcher()
        self.nodes = {name: Node(home, durable=False) for name, home in study_file.make_homes(work).items()}
        self._pool = ThreadPoolExecutor(min(len(self.nodes), 2 * (os.cpu_count() or 1)))
        self._report: Callable[[str, float], None] = lambda site, fraction: None

    def deliver(self, site: str, frame: Frame) -> Frame | None:
        try:
            return self.nodes[site].handle(frame, lambda fraction: self._report(site, fraction))
        except Problem as problem:
            rule = f" refuses under its rule {problem.code}" if isinstance(problem, Refusal) else ""
            problem.args = (f"{site}{rule}: {problem}",)
            raise

    def exchange(self, frames: Mapping[str, Frame]) -> list[Frame]:
        futures, in_turn = [], True
        with blas_threads(cores_each(len(frames))):
            for site, frame in frames.items():
                futures.append(self._pool.submit(self.deliver, site, frame))
                in_turn = in_turn and not wait(futures[-1:], HEAD_START_SECONDS).not_done
            wait(futures)
        # A bad file is the cause to name, ahead of the refusals that may follow from it.
        if errors := [error for future in futures if (error := future.exception())]:
            raise min(errors, key=lambda error: isinstance(error, Refusal))
        return [reply for future in futures if (reply := future.result())]

    def open(self) -> Session:
        """Propose the study, and approve it on behalf of every steward."""
        file, key = self.study_file, RunKey(os.urandom(32))
        attachments = {name: path.read_bytes() for name, path in file.attachments.items()}
        plan = Plan(
            run=uuid.uuid4().hex,
            consortium="simulation",
            requester="commissure simulate",
            study=file.study.document,
            attachments={name: sha256(content) for name, content in attachments.items()},
            roster=tuple(
                Member(site=name, identity=self.nodes[name].home.identity.public, mapping=site.mapping.digest)
                for name, site in file.sites.items()
            ),
            seed=0,
            centre_key=key.public,
        )
        payload = pack(attachments)
        answers = self.exchange(
            {n: Frame(Proposal(plan=plan, mapping=s.mapping), payload) for n, s in file.sites.items()}
        )
        acceptances = [
            self._approve(plan, site, answer.message) for site, answer in zip(plan.sites, answers, strict=True)
        ]
        return Session(plan, acceptances, key, file.attachments.__getitem__)

    def _approve(self, plan: Plan, site: str, answer: Any) -> Acceptance:
        for risk in answer.sheet.risks:
            self.watcher.risk(site, risk)
        if answer.acceptance is None:
            approval = Approval(run=plan.run, plan=plan.digest, steward=plan.requester, risks=answer.sheet.risks)
            answer = self.exchange({site: Frame(approval)})[0].message
        if not isinstance(answer, Answer) or answer.acceptance is None:
            raise Refusal("approval", f"{site} does not accept the run: {answer.waiting}")
        return answer.acceptance

    def conduct(self, session: Session, step: Step, first_round: int) -> Conductor:
        conductor, evidence = Conductor(session, step, first_round), list[bytes]()
        while conductor.result is None:
            self._announce(conductor)
            request = conductor.request(evidence)
            replies = self.exchange(dict.fromkeys(self.nodes, request))
            evidence = [reply.encode() for reply in replies] if conductor.call.step.verb == "count" else []
            conductor.feed(conductor.total(replies, request.digest))
        return conductor

    def _announce(self, conductor: Conductor) -> None:
        steps, fractions = self.study_file.study.steps, dict.fromkeys(self.nodes, 0.0)
        text = f"{conductor.step.name}, round {conductor.round - conductor.first_round + 1} {conductor.sites.status}"

        def report(site: str, fraction: float) -> None:
            fractions[site] = fraction
            self.watcher.progress(steps.index(conductor.step), len(steps), text, min(fractions.values()))

        self._report = report
        report(conductor.sites.names[0], 0)

    def run(self, result: Path) -> None:
        study, session, next_round = self.study_file.study, self.open(), 1
        for step in study.steps:
            conductor = self.conduct(session, step, next_round)
            conductor.write(result / step.name)
            next_round = conductor.round
        self.exchange(dict.fromkeys(self.nodes, Frame(Closing(run=session.plan.run, outcome="done"))))
        write_report(
            result / "report.html", study.name, study.description, [result / step.name for step in study.steps]
        )
        for name, node in self.nodes.items():
            gather_site_results(result, name, node.home.results(session.plan.run))

    def run_approving_risks(self, result: Path) -> None:
        """A differencing risk that no sheet foresaw stops the run, and the next sheet names it."""
        for attempts_left in reversed(range(len(self.study_file.study.steps) + 1)):
            try:
                return self.run(result)
            except Refusal as refusal:
                if refusal.code != "differencing" or not attempts_left:
                    raise
                shutil.rmtree(result)
                result.mkdir()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        for node in self.nodes.values():
            node.store.close()


def simulate(path: Path, out: Path, watcher: Watcher | None = None, kind: type[Simulation] = Simulation) -> None:
    """Run a study file and leave its results in `out`."""
    study_file = with_cache(read_study_file(path), out)
    with staging(out, study_file.study) as (result, work):
        simulation = kind(study_file, work, watcher)
        try:
            simulation.run_approving_risks(result)
        finally:
            simulation.close()
