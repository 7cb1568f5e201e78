"""What follows from a change: live updates and notices. Each is called after the change has committed."""

from uuid import UUID

from django.contrib.auth.models import User
from django.db import transaction

from consortia import access, audit, listings, live, notices, webhooks
from consortia.models import Participant, Run, Site, SiteMapping, Webhook


def run_changed(run: UUID) -> None:
    """Its state, round or a site's progress moved. Rounds are reported a few times a second at most."""
    live.announce("run", run)


@transaction.atomic
def run_ended(run: Run) -> None:
    """It is done, failed or cancelled."""
    study = run.study
    text = f"{run} of {study} {'failed' if run.state == Run.State.FAILED else f'is {run.state}'}"
    told = [*notices.admins(study.consortium), *([run.started_by] if access.member(run.started_by, run) else [])]
    if run.state != Run.State.CANCELLED:
        audit.record(None, text, run)
        told += User.objects.filter(sites__participations__run=run, sites__seats__consortium=study.consortium)
    notices.tell(told, text, run.get_absolute_url())
    webhooks.enqueue(f"run.{run.state}", run)
    live.announce("run", run.pk)
    live.announce("study", study.pk)


@transaction.atomic
def approval_needed(participant: Participant) -> None:
    """A site sent its sheet, or a sheet with new risks, and has not accepted."""
    run, site, answer = participant.run, participant.site, participant.answer
    text = f"{run.started_by.email} asks {site} to approve a run of {run.study}"
    notices.tell(site.stewards.all(), text, f"{run.get_absolute_url()}approvals/{site.name}/")
    for exposed in Site.objects.filter(name__in=answer.sheet.exposed if answer else ()):
        text = f"{run} differs from an earlier run by {exposed} alone, so the two results would reveal its own sums"
        # Only a site that has run in this consortium can be exposed there. This also keeps sites from spamming others.
        known = exposed.participations.filter(run__study__consortium=run.study.consortium).exists()
        if known and not exposed.audit.filter(text=text).exists():
            audit.record(None, text, run, exposed)
            notices.tell(exposed.stewards.all(), text, f"{exposed.get_absolute_url()}audit/")
    webhooks.enqueue(Webhook.Event.APPROVAL, run, site=site.name)
    live.announce("site", site.name)
    live.announce("study", run.study_id)


def mapping_checked(mapping: SiteMapping) -> None:
    """A site answered a check."""
    live.announce("study", mapping.study_id)


def site_changed(site: Site) -> None:
    """It enrolled, or published a new profile."""
    listings.rebuild(site)
    live.announce("site", site.name)


def periodic() -> None:
    """Called every few seconds by each aggregator, in a thread of its own."""
    notices.send_due()
    webhooks.send_due()
