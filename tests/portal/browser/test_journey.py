"""From an empty portal to results in Chromium, as an admin and three stewards, with real workers."""

import os
import subprocess

import pandas as pd
from playwright.sync_api import expect

from portal.local.cluster import Cluster
from portal.local.processes import commissure as command_line
from tests import journey

PASSWORD = "a long and unusual phrase"


def press(page, name):
    page.get_by_role("button", name=name, exact=True).or_(page.get_by_role("link", name=name, exact=True)).first.click()


def fill(page, button, **values):
    for name, value in values.items():
        page.fill(f"[name={name}]", value)
    press(page, button)


def sign_up(page, link, name):
    page.goto(link)
    press(page, "Create an account")
    fill(page, "Sign Up", first_name=name, password1=PASSWORD)
    return page


def bring_in_a_site(admin, steward, site):
    """Returns the command that its enrolment page shows."""
    press(admin, "Add a site")
    fill(admin, "Add the site", name=site, steward=f"{site.lower()}@example.org")
    sign_up(steward, admin.inner_text(".copy code"), f"Steward of {site}")
    press(admin, "Done")
    for name in ("Accept", "Enrol it", "Make an enrolment code"):
        press(steward, name)
    return steward.locator(".copy code", has_text="site enrol").inner_text()


def build_the_study(admin, inspect):
    press(admin, "Studies")
    press(admin, "New study")
    fill(admin, "Create the study", name="Volumes and age")
    inspect(admin, "design-empty")
    press(admin, "Add a variable")
    fill(admin, "Save", name="age", unit="years")
    press(admin, "Add a variable")
    admin.select_option("[name=type]", "category")
    fill(admin, "Save", name="sex", levels="male")
    expect(admin.get_by_role("alert")).to_contain_text("at least two levels")
    inspect(admin, "variable-failing")
    fill(admin, "Save", levels="male, female")
    press(admin, "Add a variable")
    press(admin, "Use volumes")
    admin.wait_for_url("**type=features**")
    press(admin, "Save")
    press(admin, "Add a step")
    admin.click("a[href$='/regression/']")
    admin.wait_for_url("**/regression/")
    admin.select_option("[name=outcomes]", "volumes")
    admin.fill("[name=formula]", "age + sexx")
    expect(admin.locator("#verdict")).to_contain_text('"sexx" is not a variable')
    inspect(admin, "step-failing")
    fill(admin, "Save", name="fit", formula="age + sex")
    press(admin, "Sites and runs")


def map_the_variables(steward, site, inspect):
    for name in ("Map its data to studies", "Map variables", "Save and check"):
        press(steward, name)
    if site == "Central":
        expect(steward.locator("#check .badge")).to_have_text("invalid")
        inspect(steward, "mapping-failing")
        steward.get_by_label("sex: 1 means").select_option("male")
        steward.get_by_label("sex: 2 means").select_option("female")
    expect(steward.locator("#check .badge")).to_have_text("ready")
    expect(steward.locator("#check")).to_contain_text("40")


def test_an_admin_and_three_stewards_go_from_an_empty_portal_to_the_pooled_result(
    tmp_path, commissure, visitor, inspect
):
    people = journey.write_data(tmp_path)
    with Cluster(tmp_path / "centre") as cluster:
        link = subprocess.check_output(
            command_line("account", "admin@example.org"), env=os.environ | cluster.environment, text=True
        )
        admin = sign_up(visitor(), link.strip(), "The admin")
        expect(admin.get_by_role("heading", level=1)).to_have_text("Consortia")
        inspect(admin, "home-empty")
        admin.click(".menu summary")
        press(admin, "Sign out")
        fill(admin, "Sign In", login="admin@example.org", password=PASSWORD)
        press(admin, "New consortium")
        fill(admin, "Create the consortium", name="Ageing brains")
        press(admin, "Sites")
        stewards = {site: visitor() for site in journey.SITES}
        enrolments = {site: bring_in_a_site(admin, steward, site) for site, steward in stewards.items()}
        inspect(stewards["North"], "enrolment-code")
        journey.operate(commissure, cluster, tmp_path, enrolments)

        build_the_study(admin, inspect)
        for site, steward in stewards.items():
            map_the_variables(steward, site, inspect)
        inspect(stewards["North"], "mapping-ready")
        expect(admin.locator("#readiness .badge.ready")).to_have_count(3)

        pushed = []
        admin.on(
            "websocket",
            lambda socket: "/runs/" in socket.url and socket.on("framereceived", lambda frame: pushed.append(frame)),
        )
        press(admin, "Start a run")
        press(admin, "Ask the sites")
        expect(admin.get_by_text("Awaiting its steward")).to_have_count(3)
        inspect(admin, "run-approving")
        admin.evaluate("window.neverReloaded = true")
        for site, steward in stewards.items():
            steward.click("#inbox-link")
            press(steward, f"Review for {site}")
            expect(steward.locator("#sheet")).to_contain_text("Leaves masked")
            if site == "North":
                inspect(steward, "approval-real")
            press(steward, f"Approve for {site}")
        expect(admin.locator("h1 .badge")).to_have_text("done")
        assert pushed and admin.evaluate("window.neverReloaded")

        table = admin.locator(".table-view").first
        expect(table.locator("tbody tr")).to_have_count(6)
        table.get_by_role("link", name="outcome").click()
        expect(table.locator("tbody td").first).to_have_text("Amygdala")
        table.get_by_role("searchbox").fill("female")
        expect(table.locator("tbody td:first-child")).to_have_text(["Amygdala", "Hippocampus"])
        with admin.expect_download() as download:
            table.get_by_role("link", name="Download CSV").click()
        journey.assert_pooled(pd.read_csv(download.value.path()), people)
        fill(admin, "Comment", text="<b>Ready</b> for the paper")
        expect(admin.locator(".comment .text")).to_have_text("<b>Ready</b> for the paper")
