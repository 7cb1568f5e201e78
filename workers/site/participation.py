"""One site's part in one accepted run: from a request, through the gate, to a stored reply."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

from pydantic import TypeAdapter

from computations import opening
from computations.contract import SiteStep
from computations.errors import Refusal
from computations.sites import Thresholds
from computations.study import Step
from workers.protocol import tally
from workers.protocol.keys import RunKey, seal, sha256
from workers.protocol.messages import Acceptance, Frame, Reply, Request, verify_acceptances
from workers.protocol.packing import Buffer, pack, unpack
from workers.protocol.secure_sum import Form, make_share
from workers.site.approval import ProposedRun, open_run
from workers.site.cohort import SiteCohort
from workers.site.foreseen import holdings_for
from workers.site.gate import Gate, differencing
from workers.site.gate.runs import admit_thresholds
from workers.site.holdings import Holdings
from workers.site.home import Home
from workers.site.release_log import ReleaseLog
from workers.site.step_data import StepData
from workers.site.store import Answered, Memory, Store

_ACCEPTANCES = TypeAdapter(tuple[Acceptance, ...])


class Participation:
    """All that it holds in memory can be rebuilt from the store, so it may be dropped at any time."""

    def __init__(self, home: Home, store: Store, request: Request) -> None:
        self._home, self._store, self._log = home, store, ReleaseLog(store)
        self.settings = home.settings
        """The policy, pins and key under which the run was last admitted."""
        self._identity = home.identity
        self._run = run = ProposedRun(home, store, request.run)
        if run.acceptance is None:
            raise Refusal("approval", "this site has not accepted the run. Have its steward approve a new run")
        if run.obstacle() is not None:
            raise Refusal("approval", "the site's pins or its way of approving changed during the run. Start a new run")
        self.plan, self._key = run.proposal.plan, RunKey(run.secret)
        stored = open_run(store, request.run)["acceptances"]
        self._acceptances = _ACCEPTANCES.validate_json(stored) if stored else request.acceptances
        verify_acceptances(self.plan, self._acceptances)
        if self._acceptances[self.plan.sites.index(home.name)] != run.acceptance:
            raise Refusal(
                "approval", "this site no longer holds the key with which it accepted the run. Start a new run"
            )
        self._agreed = Thresholds.strictest([acceptance.thresholds for acceptance in self._acceptances])
        admit_thresholds(home.policy, self._agreed)
        if not stored:
            self._keep_acceptances()
        self._step: Step | None = None
        self._cohort: SiteCohort | None = None

    def _keep_acceptances(self) -> None:
        run = self.plan.run
        with self._store.transaction():
            self._store.query(
                "UPDATE runs SET acceptances = ? WHERE run = ?", _ACCEPTANCES.dump_json(self._acceptances), run
            )
            if warners := [one.site for one in self._acceptances if self._home.name in one.exposes]:
                self._log.record("exposure", run, reported_by=warners, risk=differencing.roster_risk(self._home.name))

    @cached_property
    def _holdings(self) -> Holdings:
        return holdings_for(self._home, self.plan.run, self._run.ledger.dataset)

    def reply(self, request: Request, frame: Frame, progress: Callable[[float], None]) -> Frame | None:
        open_run(self._store, request.run)
        last = self._store.answered(request.run)
        if last and request.round <= last.round:
            earlier = self._store.answered(request.run, request.round)
            if earlier is None or earlier.request != frame.digest:
                raise Refusal(
                    "rounds", "a round cannot be asked again with other content; one mask would cover two values"
                )
            return self._store.stored_reply(request.run, request.round)
        if request.round != (last.round if last else 0) + 1:
            raise Refusal("rounds", "rounds must come in order")

        content = unpack(frame.payload)
        step = self._enter(request.step, last)
        site_step = self._gate.admit(request.site_step)
        if last and last.step == step.name and self._memory.get("counting"):
            evidence = map(Frame.decode, content["evidence"])
            self._gate.learn(last.site_step, tally.add_shares(evidence, self.plan, last.request))
        self._memory.set("counting", site_step.verb == "count")
        if site_step in (opening.census, opening.settle):
            self._memory.set("layouts", content["kwargs"]["agreed"])
            self._cohort = None
        if site_step is opening.census:
            content["kwargs"]["reweighted"] = step.computation.reweighted

        cohort = self._cohort = self._cohort or self._build_cohort()
        cohort.require_unchanged()
        if not step.parameters.is_private:  # The pace of progress would hint at the size of the cohort.
            cohort.on_progress = progress
        if self._is_time_to_compare(step, site_step) and differencing.is_judged(step):
            history = differencing.History(self._store, self._run.ledger.dataset, self.plan)
            history.admit(step, self._run.study.steps, cohort, self._home.policy.min_cell, self._run.risks)
            self._memory.set("compared", True)
        value = self._gate.release(site_step, site_step(cohort, *content["args"], **content["kwargs"]), cohort)
        form, payload = self._protect(step, site_step, value, request.round, frame.digest)
        reply = Reply(
            site=self._home.name,
            run=request.run,
            round=request.round,
            request=frame.digest,
            payload=sha256(payload),
            form=form,
        )
        sent = Frame(reply.signed_by(self._identity), payload)
        with self._store.replying(request.run, Answered(request.round, step.name, site_step.name, frame.digest), sent):
            # The operator may have stopped the run while the step was working.
            open_run(self._store, request.run)
            self._memory.flush()
            self._account(step, site_step, reply, len(payload))
        return sent

    def _is_time_to_compare(self, step: Step, site_step: SiteStep[..., Any]) -> bool:
        """Where rows may yet be left out, the cohort is compared with earlier ones just before its first sum."""
        if step.parameters.may_leave_out:
            return site_step.verb == "sum" and not self._memory.get("compared")
        return site_step is opening.census

    def _account(self, step: Step, site_step: SiteStep[..., Any], reply: Reply, size: int) -> None:
        if noised := self._gate.spends(site_step):
            self._run.ledger.debit(reply.run, step.name)
        self._log.record(
            "kept" if site_step.verb == "each" else "release",
            reply.run,
            step=step.name,
            round=reply.round,
            what=site_step.releases,
            masked=reply.form is not None,
            noised=noised,
            bytes=size,
            request=reply.request,
            payload=reply.payload,
        )

    def _enter(self, name: str, last: Answered | None) -> Step:
        study = self._run.study
        step, order = study.step(name), [step.name for step in study.steps]
        if order.index(name) - (order.index(last.step) if last else -1) not in (0, 1):
            raise Refusal("steps", "the steps of a study must run in their order")
        if step is not self._step:
            self._step, self._memory, self._cohort = step, Memory(self._store, self.plan.run, name), None
            self._gate = Gate(self._home.policy, self._agreed, step, self.plan.sites, self._memory)
            self._data = StepData(self._home, self._run.proposal, study, step, self._holdings)
        return step

    def _build_cohort(self) -> SiteCohort:
        # The cohort must not refer back here, or its data would outlive the run until the collector came by.
        cohort = self._data.cohort(self._gate, self._memory, partial(tally.open_parcel, self._key, self._acceptances))
        self._gate.require_cohort(cohort.people(), lambda: len(set(self._holdings.persons)))
        return cohort

    def _protect(
        self, step: Step, site_step: SiteStep[..., Any], value: Any, round: int, request: str
    ) -> tuple[Form | None, Buffer]:
        if site_step.verb == "each":
            return None, b""
        if site_step.verb == "collect":
            recipient = self.plan.centre_key
            if site_step.recipient:
                name = site_step.recipient(step.parameters, self.plan.sites)
                recipient = self._acceptances[self.plan.sites.index(name)].run_key
            return None, seal(tally.parcel_key(self._key, recipient, self._home.name, request), pack(value))
        counting = site_step.verb == "count" and not site_step.measured
        return make_share(value, self._pair_keys(round, request), counting)

    def _pair_keys(self, round: int, request: str) -> Sequence[tuple[bytes, bool]]:
        """Sites that were sent different plans or requests derive masks that do not cancel."""
        return [
            (self._key.with_peer(peer.run_key, "mask", self.plan.digest, round, request), self._home.name < peer.site)
            for peer in self._acceptances
            if peer.site != self._home.name
        ]
