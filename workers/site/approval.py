"""From a proposal to an acceptance: the risks, and who must say yes."""

import json
import os
import shutil
import sqlite3
from collections.abc import Mapping
from functools import cached_property
from typing import Literal

from computations.errors import Problem, Refusal, problem_of
from computations.study import Study, parse_study
from workers.protocol.keys import RunKey, sha256
from workers.protocol.messages import Acceptance, Answer, Approval, Proposal
from workers.protocol.packing import Malformed
from workers.protocol.sheet import Sheet
from workers.site.files import replace_file
from workers.site.gate import admit_run, differencing, public_sentence
from workers.site.gate.runs import admit_cost, unpinned_peers
from workers.site.home import Home
from workers.site.ledger import Ledger, costs_of
from workers.site.release_log import ReleaseLog
from workers.site.sheet import approval_sheet, budget_words
from workers.site.step_data import foreseen_cohorts
from workers.site.store import Store
from workers.site.workspace import attachment_path


def receive_proposal(home: Home, store: Store, proposal: Proposal, attachments: Mapping[str, bytes]) -> None:
    plan, known, dataset = proposal.plan, store.run(proposal.run), proposal.mapping.dataset
    ReleaseLog(store).record_change(
        "request",
        plan.run,
        requester=plan.requester,
        consortium=plan.consortium,
        study=str(plan.study.get("name"))[:200],
        dataset=dataset,
        sites=plan.sites,
        plan=plan.digest,
    )
    own = plan.member(home.name)
    if own.identity != home.identity.public or own.mapping != proposal.mapping.digest:
        raise Refusal("approval", "the plan names another key or mapping than this site's. Start a new run")
    if known:
        if Proposal.model_validate_json(known["proposal"]).plan.digest != plan.digest:
            raise Refusal("approval", "the plan of a run cannot change. Start a new run")
        return
    study = parse_study(plan.study)
    admit_run(home.policy, plan, study, dataset)
    admit_cost(home.policy, Ledger(store, dataset), plan.run, costs_of(study))
    for name in study.attachments():
        if name not in attachments or sha256(attachments[name]) != plan.attachments.get(name):
            raise Malformed("an attachment is not the one that the plan names")
        replace_file(attachment_path(home.run_folder(plan.run), plan, name), attachments[name], home.durable)
    risks, exposed, examined = _risks(home, store, proposal, study)
    store.query(
        "INSERT INTO runs (run, proposal, secret, risks, exposed, examined) VALUES (?, ?, ?, ?, ?, ?)",
        *(plan.run, proposal.model_dump_json(), os.urandom(32), json.dumps(risks), json.dumps(exposed), examined),
    )


def _risks(home: Home, store: Store, proposal: Proposal, study: Study) -> tuple[list[str], list[str], bool]:
    """What an approval must name, the sites that the roster would expose, and whether the data was looked at."""
    risks = [f'Step "{step.name}": {risk}' for step in study.steps for risk in step.parameters.risks()]
    if not (judged := list(filter(differencing.is_judged, study.steps))):
        return risks, [], False
    history = differencing.History(store, proposal.mapping.dataset, proposal.plan)
    groups, exposed = history.groups(), history.exposed_sites()
    compared = bool(groups.subjects) or len(judged) > 1 or getattr(judged[0].parameters, "holdout", None) is not None
    if examined := compared and differencing.may_examine(store, home.policy):
        cohorts = foreseen_cohorts(home, store, proposal, study)
        risks += differencing.foreseen_risks(groups, cohorts, study.steps, home.policy.min_cell)
    elif compared:
        risks.append(differencing.UNEXAMINED)
    risks += [*history.unforeseen(), *map(differencing.roster_risk, exposed)]
    return list(dict.fromkeys(risks)), exposed, examined


