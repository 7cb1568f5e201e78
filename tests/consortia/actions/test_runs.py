from datetime import date

from consortia.exchange import receiving
from consortia.models import Notice, Run, Site
from tests import cast
from workers.protocol.messages import Checked


def approval(world, site="North"):
    return f"runs/{world.run.pk}/approvals/{site}/"


def test_an_approval_names_the_sheet_and_each_of_its_risks(world):
    api = world.api("steward")
    seen = api("GET", approval(world))
    assert (
        "Not accepted" in api("POST", approval(world), {"sheet_digest": seen["sheet_digest"]}, 400)["error"]["message"]
    )
    api("POST", approval(world), {"sheet_digest": seen["sheet_digest"], "risks": seen["sheet"]["risks"]})
    world.participant.refresh_from_db()
    assert "steward@example.org" in world.participant.approval_json
    assert api("GET", "approvals/")["results"] == []


def test_a_sheet_that_changed_after_it_was_read_is_not_approved(world):
    digest = world.participant.sheet_digest
    cast.send_sheet(world.run, "North", budget="It now costs all of the budget")
    world.api("steward")("POST", approval(world), {"sheet_digest": digest, "risks": [cast.RISK]}, 409)
    page = world.browser("steward").post(f"/{approval(world)}", {"sheet_digest": digest, "risks": "0"})
    assert "has changed since you read it" in page.text and "It now costs all" in page.text
    world.participant.refresh_from_db()
    assert not world.participant.approval_json


def test_the_page_shows_every_field_of_the_sheet_and_approves_ticked_risks(world):
    extra = {
        "mapping": {"items": "from AGE"},
        "notes": ("Totals are exact",),
        "exposed": ("Central",),
        "budget": "ε = 1",
    }
    participant, browser = cast.send_sheet(world.run, "North", **extra), world.browser("steward")
    page = browser.get(f"/{approval(world)}").text
    for text in ("from AGE", "Totals are exact", "Central", "ε = 1", "1234-abcd", "Sums of products", "The plan."):
        assert text in page
    assert browser.post(f"/{approval(world)}", {"sheet_digest": participant.sheet_digest}).status_code == 400
    assert (
        browser.post(f"/{approval(world)}", {"sheet_digest": participant.sheet_digest, "risks": "0"}).status_code == 302
    )


def test_expired_papers_block_approval_and_new_runs(world):
    steward, content = world.api("steward"), {"sheet_digest": world.participant.sheet_digest, "risks": [cast.RISK]}
    steward("PATCH", "consortia/brains/sites/North/", {"ethics_reference": "E-17", "ethics_expires": "2020-01-31"})
    assert "ethics approval expired on 2020-01-31" in steward("POST", approval(world), content, 409)["error"]["message"]
    world.api("admin")("POST", f"studies/{world.study.pk}/runs/", status=409)
    steward("PATCH", "consortia/brains/sites/North/", {"ethics_expires": str(date.max)})
    steward("POST", approval(world), content)


def test_a_site_that_approves_only_locally_takes_no_approval_from_the_portal(world):
    receiving.receive("North", cast.profile("North", approval="site"))
    content = {"sheet_digest": world.participant.sheet_digest, "risks": [cast.RISK]}
    assert "site approve" in world.api("steward")("POST", approval(world), content, 409)["error"]["message"]


def test_one_idempotency_key_starts_one_run(world):
    api, path, key = world.api("analyst"), f"studies/{world.study.pk}/runs/", {"Idempotency-Key": "nightly"}
    first = api("POST", path, {"seed": 1}, **key)
    assert api("POST", path, {"seed": 1}, **key)["id"] == first["id"]
    api("POST", path, {"seed": 2}, 409, **key)
    assert world.api("admin")("POST", path, {"seed": 1}, **key)["id"] != first["id"]


def test_a_run_keeps_the_study_and_protocol_that_it_began_with(world):
    api = world.api("analyst")
    api("PATCH", f"studies/{world.study.pk}/", {"template": "voxelwise", "protocol": "Another plan"})
    run = api("GET", f"runs/{world.run.pk}/")
    assert (run["protocol"], run["document"]["steps"][0]["name"]) == ("The plan.", "fit")


def test_a_mapping_that_failed_its_check_is_not_ready_and_blocks_a_run(world):
    saved, api = world.study.mappings.get(site=world.site), world.api("admin")
    receiving.receive("North", Checked(ticket=saved.ticket, problems={"age": "No such column"}))
    row = api("GET", f"studies/{world.study.pk}/readiness/")["results"][0]
    assert (row["state"], row["variables"]["age"], row["variables"]["sex"]) == ("invalid", "invalid", "checked")
    api("POST", f"studies/{world.study.pk}/runs/", status=409)
    assert len(api("POST", f"studies/{world.study.pk}/runs/", {"sites": ["Central", "South"]})["sites"]) == 2


def test_unticking_every_site_starts_nothing(world):
    page = world.browser("admin").post(f"/studies/{world.study.pk}/start/", {"key": "k"})
    assert "has no sites" in page.text and Run.objects.count() == 2


def test_suspend_resume_cancel_and_repeat(world):
    api, path = world.api("analyst"), f"runs/{world.run.pk}/"
    api("POST", path + "suspend/", status=409)
    Run.objects.filter(pk=world.run.pk).update(state="running")
    assert [api("POST", f"{path}{verb}/")["state"] for verb in ("suspend", "resume", "cancel")] == [
        "suspended",
        "running",
        "cancelled",
    ]
    again = api("POST", path + "repeat/")
    assert (again["state"], again["seed"]) == ("approving", world.run.plan.seed)
    world.api("admin")("POST", f"runs/{world.done.pk}/cancel/", status=409)
    api("POST", f"runs/{world.api('admin')('POST', path + 'repeat/')['id']}/cancel/", status=403)


def test_declining_ends_the_run_and_tells_its_owner(world, committed):
    with committed():
        run = world.api("peer")("POST", approval(world, "South") + "decline/", {"reason": "No consent for this"})
    assert (run["state"], run["problem"]) == ("cancelled", "South declined: No consent for this")
    assert Notice.objects.filter(user=world.people["analyst"], text__endswith="is cancelled").exists()


def test_a_site_that_a_roster_would_expose_is_told_once(world, committed):
    with committed():
        for site in ("Central", "South"):
            cast.send_sheet(world.run, site, exposed=("North", "Far"))
    told = Notice.objects.filter(text__contains="would reveal")
    assert [notice.user for notice in told] == [world.people["steward"]]
    assert "reveal the sums of Far, North" in world.browser("viewer").get(world.run.get_absolute_url()).text
    assert not Site.objects.get(name="Far").audit.filter(text__contains="would reveal").exists()
