"""Every route, with every method, against every role. test_sockets.py does the same for WebSockets."""

import pytest
from django.db import transaction
from django.test import Client

from consortia.models import AuditEntry
from tests import cast
from tests.routes import RESULTS, address, routes

MARK = "<img src=x onerror='1'>\"<b>"
MEMBERS = set(cast.MEMBERS)
SIGNED_IN = MEMBERS | set(cast.STRANGERS)
EVERYONE = SIGNED_IN | {"anonymous"}

# Who may use each route. A name with a method overrides the bare name. Pages and endpoints of one name share a line.
EXPECTED = [
    (EVERYONE, "invitation report-stylesheet api-reference api-schema"),
    (
        SIGNED_IN,
        """home inbox notices-read datasets datasets-ask tokens token-new consortium-new sites site-new api-me
        api-notices api-approvals api-invitation-accept api-requests api-computations api-templates api-consortia
        api-runs""",
    ),
    (
        MEMBERS,
        """consortium join seats people site site-data stewards study design study-file study-comment attachment run
        run-study-file run-comment table maps files file archive compare compare-choice api-members api-columns
        api-studies api-readiness api-mapping:GET api-study-runs api-study-comments api-run-comments api-results
        api-comparison""",
    ),
    (
        {"admin", "analyst"},
        """study-new study-edit study-import study-delete variable-new variable variable-remove catalogue step-new step
        step-remove step-raise attach detach run-start run-cancel run-suspend run-resume run-repeat api-studies:POST
        api-study:PATCH api-study:DELETE api-attachments api-attachment:DELETE api-study-runs:POST""",
    ),
    (
        {"admin"},
        """consortium-edit site-add ask-site invite member-role audit webhooks webhook-new deliveries webhook-delete
        request-grant request-refuse token-revoke invitation-withdraw api-token api-invitation api-consortium:PATCH
        api-member:PATCH api-invitations api-seats:POST api-webhook""",
    ),
    (
        {"steward"},
        """papers site-edit enrolment enrolment-code enrolment-revoke steward-invite steward-remove
        site-history site-audit mapping approval decline api-seat:PATCH api-site:PATCH
        api-steward-invitations api-steward api-suggestion""",
    ),
    ({"admin", "steward"}, "seat-leave api-seat:DELETE"),
    ({"admin", "viewer"}, "member-remove api-member:DELETE"),
    (set(), "api-tokens:POST"),
]
ALLOWED = {name: people for people, names in EXPECTED for name in names.split()}


def allowed(route, method):
    names = (f"{route.name}:{method}", route.name, route.name.removeprefix("api-"))
    assert set(names) & set(ALLOWED), f"{method} {route.name} has no expectation"
    return next(ALLOWED[name] for name in names if name in ALLOWED)


def methods(route):
    view = getattr(route.callback, "cls", None)
    return [name.upper() for name in view.http_method_names] if view else ["GET", "POST"]


@pytest.mark.parametrize("person", sorted(EVERYONE))
def test_a_route_admits_only_those_it_should_and_keeps_text_as_text(db, person):
    world = cast.build(MARK)
    browser, script = (
        (Client(), Client()) if person == "anonymous" else (world.browser(person), world.api(person).client)
    )
    entries, wrong = AuditEntry.objects.count(), []
    for route in routes():
        is_api = route.name.startswith("api-")
        answers = {}
        for method in methods(route):
            with transaction.atomic():
                response = (script if is_api else browser).generic(method, address(route, world))
                answers[method] = response, AuditEntry.objects.count() != entries
                transaction.set_rollback(True)
        for method, (response, changed) in answers.items():
            status = response.status_code
            if status == 405 and any(other.status_code != 405 for other, _ in answers.values()):
                continue
            to_login = status == 302 and response.url.startswith("/accounts/login/")
            if person in allowed(route, method):
                # A made-up request may be bad input, but it gets past the door.
                right = status in (200, 201, 204, 302, 400, 409) and not to_login
            elif person == "anonymous":
                right = to_login or status == 401
            else:
                hidden = person in cast.STRANGERS and route.pattern.converters
                right = not changed and status in ((404,) if hidden else (403, 404))
            if not right:
                wrong.append(f"{method} {route.name}: {status}")
            if not response.streaming and "text/html" in response.get("Content-Type", ""):
                assert "<img src=x" not in response.text and '"<b>' not in response.text, route.name
                assert "script-src 'self';" in response["Content-Security-Policy"]
    assert not wrong


def test_the_hidden_and_the_absent_get_the_same_answer(world):
    api = world.api("outsider")
    assert api("GET", "consortia/brains/", status=404) == api("GET", "consortia/nothing/", status=404)
    assert [one["slug"] for one in api("GET", "consortia/")["results"]] == ["other"]
    assert api("GET", "consortia/?public=true")["results"] == api("GET", "runs/")["results"] == []
    assert api("GET", "runs/?consortium=brains&site=North")["results"] == []


def test_a_public_consortium_shows_outsiders_only_its_name_and_description(world):
    world.api("admin")("PATCH", "consortia/brains/", {"public": True})
    browser, script = world.browser("outsider"), world.api("outsider").client
    open_to_them = {
        route.name
        for route in routes()
        if "consortium" in route.pattern.converters
        and (script if route.name.startswith("api-") else browser).get(address(route, world)).status_code == 200
    }
    assert open_to_them == {"consortium", "api-consortium", "join"}
    page = browser.get("/consortia/brains/").text
    assert "Ageing brains" in page and "Volumes" not in page and "North" not in page


def test_results_can_be_limited_to_admins(world):
    world.api("admin")("PATCH", "consortia/brains/", {"admins_only_results": True})
    for person in cast.MEMBERS:
        browser = world.browser(person)
        statuses = {
            browser.get(address(r, world)).status_code for r in routes() if r.name.removeprefix("api-") in RESULTS
        }
        assert statuses == {200 if person == "admin" else 403}
        assert ("Provenance" in browser.get(world.done.get_absolute_url()).text) == (person == "admin")
