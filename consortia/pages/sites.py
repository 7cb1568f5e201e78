from typing import Any

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import render

from consortia import access, readiness, reading
from consortia.actions import joining, sites
from consortia.models import Site
from consortia.pages.personal import show_invitation
from consortia.pages.routing import Form, Visit, asked, button, current, form, page, paged, to


def _tab(request: Visit, site: Site, name: str, **context: Any) -> HttpResponse:
    facts = {"site": site, "tab": name, "profile": site.profile, "online": bool(readiness.online([site.name]))}
    return render(request, f"site/{name}.html", facts | {"steward": access.steward(request.user, site)} | context)


def own_sites(request: Visit) -> HttpResponse:
    shown = paged(request, reading.sites(request.user))
    return render(request, "site/list.html", {"sites": shown, "online": readiness.online(s.name for s in shown.items)})


def overview(request: Visit, site: Site) -> HttpResponse:
    studies = paged(
        request,
        access.studies(request.user)
        .filter(consortium__seats__site=site)
        .defer("document_json", "protocol")
        .order_by("-pk"),
        size=10,
    )
    saved = {mapping.study_id: mapping for mapping in site.mappings.filter(study__in=studies.items)}
    rows = [(study, readiness.mapping_state(saved.get(study.pk))) for study in studies.items]
    approvals = reading.approvals(request.user).filter(site=site)[:20]
    return _tab(request, site, "overview", studies=studies, rows=rows, approvals=approvals)


def data(request: Visit, site: Site) -> HttpResponse:
    return _tab(request, site, "data")


def stewards(request: Visit, site: Site) -> HttpResponse:
    people = list(site.stewards.order_by("pk"))
    invited, may_invite = (
        access.invitations(request.user).filter(site=site),
        joining.invite_steward.rule(request.user, site),
    )
    return _tab(request, site, "stewards", stewards=people, invited=invited, may_invite=may_invite)


def enrolment(request: Visit, site: Site, code: str = "") -> HttpResponse:
    return _tab(request, site, "enrolment", code=code, command=f"commissure site enrol {settings.PUBLIC_URL} {code}")


def history(request: Visit, site: Site) -> HttpResponse:
    past = site.participations.select_related("run__study").defer("run__plan_json", "run__study__document_json")
    return _tab(request, site, "history", history=paged(request, past.order_by("-pk"), size=10))


def audit(request: Visit, site: Site) -> HttpResponse:
    return _tab(request, site, "audit", entries=paged(request, reading.audit(request.user, site, asked(request))))


SITE = "sites/<slug:site>/"
routes = [
    page("sites/", "sites", own_sites),
    form("new/site/", "site-new", Form(sites.register, "Register a site", "Register", "You become its steward.")),
    page(SITE, "site", overview),
    page(SITE + "data/", "site-data", data),
    form(SITE + "settings/", "site-edit", Form(sites.edit, "Settings", initial=current)),
    page(SITE + "enrolment/", "enrolment", enrolment, access.steward),
    button(
        SITE + "enrolment/code/",
        "enrolment-code",
        sites.issue_code,
        lambda request, made, site: enrolment(request, site, made["code"]),
    ),
    button(
        SITE + "enrolment/revoke/", "enrolment-revoke", sites.revoke_worker, to("enrolment", "The worker is shut out.")
    ),
    page(SITE + "stewards/", "stewards", stewards),
    form(
        SITE + "stewards/invite/",
        "steward-invite",
        Form(joining.invite_steward, "Invite a steward", "Invite", then=show_invitation),
    ),
    button(
        SITE + "stewards/<int:steward>/remove/",
        "steward-remove",
        sites.remove_steward,
        to("home", "The steward is removed."),
    ),
    page(SITE + "history/", "site-history", history, access.steward),
    page(SITE + "audit/", "site-audit", audit, access.steward),
]
