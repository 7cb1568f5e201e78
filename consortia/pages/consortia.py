from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from consortia import access, reading
from consortia.actions import consortia, integrations, joining, sites
from consortia.models import Consortium, Membership, Webhook
from consortia.pages.personal import show_invitation, shown_once
from consortia.pages.routing import Form, Visit, asked, button, current, form, page, paged, to


def _tab(request: Visit, consortium: Consortium, name: str, **context: Any) -> HttpResponse:
    context.setdefault("role", access.role(request.user, consortium))
    return render(request, f"consortium/{name}.html", {"consortium": consortium, "tab": name, **context})


def overview(request: Visit, consortium: Consortium) -> HttpResponse:
    if not (role := access.role(request.user, consortium)):
        waiting = consortium.join_requests.filter(asked_by=request.user).exists()
        return render(request, "consortium/public.html", {"consortium": consortium, "waiting": waiting})
    studies = paged(request, reading.studies(request.user, consortium))
    runs = reading.runs(request.user, consortium=consortium.slug)[:5]
    return _tab(request, consortium, "studies", role=role, studies=studies, runs=runs, seated=consortium.seats.exists())


def seats(request: Visit, consortium: Consortium) -> HttpResponse:
    shown = paged(request, reading.seats(request.user, consortium))
    reading.with_presence(shown.items)
    mine = set(access.stewarded_sites(request.user).values_list("pk", flat=True))
    awaited = consortium.join_requests.filter(site_decides=True).values_list("site__name", flat=True)[:50]
    return _tab(request, consortium, "sites", seats=shown, mine=mine, awaited=awaited)


def people(request: Visit, consortium: Consortium) -> HttpResponse:
    members = paged(request, reading.members(request.user, consortium))
    invited = paged(request, reading.invitations(request.user, consortium), "invited")
    return _tab(request, consortium, "people", members=members, invited=invited)


def audit(request: Visit, consortium: Consortium) -> HttpResponse:
    entries = paged(request, reading.audit(request.user, consortium, asked(request)))
    return _tab(request, consortium, "audit", entries=entries)


def webhooks(request: Visit, consortium: Consortium) -> HttpResponse:
    return _tab(request, consortium, "webhooks", webhooks=reading.webhooks(request.user, consortium))


def deliveries(request: Visit, webhook: Webhook) -> HttpResponse:
    shown = paged(request, reading.deliveries(request.user, webhook))
    return _tab(request, webhook.consortium, "deliveries", webhook=webhook, deliveries=shown, tab="webhooks")


def _show_secret(request: HttpRequest, webhook: Webhook, consortium: Consortium) -> HttpResponse:
    text, back = "Verify the header Commissure-Signature with this secret.", reverse("webhooks", args=[consortium.slug])
    return shown_once(request, "The webhook's secret", text, webhook.secret, back, consortium)


def _after_removal(request: Visit, outcome: None, membership: Membership) -> HttpResponse:
    return (
        redirect("people", membership.consortium.slug) if access.member(request.user, membership) else redirect("home")
    )


C, ASKED = "consortia/<slug:consortium>/", "The request is sent. You will get a notice of the answer."
routes = [
    form("new/consortium/", "consortium-new", Form(consortia.create, "New consortium", "Create the consortium")),
    page(C, "consortium", overview),
    form(C + "settings/", "consortium-edit", Form(consortia.edit, "Settings", initial=current)),
    form(
        C + "join/",
        "join",
        Form(joining.ask_to_join, "Ask to join {}", "Send the request", then=to("consortium", ASKED)),
    ),
    page(C + "sites/", "seats", seats, access.member),
    form(C + "add-site/", "site-add", Form(sites.add, "Add a site", "Add the site", then=show_invitation)),
    form(
        C + "ask-site/",
        "ask-site",
        Form(
            joining.ask_site,
            "Ask a site to join",
            "Send the request",
            "Its stewards decide. Find sites and vaults under Datasets.",
            ["site", "message"],
            then=to("seats", ASKED),
        ),
    ),
    form(
        C + "sites/<slug:site>/papers/",
        "papers",
        Form(
            sites.record_papers,
            "Ethics and data agreement of {1}",
            intro="Once either has expired, the site takes part in no new run of this consortium.",
            initial=lambda consortium, site: current(access.seat(consortium, site)),
            then=to("seats"),
        ),
    ),
    button(C + "sites/<slug:site>/leave/", "seat-leave", sites.leave, to("home", "The site has left the consortium.")),
    page(C + "people/", "people", people, access.member),
    form(
        C + "invite/",
        "invite",
        Form(
            joining.invite,
            "Invite a person",
            "Invite",
            only=["email", "role"],
            initial=lambda consortium: {"role": "analyst"},
            then=show_invitation,
        ),
    ),
    form(
        "members/<int:membership>/",
        "member-role",
        Form(consortia.set_role, "Role of {.user.email}", initial=current, then=to("people")),
    ),
    button("members/<int:membership>/remove/", "member-remove", consortia.remove_member, _after_removal),
    page(C + "audit/", "audit", audit, access.admin),
    page(C + "webhooks/", "webhooks", webhooks, access.admin),
    form(
        C + "add-webhook/",
        "webhook-new",
        Form(
            integrations.create_webhook,
            "New webhook",
            "Add the webhook",
            initial=lambda consortium: {"events": Webhook.Event.values},
            then=_show_secret,
        ),
    ),
    page("webhooks/<int:webhook>/", "deliveries", deliveries),
    button("webhooks/<int:webhook>/delete/", "webhook-delete", integrations.delete_webhook),
]
