"""Pages in Chromium: accessible, fit for a phone, and within the content security policy."""

import io
import os

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from computations.errors import Problem
from consortia.actions import consortia, runs, sites, studies
from consortia.exchange import lifecycle
from consortia.models import Run
from tests import cast
from tests.routes import readable

# These repeat a template that another page shows. With PORTAL_SCREENSHOTS they are looked at too.
REPEATS = {"consortium-new", "join", "site-add", "ask-site", "invite", "member-role", "webhook-new", "site-new"}
REPEATS |= {"site-edit", "steward-invite", "study-edit", "study-import", "attach", "decline", "variable", "step-new"}
REPEATS |= {"site-audit", "table", "compare-choice", "datasets-ask"}


@pytest.fixture
def world(transactional_db):
    return cast.build()


@pytest.fixture
def pages(world):
    found = [one for one in readable(world) if not one[0].startswith("api-") or one[0] == "api-reference"]
    return [one for one in found if one[0] != "maps" and (one[0] not in REPEATS or "PORTAL_SCREENSHOTS" in os.environ)]


@pytest.fixture
def other_states(world):
    """Pages that are empty or show a failure."""
    admin, newcomer = world.people["admin"], world.people["removed"]
    empty = consortia.create(admin, name="Just founded", public=True)
    study = studies.create(admin, empty, name="Just begun").get_absolute_url()
    site = sites.register(admin, name="West", institution="").get_absolute_url()
    failed, running = runs.start(admin, world.study), runs.start(admin, world.study)
    lifecycle.end(failed, Run.State.FAILED, Problem("South refuses under its rule min_cohort: fewer than 10 people."))
    Run.objects.filter(pk=running.pk).update(state="running", round=5, step="fit", curves={"loss": [3, 2, 1.6, 1.5]})
    running.participants.update(accepted=True)
    as_admin = {
        "failed": failed.get_absolute_url(),
        "running": running.get_absolute_url(),
        "done": world.done.get_absolute_url(),
    }
    as_admin |= {"no-study": study, "no-site": site, "no-data": site + "data/", "no-history": site + "history/"}
    as_admin |= {f"no-{tab or 'studies'}": f"{empty.get_absolute_url()}{tab}" for tab in ("", "sites", "webhooks")}
    as_admin |= {"forbidden": "/sites/North/enrolment/", "not-found": "/nothing/"}
    as_admin |= {name: f"/accounts/{name}/" for name in ("email", "2fa")}
    as_newcomer = {
        "no-inbox": "/inbox/",
        "no-own-sites": "/sites/",
        "no-tokens": "/tokens/",
        "public": empty.get_absolute_url(),
    }
    signed_out = {"login": "/accounts/login/", "closed": "/accounts/signup/", "expired": "/join/nothing/"}
    groups = [
        (as_admin, world.browser("admin")),
        (as_newcomer, world.browser(newcomer.email.partition("@")[0])),
        (signed_out, None),
    ]
    return [(name, path, browser) for paths, browser in groups for name, path in paths.items()]


def visit(page, server, path, browser):
    page.context.clear_cookies()
    if browser:
        page.context.add_cookies([{"name": "sessionid", "value": browser.session.session_key, "url": server.url}])
    page.goto(server.url + path)


def test_every_page_is_accessible_and_fits_a_phone(pages, other_states, live_server, visitor, inspect):
    page = visitor()
    for name, path, browser in pages + other_states:
        visit(page, live_server, path, browser)
        expect(page.get_by_text("Open the table")).to_have_count(0)
        inspect(page, name)


def test_the_map_viewer_thresholds_and_falls_back_to_fixed_slices(world, live_server, visitor, inspect):
    page, path, browser = visitor(), f"/runs/{world.done.pk}/maps/voxels/", world.browser("viewer")

    def coloured(threshold):
        page.fill("#threshold", threshold)
        pixels = np.array(Image.open(io.BytesIO(page.locator("#brain").screenshot())).convert("RGB"))
        slices = pixels[: len(pixels) * 8 // 10]
        return int((np.ptp(slices, axis=2) > 100).sum())

    visit(page, live_server, path, browser)
    expect(page.locator("#fallback")).to_be_hidden()
    assert coloured("0.1") > coloured("6") > coloured("1000") == 0
    inspect(page, "maps")
    page.add_init_script("HTMLCanvasElement.prototype.getContext = () => null")
    page.reload()
    expect(page.locator("#fallback img").first).to_be_visible()
    expect(page.locator("#viewer")).to_be_hidden()


def test_a_passkey_is_added_and_then_signs_in(world, settings, live_server, visitor):
    user, page = world.people["viewer"], visitor()
    user.set_password("a long and unusual phrase")
    user.save()
    device = page.context.new_cdp_session(page)
    device.send("WebAuthn.enable")
    abilities = dict.fromkeys(("hasResidentKey", "hasUserVerification", "isUserVerified"), True)
    device.send(
        "WebAuthn.addVirtualAuthenticator", {"options": {"protocol": "ctap2", "transport": "internal"} | abilities}
    )
    page.goto(live_server.url + "/accounts/login/?next=/accounts/2fa/webauthn/add/")
    page.fill("[name=login]", user.email)
    page.fill("[name=password]", "a long and unusual phrase")
    page.get_by_role("button", name="Sign In", exact=True).click()
    page.wait_for_url("**/reauthenticate/**")
    page.fill("[name=password]", "a long and unusual phrase")
    page.get_by_role("button", name="Confirm").click()
    page.check("[name=passwordless]")
    page.click("#mfa_webauthn_add")
    expect(page.get_by_text("Security key added")).to_be_visible()
    page.context.clear_cookies()
    page.goto(live_server.url + "/accounts/login/")
    page.click("#passkey_login")
    expect(page.get_by_role("heading", level=1)).to_have_text("Consortia")
