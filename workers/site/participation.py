"""One site's part in one accepted run: from a request, through the gate, to a stored reply."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter

from computations import opening
from computations.contract import SiteStep
from computations.errors import Refusal
from computations.layout import Layout
from computations.sites import Thresholds
from computations.study import Step, parse_study
from workers.protocol import tally
from workers.protocol.keys import RunKey, seal, sha256
from workers.protocol.messages import Acceptance, Frame, Proposal, Reply, Request, verify_acceptances
from workers.protocol.packing import Buffer, pack, unpack
from workers.protocol.secure_sum import Form, make_share
from workers.site.approval import answer
from workers.site.cohort import SiteCohort
from workers.site.gate import Gate
from workers.site.holdings import Holdings
from workers.site.home import Home
from workers.site.store import Answered, Memory, Store
from workers.site.workspace import SiteWorkspace

_ACCEPTANCES = TypeAdapter(tuple[Acceptance, ...])


class Participation:
    """All that it holds in memory can be rebuilt from the store, so it may be dropped at any time."""

    def __init__(self, home: Home, store: Store, request: Request) -> None:
        self._home, self._store = home, store
        own, known = answer(home, store, request.run).acceptance, store.run(request.run)
        if own is None or known is None:
            raise Refusal("approval", "this site has not accepted the run")
        proposal = Proposal.model_validate_json(known["proposal"])
        self.plan, self._mapping, self._key = proposal.plan, proposal.mapping, RunKey(known["secret"])
        self._study = parse_study(self.plan.study)
        self._acceptances = (
            _ACCEPTANCES.validate_json(known["acceptances"]) if known["acceptances"] else request.acceptances
        )
        verify_acceptances(self.plan, self._acceptances)
        if self._acceptances[self.plan.sites.index(home.name)].run_key != own.run_key:
            raise Refusal(
                "approval", "this site no longer holds the key with which it accepted the run. Start a new run"
            )
        if not known["acceptances"]:
            store.query(
                "UPDATE runs SET acceptances = ? WHERE run = ?", _ACCEPTANCES.dump_json(self._acceptances), request.run
            )
        self._step: Step | None = None
        self._cohort: SiteCohort | None = None

    @cached_property
    def _holdings(self) -> Holdings:
        return Holdings(self._home.dataset(self._mapping.dataset))

    def reply(self, request: Request, frame: Frame, progress: Callable[[float], None]) -> Frame | None:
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

        cohort = self._cohort = self._cohort or self._build_cohort(step)
        cohort.on_progress = progress
        value = self._gate.release(site_step, site_step(cohort, *content["args"], **content["kwargs"]))
        form, payload = self._protect(step, site_step, value, request.round, frame.digest)
        reply = Reply(
            site=self._home.name,
            run=request.run,
            round=request.round,
            request=frame.digest,
            payload=sha256(payload),
            form=form,
        )
        sent = Frame(reply.signed_by(self._home.identity), payload)
        with self._store.replying(request.run, Answered(request.round, step.name, site_step.name, frame.digest), sent):
            self._memory.flush()
        return sent

    def _enter(self, name: str, last: Answered | None) -> Step:
        step, order = self._study.step(name), [step.name for step in self._study.steps]
        if order.index(name) - (order.index(last.step) if last else -1) not in (0, 1):
            raise Refusal("steps", "the steps of a study must run in their order")
        if step is not self._step:
            self._step, self._memory = step, Memory(self._store, self.plan.run, name)
            agreed = Thresholds.strictest([acceptance.thresholds for acceptance in self._acceptances])
            self._gate = Gate(self._home.policy, agreed, step, self.plan.sites, self._memory)
            self._cohort = None
            self._workspace = SiteWorkspace(self._home, self.plan, step)
            self._supplies = {
                name: self._holdings.supply(name, step.variables[name], self._mapping.supply(name))
                if name in self._study.variables
                else self._workspace.output(name, step.variables[name], self._holdings.subjects)
                for name in step.parameters.used_variables()
            }
        return step

    def _build_cohort(self, step: Step) -> SiteCohort:
        cohort = SiteCohort(
            site=self._home.name,
            roster=self.plan.sites,
            step=step,
            holdings=self._holdings,
            supplies=self._supplies,
            layouts={name: Layout.model_validate(one) for name, one in self._memory.get("layouts", {}).items()},
            rules=self._gate,
            workspace=self._workspace,
            memory=self._memory,
            split_key=self._home.split_key,
            unseal=lambda parcel: tally.open_parcel(self._key, self._acceptances, parcel),
        )
        self._gate.require_cohort(cohort.people())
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
        return make_share(value, self._pair_keys(round, request), counting=site_step.verb == "count")

    def _pair_keys(self, round: int, request: str) -> Sequence[tuple[bytes, bool]]:
        """Sites that were sent different plans or requests derive masks that do not cancel."""
        return [
            (self._key.with_peer(peer.run_key, "mask", self.plan.digest, round, request), self._home.name < peer.site)
            for peer in self._acceptances
            if peer.site != self._home.name
        ]
