"""The lists and details that pages and the API both show. Docstrings are the API's summaries."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.contrib.auth.models import User
from django.db.models import QuerySet

from computations.catalogue import computation_names, find_computation
from computations.contract import Computation
from consortia import access, listings, readiness
from consortia.actions.discussion import thread
from consortia.models import (
    ApiToken,
    AuditEntry,
    Comment,
    Consortium,
    Delivery,
    Invitation,
    JoinRequest,
    Listing,
    Membership,
    Notice,
    Participant,
    Run,
    Seat,
    Site,
    Study,
    Webhook,
)

_HEAVY_IN_RUNS = ("plan_json", "protocol", "curves", "finished_steps", "study__document_json", "study__protocol")


@dataclass(frozen=True)
class NewestRuns:
    """A slice is chosen from an index alone, and only then are its rows fetched."""

    found: QuerySet[Run]

    def __getitem__(self, part: slice) -> QuerySet[Run]:
        chosen = Run.objects.filter(pk__in=self.found.order_by("-created").values("pk")[part])
        return chosen.select_related("study", "started_by").defer(*_HEAVY_IN_RUNS).order_by("-created")


def consortia(user: User, search: str = "", public: bool = False) -> QuerySet[Consortium]:
    """Your consortia, or the public ones."""
    found = Consortium.objects.filter(public=True) if public else access.joined_consortia(user)
    return (found.filter(name__icontains=search) if search else found).order_by("name", "pk")


def members(user: User, consortium: Consortium) -> QuerySet[Membership]:
    """A consortium's members."""
    return consortium.memberships.select_related("user").order_by("role", "pk")


def invitations(user: User, place: Consortium | Site) -> QuerySet[Invitation]:
    """Invitations that have not been accepted."""
    return place.invitations.order_by("-pk")


def seats(user: User, place: Consortium | Study) -> QuerySet[Seat]:
    """A consortium's sites, in the order of a roster."""
    return access.consortium_of(place).seats.select_related("site").defer("site__profile_json")


def with_presence(page: Sequence[Any], *address: Any) -> list[Any]:
    present = readiness.online(seat.site.name for seat in page)
    for seat in page:
        seat.online = seat.site.name in present
    return list(page)


def sites(user: User) -> QuerySet[Site]:
    """The sites of which you are a steward."""
    return access.stewarded_sites(user).defer("profile_json").order_by("name")


def datasets(user: User, search: str = "") -> QuerySet[Listing]:
    """Search the datasets that sites have listed."""
    return listings.search(search)


def columns(user: User, consortium: Consortium, search: str = "") -> list[listings.HeldColumn]:
    """The columns and files that a consortium's sites hold."""
    return listings.held_columns(consortium, search)


def studies(user: User, consortium: Consortium, search: str = "") -> QuerySet[Study]:
    """A consortium's studies, the newest first."""
    found = consortium.studies.defer("document_json", "protocol").order_by("-pk")
    return found.filter(name__icontains=search) if search else found


def runs(user: User, study: Study | None = None, state: str = "", consortium: str = "", site: str = "") -> NewestRuns:
    """Runs, the newest first."""
    studies = access.studies(user).filter(consortium__slug=consortium) if consortium else access.studies(user)
    found = study.runs.all() if study else Run.objects.filter(study__in=studies.values("pk"))
    if state:
        # Nearly all runs are done, and asking for that outright would make SQLite prefer the index of states.
        found = found.exclude(state__in=set(Run.State.values) - {state})
    return NewestRuns(found.filter(participants__site__name=site) if site else found)


def comments(user: User, subject: Study | Run) -> QuerySet[Comment]:
    """The discussion, the newest comment first."""
    return thread(subject)


def audit(user: User, place: Consortium | Site, search: str = "") -> QuerySet[AuditEntry]:
    """The audit trail, the newest entry first."""
    return (place.audit.filter(text__icontains=search) if search else place.audit).order_by("-pk")


def approvals(user: User) -> QuerySet[Participant]:
    """The runs that await your approval as a steward."""
    return access.approvals(user).order_by("pk")


def requests(user: User) -> QuerySet[JoinRequest]:
    """The requests to join that are yours to decide."""
    return access.requests_to_decide(user).order_by("pk")


def notices(user: User) -> QuerySet[Notice]:
    """Your notices, the newest first."""
    return Notice.objects.filter(user=user).order_by("-pk")


def tokens(user: User) -> QuerySet[ApiToken]:
    """Your API tokens."""
    return ApiToken.objects.filter(user=user).order_by("-pk")


def webhooks(user: User, consortium: Consortium) -> QuerySet[Webhook]:
    """A consortium's webhooks."""
    return consortium.webhooks.order_by("pk")


def deliveries(user: User, webhook: Webhook) -> QuerySet[Delivery]:
    """A webhook's deliveries, the newest first."""
    return webhook.deliveries.order_by("-pk")


def computations(user: User) -> list[Computation]:
    """The catalogue."""
    return [find_computation(name) for name in computation_names()]
