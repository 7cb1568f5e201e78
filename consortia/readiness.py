"""How far each site is with a study or a run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from redis import RedisError

from consortia import drafts
from consortia.exchange import lifecycle, mailbox
from consortia.models import Participant, Run, Seat, SiteMapping, Study
from workers.protocol.messages import Checked


@dataclass(frozen=True)
class Readiness:
    site: str
    online: bool
    state: str
    """unmapped, unchecked, checking, invalid or ready"""
    variables: dict[str, str]
    checked: Checked | None
    lapsed: str
    approved: bool | None
    """For the latest run; None if the site is not on its roster."""


@dataclass(frozen=True)
class Standing:
    site: str
    accepted: bool
    approved_by: str
    waiting: str
    needs_approval: bool


def online(sites: Iterable[str]) -> set[str]:
    """Sites are reached through Redis, so without it none is online."""
    try:
        return mailbox.online(sites)
    except RedisError:
        return set()


def mapping_state(saved: SiteMapping | None) -> str:
    if saved is None:
        return "unmapped"
    if (checked := saved.checked) is None:
        return "checking" if saved.ticket else "unchecked"
    return "ready" if checked.ready else "invalid"


def of_study(study: Study, seats: Sequence[Seat]) -> list[Readiness]:
    names = list(drafts.variables_to_map(study.document))
    ids, present = [seat.site_id for seat in seats], online(seat.site.name for seat in seats)
    mappings = {saved.site_id: saved for saved in study.mappings.filter(site__in=ids)}
    latest = study.runs.order_by("-created").values("pk")[:1]
    accepted = dict(Participant.objects.filter(run=latest, site__in=ids).values_list("site", "accepted"))

    def row(seat: Seat) -> Readiness:
        saved, site = mappings.get(seat.site_id), seat.site.name
        state, checked = mapping_state(saved), saved.checked if saved else None
        problems = checked.problems if checked else {}
        sound = ("unchecked" if "" in problems else "checked") if checked else "mapped" if saved else "unmapped"
        cells = {name: "invalid" if name in problems else sound for name in names}
        return Readiness(site, site in present, state, cells, checked, seat.lapsed, accepted.get(seat.site_id))

    return [row(seat) for seat in seats]


def of_run(run: Run) -> list[Standing]:
    """Each site of the roster, with the reason why it is awaited, if it is."""
    try:
        waiting = lifecycle.waiting_on(run)
    except RedisError:
        waiting = dict.fromkeys(run.plan.sites, "cannot be reached just now")
    rows = run.participants.values_list("site__name", "accepted", "approved_by", "approval_json")
    return [
        Standing(site, accepted, by if approval else "", waiting.get(site, ""), _open(run, accepted, approval))
        for site, accepted, by, approval in rows
    ]


def _open(run: Run, accepted: bool, approval: str) -> bool:
    return run.state == Run.State.APPROVING and not accepted and not approval
