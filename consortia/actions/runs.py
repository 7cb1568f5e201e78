"""Starting, approving and stopping runs."""

from django.contrib.auth.models import User
from rest_framework import serializers

from computations.errors import BadInput, Problem
from consortia import access, audit, live, webhooks
from consortia.actions.action import Conflict, action
from consortia.exchange import lifecycle
from consortia.models import Participant, Run, Seat, Site, Study, Webhook
from workers.protocol.keys import canonical, sha256


class StartFields(serializers.Serializer):
    sites = serializers.ListField(
        child=serializers.CharField(max_length=64),
        required=False,
        max_length=2000,
        help_text="The roster. By default, every site of the consortium.",
    )
    seed = serializers.IntegerField(
        min_value=0, max_value=2**32 - 1, required=False, help_text="Fixes the analysis's random choices."
    )


class ApprovalFields(serializers.Serializer):
    sheet_digest = serializers.CharField(max_length=64, help_text="That of the sheet which you read.")
    risks = serializers.ListField(
        child=serializers.CharField(trim_whitespace=False), default=list, help_text="Each risk that the sheet names."
    )


class ReasonFields(serializers.Serializer):
    reason = serializers.CharField(max_length=1000, style={"rows": 3}, help_text="The consortium reads this.")


@action(access.analyst, "studies", StartFields)
def start(user: User, study: Study, sites: list[str] | None = None, seed: int | None = None, key: str = "") -> Run:
    """Freeze the study and ask every site on the roster for approval."""
    digest = sha256(canonical([study.pk, sites, seed]))
    if key:
        # The lock makes a retry wait for the first attempt.
        User.objects.select_for_update().get(pk=user.pk)
        if earlier := Run.objects.filter(started_by=user, idempotency_key=key).first():
            if earlier.request_digest != digest:
                raise Conflict("This idempotency key was used for another request.")
            return earlier
    if problem := study.problem:
        raise BadInput(problem)
    run = lifecycle.begin(study, user, [seat.site for seat in _roster(study, sites)], seed)
    run.protocol, run.idempotency_key, run.request_digest = study.protocol, key, digest
    run.save(update_fields=["protocol", "idempotency_key", "request_digest"])
    audit.record(user, f"Started {run} of {study}", run)
    webhooks.enqueue(Webhook.Event.STARTED, run)
    live.announce("study", study.pk)
    return run


def _roster(study: Study, names: list[str] | None) -> list[Seat]:
    seats = list(study.consortium.seats.select_related("site"))
    if names is not None:
        if unknown := set(names) - {seat.site.name for seat in seats}:
            raise BadInput(f"{min(unknown)} is not a site of the consortium.")
        seats = [seat for seat in seats if seat.site.name in names]
    checks = {mapping.site_id: mapping.checked for mapping in study.mappings.all()}
    for seat in seats:
        _require_papers(seat)
        if (checked := checks.get(seat.site_id)) and not checked.ready:
            raise Conflict(f"The mapping of {seat.site} failed its check. Its steward must mend it first.")
    return seats


def _require_papers(seat: Seat) -> None:
    if seat.lapsed:
        raise Conflict(f"At {seat.site}, the {seat.lapsed}. Its steward must record a new one first.")


@action(access.analyst, "studies")
def repeat(user: User, run: Run) -> Run:
    """Run the study, as it is now, on the same sites with the same seed."""
    return start.function(user, run.study, list(run.plan.sites), run.plan.seed)


def stop(user: User, run: Run, reason: str, site: Site | None = None) -> bool:
    if stopped := lifecycle.end(run, Run.State.CANCELLED, Problem(reason, code="cancelled")):
        audit.record(user, f"Cancelled {run} of {run.study}: {reason}", run, site)
    return stopped


@action(access.run_owner, "studies")
def cancel(user: User, run: Run) -> Run:
    """Cancel a run that has not ended."""
    if not stop(user, run, f"{user.email} cancelled the run."):
        raise Conflict("The run has ended already.")
    return run


@action(access.run_owner, "studies")
def suspend(user: User, run: Run) -> Run:
    """Hold a run after the round that the sites are working on."""
    if not lifecycle.suspend(run):
        raise Conflict(f"The run is {run.state}, so it cannot be suspended.")
    audit.record(user, f"Suspended {run} of {run.study}", run)
    return run


@action(access.run_owner, "studies")
def resume(user: User, run: Run) -> Run:
    """Let a suspended run go on."""
    if not lifecycle.resume(run):
        raise Conflict(f"The run is {run.state}, not suspended.")
    audit.record(user, f"Resumed {run} of {run.study}", run)
    return run


@action(access.steward, "sites", ApprovalFields)
def approve(user: User, run: Run, site: Site, sheet_digest: str, risks: list[str]) -> Participant:
    """Approve the sheet that you read. If the site has sent another since, nothing is approved."""
    # Answers are stored under the same lock, so the sheet cannot change between here and the approval.
    run = Run.objects.select_for_update().get(pk=run.pk)
    participant = access.participant(run, site)
    answer, profile = participant.answer, site.profile
    if answer is None or participant.accepted or run.state != Run.State.APPROVING:
        raise Conflict("The run does not await this site's approval.")
    if profile and profile.approval == "site":
        raise Conflict("This site's policy takes approvals only at the site: run `commissure site approve` there.")
    _require_papers(access.seat(run, site))
    if sheet_digest != participant.sheet_digest:
        raise Conflict("The sheet has changed since you read it. Read it again.")
    if unnamed := [risk for risk in answer.sheet.risks if risk not in risks]:
        raise BadInput(f"Accept each risk, or decline the run. Not accepted: {unnamed[0]}")
    lifecycle.approve(participant, user.email)
    participant.approved_by = user.email
    participant.save(update_fields=["approved_by"])
    accepted = "".join(f" Accepted the risk: {risk}" for risk in answer.sheet.risks)
    audit.record(user, f"Approved {run} of {run.study} for {site} (sheet {sheet_digest[:12]}).{accepted}", run, site)
    return participant


@action(access.steward, "sites", ReasonFields)
def decline(user: User, run: Run, site: Site, reason: str) -> Run:
    """Decline a run, or withdraw from one that is under way. This ends it for all sites."""
    access.participant(run, site)
    if not stop(user, run, f"{site} declined: {reason}", site):
        raise Conflict("The run has ended already.")
    return run
