"""Who can see and do what. Each model has one lookup, which answers alike for the hidden and the absent."""

from collections.abc import Callable, Mapping
from typing import Any

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.http import Http404
from django.shortcuts import get_object_or_404

from consortia.models import (
    ApiToken,
    Consortium,
    Invitation,
    JoinRequest,
    Membership,
    Participant,
    Run,
    Seat,
    Site,
    Study,
    Webhook,
)

Rule = Callable[..., bool]
"""Given the user and what the address names, in its order. Its docstring is what a refused person reads."""
Place = Consortium | Study | Run | Membership | Webhook


def _stewarded(user: User) -> QuerySet[Any]:
    return Site.stewards.through.objects.filter(user=user).values("site")


def _led(user: User) -> QuerySet[Any]:
    return Membership.objects.filter(user=user, role=Membership.Role.ADMIN).values("consortium")


def _joined(user: User, field: str) -> Q:
    """A steward belongs to every consortium in which their site has a seat."""
    as_member = Membership.objects.filter(user=user).values("consortium")
    as_steward = Seat.objects.filter(site__in=_stewarded(user)).values("consortium")
    return Q(**{f"{field}__in": as_member}) | Q(**{f"{field}__in": as_steward})


def joined_consortia(user: User) -> QuerySet[Consortium]:
    return Consortium.objects.filter(_joined(user, "pk"))


def consortia(user: User) -> QuerySet[Consortium]:
    return Consortium.objects.filter(_joined(user, "pk") | Q(public=True))


def stewarded_sites(user: User) -> QuerySet[Site]:
    return Site.objects.filter(pk__in=_stewarded(user))


def sites(user: User) -> QuerySet[Site]:
    shared = Seat.objects.filter(_joined(user, "consortium"), site=OuterRef("pk"))
    return Site.objects.filter(Q(pk__in=_stewarded(user)) | Exists(shared))


def studies(user: User) -> QuerySet[Study]:
    return Study.objects.filter(_joined(user, "consortium")).select_related("consortium")


def runs(user: User) -> QuerySet[Run]:
    return Run.objects.filter(_joined(user, "study__consortium")).select_related("study__consortium", "started_by")


def approvals(user: User) -> QuerySet[Participant]:
    """The runs that wait for a site of which the user is a steward."""
    waiting = Participant.objects.filter(run__in=Run.objects.filter(state=Run.State.APPROVING), accepted=False)
    mine = waiting.filter(site__in=_stewarded(user), approval_json="").exclude(answer_json="")
    return mine.select_related("site", "run__study__consortium", "run__started_by").defer("site__profile_json")


def memberships(user: User) -> QuerySet[Membership]:
    return Membership.objects.filter(_joined(user, "consortium")).select_related("user")


def invitations(user: User) -> QuerySet[Invitation]:
    return Invitation.objects.filter(Q(consortium__in=_led(user)) | Q(site__in=_stewarded(user)))


def requests_to_decide(user: User) -> QuerySet[JoinRequest]:
    mine = Q(site_decides=False, consortium__in=_led(user)) | Q(site_decides=True, site__in=_stewarded(user))
    return JoinRequest.objects.filter(mine).select_related("consortium", "site", "asked_by").defer("site__profile_json")


LOOKUPS: dict[str, tuple[Callable[[User], QuerySet[Any]], str]] = {
    "consortium": (consortia, "slug"),
    "site": (sites, "name"),
    "study": (studies, "pk"),
    "run": (runs, "pk"),
    "other_run": (runs, "pk"),
    "membership": (memberships, "pk"),
    "invitation": (invitations, "pk"),
    "join_request": (requests_to_decide, "pk"),
    "webhook": (lambda user: Webhook.objects.filter(consortium__in=_led(user)), "pk"),
    "token": (lambda user: ApiToken.objects.filter(user=user), "pk"),
}


def admit(user: User, rule: Rule, address: Mapping[str, Any]) -> list[Any]:
    """What the parts of an address name. Raises Http404 if the user cannot see it, else PermissionDenied."""
    if any("\0" in str(value) for value in address.values()):
        raise Http404
    targets = [
        get_object_or_404(LOOKUPS[part][0](user), **{LOOKUPS[part][1]: value}) if part in LOOKUPS else value
        for part, value in address.items()
    ]
    require(rule, user, *targets)
    return targets


def require(rule: Rule, user: User, *targets: Any) -> None:
    if not rule(user, *targets):
        raise PermissionDenied(rule.__doc__)


def consortium_of(place: Place) -> Consortium:
    if isinstance(place, Run):
        return place.study.consortium
    return place if isinstance(place, Consortium) else place.consortium


def role(user: User, place: Place) -> str:
    """admin, analyst, viewer, steward, or empty for an outsider."""
    consortium = consortium_of(place)
    if held := Membership.objects.filter(consortium=consortium, user=user).values_list("role", flat=True)[:1]:
        return held[0]
    return "steward" if Seat.objects.filter(consortium=consortium, site__in=_stewarded(user)).exists() else ""


def anyone(user: User, *targets: Any) -> bool:
    return True


def member(user: User, place: Place, *rest: Any) -> bool:
    """Only the consortium's members can do this."""
    return bool(role(user, place))


def analyst(user: User, place: Place, *rest: Any) -> bool:
    """Only the consortium's admins and analysts can do this."""
    return role(user, place) in ("admin", "analyst")


def admin(user: User, place: Place, *rest: Any) -> bool:
    """Only the consortium's admins can do this."""
    return role(user, place) == "admin"


def steward(user: User, *targets: Any) -> bool:
    """Only the site's stewards can do this."""
    return _stewarded(user).filter(site=next(one for one in targets if isinstance(one, Site))).exists()


def admin_or_steward(user: User, place: Place, site: Site) -> bool:
    """Only the consortium's admins and the site's stewards can do this."""
    return admin(user, place) or steward(user, site)


def mapper(user: User, study: Study, site: Site) -> bool:
    """Only the site's stewards can map its data, or the consortium's admins if the site is a vault."""
    return steward(user, site) or (site.is_vault and admin(user, study))


def run_owner(user: User, run: Run) -> bool:
    """Only the consortium's admins, and the analyst who started the run, can do this."""
    held = role(user, run)
    return held == "admin" or (held == "analyst" and run.started_by_id == user.pk)


def result_reader(user: User, *targets: Any) -> bool:
    """This consortium limits results to its admins."""
    return all(
        not consortium_of(run).admins_only_results or admin(user, run) for run in targets if isinstance(run, Run)
    )


def seat(place: Place, site: Site) -> Seat:
    return get_object_or_404(Seat, consortium=consortium_of(place), site=site)


def participant(run: Run, site: Site) -> Participant:
    return get_object_or_404(run.participants, site=site)
