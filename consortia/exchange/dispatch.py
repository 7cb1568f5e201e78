"""Sends sites what the database says is due. Sending twice is harmless."""

import logging
from collections.abc import Callable
from functools import partial

from django.db import transaction
from kombu.exceptions import OperationalError
from redis import RedisError

from consortia.exchange import mailbox
from consortia.exchange.store import attachment_key, store, stow
from consortia.models import Participant, SiteMapping
from workers.protocol.mapping import Mapping
from workers.protocol.messages import Approval, Check, Closing, Frame, Proposal
from workers.protocol.packing import pack

logger = logging.getLogger(__name__)
IDLE_LEASE_SECONDS = 60


def after_commit(send: Callable[..., object], *arguments: object) -> None:
    """A message is only a wake-up: if Redis is away, the sweep sends it later."""

    def attempt() -> None:
        try:
            partial(send, *arguments)()
        except (RedisError, OperationalError) as error:
            logger.warning("Redis is away, so a message waits for the sweep: %s", error)

    transaction.on_commit(attempt)


def propose(participant: Participant) -> None:
    """Send the proposal, or the steward's approval once the site has answered."""
    plan = participant.run.plan
    if participant.approval_json:
        frame = Frame(Approval.model_validate_json(participant.approval_json))
    else:
        # A site that has answered holds the attachments already.
        wanted = {} if participant.answer_json else plan.attachments
        files = {name: store().local(attachment_key(digest)).read_bytes() for name, digest in wanted.items()}
        frame = Frame(Proposal(plan=plan, mapping=Mapping.model_validate_json(participant.mapping_json)), pack(files))
    # Asking again shows what has changed at the site. There is no hurry while only a steward is awaited.
    idle = (answer := participant.answer) and not answer.waiting and not participant.approval_json
    lease = IDLE_LEASE_SECONDS if idle else mailbox.LEASE_SECONDS
    mailbox.send(plan.run, [participant.site.name], stow(plan.run, frame.header, frame.payload), lease)


def close(run: str, outcome: str, sites: list[str]) -> None:
    mailbox.send(run, sites, b"=" + Frame(Closing.model_validate({"run": run, "outcome": outcome})).header)


def check(mapping: SiteMapping) -> None:
    study = mapping.study
    message = Check(
        ticket=mapping.ticket, consortium=study.consortium.slug, study=study.document, mapping=mapping.mapping
    )
    mailbox.send(mapping.ticket, [mapping.site.name], b"=" + Frame(message).header)
