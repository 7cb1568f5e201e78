"""Takes in what sites say, replies apart. A message that comes late or twice changes nothing."""

from django.db import transaction

from consortia import events
from consortia.exchange import lifecycle, mailbox
from consortia.exchange.dispatch import after_commit
from consortia.models import Participant, Run, Site, SiteMapping
from workers.protocol.messages import Answer, Checked, Closed, Failure, Message, Profile
from workers.protocol.packing import Malformed


@transaction.atomic
def receive(site: str, message: Message) -> None:
    """`site` comes from the token, never from the message."""
    match message:
        case Profile():
            _profile(Site.objects.get(name=site), message)
        case Checked():
            _checked(site, message)
        case Closed():
            Participant.objects.filter(run__pk=message.run, site__name=site, closing=True).update(closing=False)
        case Answer() | Failure():
            # The lock keeps two last acceptances from each seeing the other as outstanding.
            run = Run.objects.select_for_update().filter(pk=message.run, state__in=Run.ACTIVE).first()
            participant = run.participants.filter(site__name=site).first() if run else None
            if participant and isinstance(message, Answer):
                _answer(participant, site, message)
            elif participant and isinstance(message, Failure) and message.round == participant.run.round:
                lifecycle.end(participant.run, Run.State.FAILED, message.as_problem(site))
        case _:
            raise Malformed("it is not addressed to the portal")


def _profile(site: Site, profile: Profile) -> None:
    if (published := profile.model_dump_json()) == site.profile_json:
        return
    earlier = site.profile
    site.profile_json, site.identity = published, profile.identity
    site.save(update_fields=["profile_json", "identity"])
    if earlier and earlier.datasets != profile.datasets:
        for mapping in site.mappings.select_related("study__consortium"):
            lifecycle.request_check(mapping)
    after_commit(events.site_changed, site)


def _checked(site: str, checked: Checked) -> None:
    for mapping in (
        SiteMapping.objects.select_for_update().filter(site__name=site, ticket=checked.ticket).exclude(ticket="")
    ):
        mapping.ticket, mapping.checked_json = "", checked.model_dump_json()
        mapping.save(update_fields=["ticket", "checked_json"])
        after_commit(events.mapping_checked, mapping)


def _answer(participant: Participant, site: str, answer: Answer) -> None:
    run, earlier = participant.run, participant.answer
    if participant.accepted or answer == earlier:
        return
    if acceptance := answer.acceptance:
        acceptance.verify(run.plan)
        if (acceptance.site, acceptance.plan) != (site, run.plan.digest):
            raise Malformed("the acceptance is not this site's for this plan")
    elif earlier is None or not set(answer.sheet.risks) <= set(earlier.sheet.risks):
        participant.approval_json = ""
        after_commit(events.approval_needed, participant)
    participant.answer_json, participant.accepted = answer.model_dump_json(), acceptance is not None
    participant.save(update_fields=["answer_json", "approval_json", "accepted"])
    if not run.participants.filter(accepted=False).exists():
        Run.objects.filter(pk=run.pk).update(state=Run.State.RUNNING, deadline=lifecycle.round_deadline())
        after_commit(mailbox.wake_aggregator, run.pk.hex)
    after_commit(events.run_changed, run.pk)
