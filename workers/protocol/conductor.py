"""Drives one step's coordinator from round to round. The simulator and the aggregator share it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from computations import VERSION
from computations.errors import Problem
from computations.opening import open_step
from computations.result_files import write_result
from computations.results import Result
from computations.sites import Call, LoopStart, LoopState, Sites, Thresholds
from computations.study import Step, parse_study
from workers.protocol import tally
from workers.protocol.keys import RunKey
from workers.protocol.messages import Acceptance, Frame, Plan, Request
from workers.protocol.packing import Buffer, pack, unpack


@dataclass(frozen=True)
class Session:
    """A run that every site has accepted, as the centre holds it."""

    plan: Plan
    acceptances: Sequence[Acceptance]
    centre_key: RunKey
    attachment: Callable[[str], Path]


@dataclass(frozen=True)
class Checkpoint:
    """Replaces the totals of the rounds from `first_round` up to, but without, `next_round`."""

    loop: int
    first_round: int
    next_round: int
    state: Buffer


class Conductor:
    """`call` is what round `round` asks for, until the coordinator ends and `result` is set."""

    def __init__(
        self,
        session: Session,
        step: Step,
        first_round: int,
        checkpoints: Mapping[int, Checkpoint] | None = None,
        checkpoint_every: int | None = None,
    ) -> None:
        self.session, self.step = session, step
        self.first_round = self.round = first_round
        thresholds = Thresholds.strictest([acceptance.thresholds for acceptance in session.acceptances])
        self.sites = Sites(session.plan.sites, step.variables, thresholds, session.plan.seed, session.attachment)
        self.result: Result | None = None
        self.new_checkpoints: dict[int, Checkpoint] = {}
        self._checkpoints, self._every = checkpoints or {}, checkpoint_every
        self._loop, self._depth, self._loop_start, self._saved_at = -1, 0, 0, 0
        self._coroutine = self._conduct()
        self.call: Call
        self.feed(None, rounds=0)

    async def _conduct(self) -> Result:
        await open_step(self.sites, self.step.parameters, self.step.computation.reweighted)
        return await self.step.computation.coordinator(self.sites, self.step.parameters)

    def request(self, evidence: Sequence[Buffer] = ()) -> Frame:
        """`evidence` is the encoded replies of the round before, if that was a count."""
        message = Request(
            run=self.session.plan.run,
            round=self.round,
            step=self.step.name,
            site_step=self.call.step.name,
            acceptances=tuple(self.session.acceptances) if self.round == 1 else (),
        )
        return Frame(message, pack({"args": self.call.args, "kwargs": self.call.kwargs, "evidence": list(evidence)}))

    def total(self, replies: Iterable[Frame], request: str) -> Any:
        """What the replies to the request with this digest amount to."""
        session, step = self.session, self.call.step
        if step.verb in ("sum", "count"):
            return tally.add_shares(replies, session.plan, request)
        parcels = tally.gather_parcels(replies, session.plan, request)
        if step.verb == "each":
            return None
        if step.recipient:
            return parcels
        return {site: tally.open_parcel(session.centre_key, session.acceptances, p) for site, p in parcels.items()}

    def feed(self, total: Any, rounds: int = 1) -> None:
        """Hand the coordinator this round's total, and drive it to its next call or its end."""
        self.round += rounds
        try:
            asked = self._coroutine.send(total)
            while not isinstance(asked, Call):
                if isinstance(asked, LoopState):
                    self._note(asked)
                asked = self._coroutine.send(self._enter_loop() if isinstance(asked, LoopStart) else None)
        except StopIteration as stop:
            self.result = stop.value
        else:
            self.call = asked

    def expect(self, site_step: str) -> None:
        """On replay, the stored request is the truth: the coordinator must ask for the same step."""
        if self.result or self.call.step.name != site_step:
            raise Problem(f"{self.step.computation.name} took another course when it was replayed", code="replay")

    def _enter_loop(self) -> LoopState | None:
        self._depth += 1
        if self._depth > 1:
            return None
        self._loop += 1
        self._loop_start = self._saved_at = self.round
        if (checkpoint := self._checkpoints.get(self._loop)) is None:
            return None
        self.round = self._saved_at = checkpoint.next_round
        state, finished, self.sites.warnings, self.sites.curves = unpack(checkpoint.state)
        self._depth -= finished
        return LoopState(state, finished)

    def _note(self, offer: LoopState) -> None:
        # A replay on another processor may differ in its last bits, and would then end the loop in another round.
        if self._depth == 1 and self._every and self.round - self._saved_at >= (1 if offer.finished else self._every):
            state = pack((offer.state, offer.finished, self.sites.warnings, self.sites.curves))
            self.new_checkpoints[self._loop] = Checkpoint(self._loop, self._loop_start, self.round, state)
            self._saved_at = self.round
        self._depth -= offer.finished

    def _exact_steps_before(self) -> list[str]:
        earlier = takewhile(lambda step: step.name != self.step.name, parse_study(self.session.plan.study).steps)
        return [step.name for step in earlier if not step.parameters.is_private]

    def write(self, folder: Path) -> None:
        if (result := self.result) is None:
            raise ValueError("the step has not ended")
        sites, private = self.sites, self.step.parameters.is_private
        result.warnings = [*sites.warnings, *result.warnings]
        if private and (exact := self._exact_steps_before()):
            result.warnings.append(
                f"Earlier steps were not differentially private ({', '.join(exact)}), so ε covers only what this step "
                "releases, and not the study as a whole."
            )
        facts = step_facts(self.step, sites.names) | {
            "n": None if private else sites.rows,
            "people": None if private else sites.people,
            "rounds": self.round - self.first_round,
            "excluded": None if private else {why: sites.thresholds.shown(n) for why, n in sites.excluded.items() if n},
        }
        write_result(folder, result, facts)


def step_facts(step: Step, sites: Sequence[str]) -> dict[str, Any]:
    return {
        "step": step.name,
        "computation": step.computation.name,
        "title": step.computation.title,
        "version": step.computation.version,
        "commissure": VERSION,
        "parameters": step.parameters.model_dump(mode="json"),
        "sites": list(sites),
    }
