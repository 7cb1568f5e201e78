"""Drives runs from inside a cluster's Django process; see `Cluster.call`."""

from pathlib import Path
from typing import Any

from django.contrib.auth.models import User
from django.core.management import call_command

from consortia.exchange import lifecycle, mailbox
from consortia.exchange.store import store
from consortia.models import Run, Site, Study


def migrate() -> None:
    call_command("migrate", verbosity=0, skip_checks=True)


def have_published(sites: list[str]) -> bool:
    return Site.objects.filter(name__in=sites).exclude(profile_json="").count() == len(sites)


def start_run(study: int, email: str, seed: int | None = None) -> str:
    chosen = Study.objects.get(pk=study)
    sites = [seat.site for seat in chosen.consortium.seats.select_related("site")]
    return lifecycle.begin(chosen, User.objects.get(email=email), sites, seed).pk.hex


def approve_for_stewards(run: str, steward: str) -> list[tuple[str, str]]:
    """Approve every sheet that has come in. Returns each (site, risk) that was accepted."""
    risks = []
    for participant in Run.objects.get(pk=run).participants.filter(accepted=False, approval_json=""):
        if participant.answer and participant.run.state == Run.State.APPROVING:
            lifecycle.approve(participant, steward)
            risks += [(participant.site.name, risk) for risk in participant.answer.sheet.risks]
    return risks


def run_status(run: str) -> dict[str, Any]:
    found = Run.objects.get(pk=run)
    fields = ("state", "round", "step", "step_first_round", "status", "problem_kind", "problem_code", "problem")
    return {name: getattr(found, name) for name in fields} | {"steps_done": len(found.finished_steps)}


def round_fraction(run: str) -> float:
    return min(mailbox.working(run, mailbox.awaited(run) or ()).values(), default=0)


def results_of(run: str) -> Path:
    return store().local(Run.objects.get(pk=run).result)
