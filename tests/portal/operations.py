"""What tests ask of a cluster's Django process."""

from django.utils import timezone

from consortia.exchange import enrolment, lifecycle, mailbox
from consortia.models import Participant, Run, Site


def suspend(run):
    return lifecycle.suspend(Run.objects.get(pk=run))


def resume(run):
    return lifecycle.resume(Run.objects.get(pk=run))


def cancel(run):
    return lifecycle.end(Run.objects.get(pk=run), Run.State.CANCELLED)


def waiting_on(run):
    return lifecycle.waiting_on(Run.objects.get(pk=run))


def heartbeats(run):
    return len(mailbox.working(run, Run.objects.get(pk=run).plan.sites))


def all_closed(run):
    return not Participant.objects.filter(run=run, closing=True).exists()


def pass_deadline(run):
    Run.objects.filter(pk=run).update(deadline=timezone.now())


def new_site(name):
    return enrolment.issue_code(Site.objects.create(name=name))
