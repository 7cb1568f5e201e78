"""The life of a run, as far as sites are concerned. Who may ask for each change is decided in `actions`."""

import logging
import secrets
import uuid
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from computations.errors import BadInput, Problem
from computations.study import parse_study
from consortia import events
from consortia.exchange import dispatch, mailbox
from consortia.exchange.store import store
from consortia.models import LoopCheckpoint, Participant, Round, Run, Site, SiteMapping, Study
from workers.protocol import PROTOCOL
from workers.protocol.keys import RunKey, derive
from workers.protocol.messages import Approval, Member, Plan

logger = logging.getLogger(__name__)


def centre_key(run: str) -> RunKey:
    """The key to which sites seal what a run collects."""
    return RunKey(derive(settings.SECRET_KEY.encode(), "centre", run))


def round_deadline() -> datetime:
    return timezone.now() + timedelta(seconds=settings.ROUND_DEADLINE_SECONDS)


@transaction.atomic
def begin(study: Study, user: Any, sites: Sequence[Site], seed: int | None = None) -> Run:
    """Freeze the study, the roster and its mappings, and ask every site."""
    parsed = parse_study(study.document)
    attachments = dict(study.attachments.values_list("name", "digest"))
    if absent := [name for name in parsed.attachments() if name not in attachments]:
        raise BadInput(f"The study needs the attachment {absent[0]}. Upload it first.")
    mappings = {mapping.site_id: mapping for mapping in study.mappings.all()}
    if not sites:
        raise BadInput("The run has no sites. Add sites to the consortium first.")
    for site in sites:
        _require_ready(site, site.pk in mappings, {step.computation.name for step in parsed.steps})
    identifier = uuid.uuid4()
    plan = Plan(
        run=identifier.hex,
        consortium=study.consortium.slug,
        requester=user.email,
        study=study.document,
        attachments={name: attachments[name] for name in parsed.attachments()},
        roster=tuple(Member(site=s.name, identity=s.identity, mapping=mappings[s.pk].mapping.digest) for s in sites),
        seed=secrets.randbits(32) if seed is None else seed,
        centre_key=centre_key(identifier.hex).public,
    )
    deadline = timezone.now() + timedelta(seconds=settings.APPROVAL_DEADLINE_SECONDS)
    run = Run.objects.create(
        id=identifier, study=study, started_by=user, plan_json=plan.model_dump_json(), deadline=deadline
    )
    for participant in Participant.objects.bulk_create(
        Participant(run=run, site=site, mapping_json=mappings[site.pk].mapping_json) for site in sites
    ):
        dispatch.after_commit(dispatch.propose, participant)
    logger.info("The run was proposed to %d sites", len(sites), extra={"run": plan.run})
    return run


def _require_ready(site: Site, mapped: bool, computations: set[str]) -> None:
    if (profile := site.profile) is None:
        raise BadInput(f"{site.name} has not started its worker yet.")
    if profile.protocol != PROTOCOL:
        raise BadInput(
            f"{site.name} runs Commissure {profile.version}, which speaks protocol {profile.protocol}; "
            f"this portal speaks {PROTOCOL}. The older of the two must be upgraded."
        )
    if lacking := sorted(computations - set(profile.computations)):
        raise BadInput(f"{site.name} has not installed, or does not allow, {', '.join(lacking)}.")
    if not mapped:
        raise BadInput(f"{site.name} has not mapped the study's variables.")


def approve(participant: Participant, steward: str) -> None:
    """Pass on a steward's approval of the sheet that the site last sent, with its risks."""
    if (answer := participant.answer) is None or participant.run.state != Run.State.APPROVING:
        raise BadInput("The run does not await this site's approval.")
    approval = Approval(run=answer.run, plan=participant.run.plan.digest, steward=steward, risks=answer.sheet.risks)
    participant.approval_json = approval.model_dump_json()
    participant.save(update_fields=["approval_json"])
    dispatch.after_commit(dispatch.propose, participant)
    dispatch.after_commit(events.run_changed, participant.run_id)


def suspend(run: Run) -> bool:
    """Hold the run after the round that sites are working on."""
    return _move(run, Run.State.RUNNING, Run.State.SUSPENDED)


def resume(run: Run) -> bool:
    return _move(run, Run.State.SUSPENDED, Run.State.RUNNING)


def _move(run: Run, source: str, target: str) -> bool:
    moved = Run.objects.filter(pk=run.pk, state=source).update(state=target, deadline=round_deadline())
    run.refresh_from_db()
    dispatch.after_commit(mailbox.wake_aggregator, run.pk.hex)
    dispatch.after_commit(events.run_changed, run.pk)
    return bool(moved)


@transaction.atomic
def end(run: Run, state: str, problem: Problem | None = None, result: str = "") -> bool:
    """Give the run its final state, unless it has one. Returns whether this call did."""
    reason = {"problem_kind": problem.kind, "problem_code": problem.code, "problem": str(problem)} if problem else {}
    active = Run.objects.filter(pk=run.pk, state__in=Run.ACTIVE)
    if not active.update(state=state, ended=timezone.now(), result=result, finished_steps=[], **reason):
        return False
    run.refresh_from_db()
    run.participants.update(closing=True)
    Round.objects.filter(run=run).delete()
    LoopCheckpoint.objects.filter(run=run).delete()
    transaction.on_commit(lambda: store().delete(f"work/{run.pk.hex}"), robust=True)
    dispatch.after_commit(mailbox.close_rounds, run.pk.hex)
    dispatch.after_commit(dispatch.close, run.pk.hex, state, list(run.plan.sites))
    dispatch.after_commit(events.run_ended, run)
    logger.info("The run is %s%s", state, f" ({problem.code})" if problem else "", extra={"run": run.pk.hex})
    return True


def request_check(mapping: SiteMapping) -> None:
    """Forget the last check of a saved mapping, and ask its site for a new one."""
    mapping.ticket, mapping.checked_json = uuid.uuid4().hex, ""
    mapping.save(update_fields=["ticket", "checked_json"])
    dispatch.after_commit(dispatch.check, mapping)


def waiting_on(run: Run) -> dict[str, str]:
    """The sites that hold the run up, each with the reason in a few words."""
    if run.state == Run.State.APPROVING:
        pending = list(run.participants.filter(accepted=False).select_related("site"))
        present = mailbox.online(participant.site.name for participant in pending)
        return {p.site.name: _approval_wait(p) if p.site.name in present else "offline" for p in pending}
    sites = sorted(mailbox.awaited(run.pk.hex) or ()) if run.state == Run.State.RUNNING else []
    present, fractions = mailbox.online(sites), mailbox.working(run.pk.hex, sites)
    return {
        site: f"computing, {fractions[site]:.0%}"
        if fractions.get(site)
        else "computing"
        if site in present
        else "offline"
        for site in sites
    }


def _approval_wait(participant: Participant) -> str:
    if (answer := participant.answer) is None:
        return "preparing the approval sheet"
    return answer.waiting or ("confirming the approval" if participant.approval_json else "awaiting its steward")
