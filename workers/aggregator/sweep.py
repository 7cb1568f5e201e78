"""Finds overdue work in the database and sends it again. Several aggregators may sweep at once."""

import logging
import uuid
from datetime import timedelta

from django.utils import timezone

from computations.errors import Problem
from consortia import events
from consortia.exchange import dispatch, lifecycle, mailbox
from consortia.exchange.store import store
from consortia.models import Participant, Run, SiteMapping
from workers.aggregator import advancing, claims

logger = logging.getLogger(__name__)
# A site that is away for longer than this is not told of a run's end.
CLOSING_DAYS = 30
# Replies that came just in time are still added.
CENTRE_GRACE = timedelta(minutes=10)


def sweep() -> None:
    runs = list(Run.objects.filter(state__in=[Run.State.APPROVING, Run.State.RUNNING]).defer("curves", "plan_json"))
    for run in runs:
        try:
            if run.state == Run.State.APPROVING:
                _chase_approvals(run)
            elif not claims.is_claimed(run.pk.hex):
                _chase_replies(run)
        except (Problem, OSError, ValueError) as error:
            logger.warning("The sweep passes over a run: %s", error, extra={"run": run.pk.hex})
    for stale in set(advancing.courses) - {run.pk.hex for run in runs}:
        advancing.courses.pop(stale, None)
    _chase_closings()
    _chase_checks()


def _chase_approvals(run: Run) -> None:
    if _enforce_deadline(run):
        return
    pending = {p.site.name: p for p in run.participants.filter(accepted=False).select_related("site")}
    for site in mailbox.overdue(run.pk.hex, pending):
        dispatch.propose(pending[site])


def _chase_replies(run: Run) -> None:
    name, current = run.pk.hex, run.rounds.filter(number=run.round)
    digest = current.values_list("digest", flat=True).first()
    if not (awaited := mailbox.awaited(name, digest) if digest else None):
        # A coordinator that takes the aggregator down each time would otherwise never end.
        if not _enforce_deadline(run, grace=CENTRE_GRACE):
            mailbox.wake_aggregator(name)
        return
    if (overdue := mailbox.overdue(name, awaited)) and (request := current.values_list("request", flat=True).first()):
        mailbox.send(name, overdue, bytes(request))
    if working := mailbox.working(name, awaited):
        events.run_changed(run.pk)
    if set(working) != awaited:
        _enforce_deadline(run)
    elif (renewed := lifecycle.round_deadline()) > run.deadline + timedelta(seconds=10):
        Run.objects.filter(pk=run.pk, round=run.round).update(deadline=renewed)


def _enforce_deadline(run: Run, grace: timedelta = timedelta(0)) -> bool:
    if Run.objects.filter(pk=run.pk, round=run.round, state=run.state, deadline__lt=timezone.now() - grace).exists():
        waits = "; ".join(f"{site}: {why}" for site, why in lifecycle.waiting_on(run).items())
        cause = waits or f"the centre: {advancing.outages.pop(run.pk.hex, 'no aggregator completed the round')}"
        problem = Problem(f"the run waited until its deadline ({cause})", code="deadline")
        return lifecycle.end(run, Run.State.FAILED, problem)
    return False


def _chase_closings() -> None:
    recent = Participant.objects.filter(closing=True, run__ended__gt=timezone.now() - timedelta(days=CLOSING_DAYS))
    unclosed = list(recent.values_list("run_id", "run__state", "site__name"))
    present = mailbox.online({site for _, _, site in unclosed})
    for run, state, site in unclosed:
        if site in present and mailbox.overdue(run.hex, [site]):
            dispatch.close(run.hex, state, [site])


def _chase_checks() -> None:
    for mapping in SiteMapping.objects.filter(ticket__gt="").select_related("site", "study__consortium"):
        if mailbox.overdue(mapping.ticket, [mapping.site.name]):
            dispatch.check(mapping)


def tidy() -> None:
    """Delete the working arrays of ended runs, and drafts, that a crash left behind."""
    folders = store().children("work")
    active = Run.objects.filter(state__in=Run.ACTIVE, pk__in=map(uuid.UUID, folders)).values_list("pk", flat=True)
    for run in set(folders) - {pk.hex for pk in active}:
        store().delete(f"work/{run}")
    store().delete_drafts(older_than=86400)