class ProposedRun:
    """A run that has not ended at this site. The worker and the command line may both act on it."""

    def __init__(self, home: Home, store: Store, run: str) -> None:
        self._home, self._store, self.run = home, store, run
        self.proposal = Proposal.model_validate_json(self._row["proposal"])
        self.ledger = Ledger(store, self.proposal.mapping.dataset)
        self.risks: list[str] = json.loads(self._row["risks"])

    @property
    def _row(self) -> sqlite3.Row:
        return open_run(self._store, self.run)

    @cached_property
    def study(self) -> Study:
        return parse_study(self.proposal.plan.study)

    @property
    def secret(self) -> bytes:
        return bytes(self._row["secret"])

    @property
    def acceptance(self) -> Acceptance | None:
        text = self._row["acceptance"]
        return Acceptance.model_validate_json(text) if text else None

    def sheet(self) -> Sheet:
        budget = budget_words(self._home.policy, self.ledger, self.run, self.study)
        exposed = json.loads(self._row["exposed"])
        return approval_sheet(self.proposal, self.study, self._home.name, budget, self.risks, exposed)

    def approve(self, approval: Approval, place: Literal["portal", "site"]) -> None:
        """An approval counts only if it names every risk, and comes from where the policy says."""
        if self.proposal.plan.digest != approval.plan:
            raise Refusal("approval", "the approval is for another plan than the one that this site saw")
        if not set(self.risks) <= set(approval.risks) or (place == "portal" and self._home.policy.approval == "site"):
            return
        with self._store.transaction():
            if self._row["approved_at"] not in (place, "site"):
                self._store.query("UPDATE runs SET approved_at = ? WHERE run = ?", place, self.run)
                ReleaseLog(self._store).record("approval", self.run, by=approval.steward, at=place, risks=self.risks)

    def decline(self, steward: str) -> None:
        refusal = Refusal("approval", "the site's staff declined the run. Ask them what they would accept")
        ReleaseLog(self._store).record("refusal", self.run, rule=refusal.code, by=steward)
        end_run(self._home, self._store, self.run, "cancelled", refusal)

    def obstacle(self) -> str | None:
        """What the run still waits for under today's policy and pins. "" is a steward in the portal."""
        policy, plan, approved_at = self._home.policy, self.proposal.plan, self._row["approved_at"]
        admit_run(policy, plan, self.study, self.ledger.dataset)
        admit_cost(policy, self.ledger, self.run, costs_of(self.study))
        if strangers := unpinned_peers(self._home, plan):
            return strangers[:2000]
        if policy.approval == "site":
            return None if approved_at == "site" else "It must be approved at the site"
        return None if approved_at or (policy.approval == "standing" and not self.risks) else ""

    def answer(self) -> Answer:
        sheet = self.sheet()
        with self._store.transaction():
            if (waiting := self.obstacle()) is not None:
                return Answer(run=self.run, sheet=sheet, waiting=waiting)
            return Answer(run=self.run, sheet=sheet, acceptance=self.acceptance or self._accept(sheet))

    def _accept(self, sheet: Sheet) -> Acceptance:
        """A site signs one acceptance a run, so that the portal cannot show its peers different thresholds."""
        policy = self._home.policy
        acceptance = Acceptance(
            site=self._home.name,
            plan=self.proposal.plan.digest,
            run_key=RunKey(self.secret).public,
            thresholds=policy.thresholds,
            exposes=sheet.exposed,
        ).signed_by(self._home.identity)
        self._store.query("UPDATE runs SET acceptance = ? WHERE run = ?", acceptance.model_dump_json(), self.run)
        self.ledger.set_aside(self.run, costs_of(self.study))
        ReleaseLog(self._store).record(
            "acceptance",
            self.run,
            approval=self._row["approved_at"] or "standing",
            policy=sha256(policy.model_dump_json().encode()),
            sheet=sheet.model_dump(mode="json"),
        )
        return acceptance


def open_run(store: Store, run: str) -> sqlite3.Row:
    """The row of a run that goes on. One that failed here fails again in the same words."""
    row = store.run(run)
    if row is None:
        raise Refusal("approval", "this site has not been asked to approve the run. Start a new run")
    if row["failure"]:
        problem = problem_of(*json.loads(row["failure"]))
        problem.shareable = True
        raise problem
    if row["outcome"]:
        raise Refusal("approval", "the run has ended at this site. Start a new run")
    return row


def end_run(home: Home, store: Store, run: str, outcome: str, cause: Problem | None = None) -> None:
    failure = json.dumps([cause.kind, cause.code, public_sentence(cause)]) if cause else None
    with store.transaction():
        if (row := store.run(run)) is None or row["outcome"]:
            return
        store.end_run(run, outcome, failure)
        ReleaseLog(store).record("end", run, outcome=outcome)
    store.sweep(run)
    shutil.rmtree(home.run_folder(run), ignore_errors=True)
