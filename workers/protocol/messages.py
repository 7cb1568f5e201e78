"""Every message between a site and the centre. A frame is a message with raw bytes beside it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, StringConstraints, TypeAdapter, ValidationError

from computations.errors import Problem, problem_of
from computations.model import Model, Name
from computations.sites import Thresholds
from workers.protocol import PROTOCOL
from workers.protocol.dictionary import DatasetEntry
from workers.protocol.keys import Hex32, Identity, canonical, is_signed, sha256
from workers.protocol.mapping import Mapping
from workers.protocol.packing import Buffer, Malformed, split_header, with_header
from workers.protocol.secure_sum import Form
from workers.protocol.sheet import Sheet

RunId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]
Sentence = Annotated[str, StringConstraints(max_length=2000)]
RoundNumber = Annotated[int, Field(ge=0, lt=2**31)]
"""Rounds count from 1 through the whole run. Round 0 is the approval."""


class Member(Model):
    site: Name
    identity: Hex32
    mapping: Hex32


class Plan(Model):
    """The frozen run. Sites sign its digest, so that nothing in it can change after approval."""

    protocol: int = PROTOCOL
    run: RunId
    consortium: str = Field(max_length=200, description="Its unique name at the portal.")
    requester: str = Field(max_length=400)
    study: dict[str, JsonValue]
    attachments: dict[str, Hex32] = {}
    roster: tuple[Member, ...] = Field(min_length=1, max_length=2000)
    seed: int = Field(ge=0)
    centre_key: Hex32

    @cached_property
    def digest(self) -> str:
        return sha256(canonical(self.model_dump(mode="json")))

    @cached_property
    def sites(self) -> tuple[str, ...]:
        return tuple(member.site for member in self.roster)

    def attachment_file(self, name: str) -> str:
        """The digest, since the study's own name is not to be trusted as a path, and the ending that readers need."""
        return self.attachments[name] + "".join(part for part in Path(name).suffixes[-2:] if part[1:].isalnum())

    def member(self, site: str) -> Member:
        if site not in self.sites:
            raise Malformed(f"{site} is not on the roster")
        return self.roster[self.sites.index(site)]


class Signed(Model):
    site: Name
    signature: str = Field("", max_length=128)

    def _content(self) -> bytes:
        return canonical([type(self).__name__, self.model_dump(mode="json", exclude={"signature"})])

    def signed_by(self, identity: Identity) -> Self:
        return self.model_copy(update={"signature": identity.sign(self._content())})

    def is_from(self, identity: str) -> bool:
        return is_signed(self._content(), self.signature, identity)

    def verify(self, plan: Plan) -> None:
        if not self.is_from(plan.member(self.site).identity):
            raise Malformed(f"a signature is not that of {self.site}")


class Acceptance(Signed):
    plan: Hex32
    run_key: Hex32
    thresholds: Thresholds
    exposes: tuple[Name, ...] = ()
    """Sites whose own sums follow from this run together with an earlier one."""


def verify_acceptances(plan: Plan, acceptances: Sequence[Acceptance]) -> None:
    """Every site of the roster, in its order, has signed this very plan."""
    if tuple(acceptance.site for acceptance in acceptances) != plan.sites:
        raise Malformed("not every site has accepted the run")
    for acceptance in acceptances:
        acceptance.verify(plan)
        if acceptance.plan != plan.digest:
            raise Malformed(f"{acceptance.site} accepted another plan")


# To a site


class Proposal(Model):
    """The payload packs the attachments by name. It is sent again until the site accepts."""

    kind: Literal["proposal"] = "proposal"
    plan: Plan
    mapping: Mapping

    @property
    def run(self) -> str:
        return self.plan.run


class Approval(Model):
    kind: Literal["approval"] = "approval"
    run: RunId
    plan: Hex32
    steward: str = Field(max_length=400)
    risks: tuple[str, ...] = ()


class Request(Model):
    """The payload packs `args`, `kwargs` and, after a count, its shares as `evidence`."""

    kind: Literal["request"] = "request"
    run: RunId
    round: RoundNumber
    step: Name
    site_step: str = Field(max_length=200)
    acceptances: tuple[Acceptance, ...] = ()
    """Only in the first round."""


class Closing(Model):
    kind: Literal["closing"] = "closing"
    run: RunId
    outcome: Literal["done", "failed", "cancelled"]


class Check(Model):
    """Asks whether a mapping would work. `ticket` comes back in the answer."""

    kind: Literal["check"] = "check"
    ticket: str = Field(max_length=200)
    consortium: str = Field(max_length=200)
    study: dict[str, JsonValue]
    mapping: Mapping


# From a site


class Answer(Model):
    """To a proposal or an approval."""

    kind: Literal["answer"] = "answer"
    run: RunId
    sheet: Sheet
    acceptance: Acceptance | None = None
    waiting: Sentence = ""
    """What must happen at the site itself. If empty, a steward can approve in the portal."""


class Reply(Signed):
    """The payload is a share, a sealed value, or empty."""

    kind: Literal["reply"] = "reply"
    run: RunId
    round: RoundNumber
    request: Hex32
    payload: Hex32
    form: Form | None = None


class Failure(Model):
    kind: Literal["failure"] = "failure"
    run: RunId
    round: RoundNumber
    problem: Literal["failure", "bad-input", "refusal"]
    code: Name
    sentence: Sentence

    def as_problem(self, site: str) -> Problem:
        rule = f" refuses under its rule {self.code}" if self.problem == "refusal" else ""
        return problem_of(self.problem, self.code, f"{site}{rule}: {self.sentence}")


class Closed(Model):
    kind: Literal["closed"] = "closed"
    run: RunId


class StepCheck(Model):
    """Counts are text, since the site rounds them and hides small ones."""

    step: str
    usable: str
    excluded: dict[str, str] = {}
    problem: Sentence = ""


class Checked(Model):
    kind: Literal["checked"] = "checked"
    ticket: str = Field(max_length=200)
    problems: dict[str, Sentence] = Field({}, description='By variable; "" is the dataset as a whole.')
    steps: tuple[StepCheck, ...] = ()

    @property
    def ready(self) -> bool:
        return not self.problems and not any(step.problem for step in self.steps)


class Budget(Model):
    dataset: str = Field(max_length=200)
    epsilon_limit: float
    epsilon_spent: float
    private_only: bool = False


class Profile(Model):
    """What a site publishes when it starts, and whenever it changes."""

    kind: Literal["profile"] = "profile"
    protocol: int = PROTOCOL
    version: str = Field(max_length=50)
    identity: Hex32
    approval: Literal["portal", "site", "standing"]
    computations: tuple[str, ...]
    datasets: tuple[DatasetEntry, ...]
    budgets: tuple[Budget, ...] = ()


class Enrolment(Model):
    code: str = Field(max_length=200)
    identity: Hex32


class Heartbeat(Model):
    working: dict[RunId, Annotated[float, Field(ge=0, le=1)]] = Field(max_length=1000)
    """The runs and checks that the site is at work on, each with how far it is."""


Message = Proposal | Approval | Request | Closing | Check | Answer | Reply | Failure | Closed | Checked | Profile


@cache
def _parser() -> TypeAdapter[Any]:
    return TypeAdapter(Annotated[Message, Field(discriminator="kind")])


def parse_message(header: bytes | str) -> Message:
    try:
        message: Message = _parser().validate_json(header)
    except ValidationError:
        raise Malformed("it is no message of this protocol") from None
    return message


@dataclass(frozen=True)
class Frame:
    message: Message
    payload: Buffer = b""

    @cached_property
    def header(self) -> bytes:
        return with_header(self.message.model_dump_json().encode())

    @cached_property
    def digest(self) -> str:
        return sha256(canonical([self.message.model_dump(mode="json"), sha256(self.payload)]))

    def encode(self) -> bytes:
        return b"".join((self.header, self.payload))

    @classmethod
    def decode(cls, data: Buffer) -> "Frame":
        header, payload = split_header(data)
        return cls(parse_message(header), payload)
