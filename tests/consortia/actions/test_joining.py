from django.utils import timezone

from consortia.exchange import receiving
from consortia.models import Invitation, Site
from tests import cast


def test_an_invitation_works_once_for_its_own_address_until_it_expires(world):
    admin, outsider = world.api("admin"), world.api("outsider")
    content = {"email": "Outsider@example.org", "role": "analyst"}
    expired = admin("POST", "consortia/brains/invitations/", content)
    Invitation.objects.filter(pk=expired["id"]).update(expires=timezone.now())
    outsider("POST", "invitations/accept/", expired, 404)
    invitation = admin("POST", "consortia/brains/invitations/", content)
    assert invitation["link"].split("/")[-2] not in str(list(Invitation.objects.values()))
    world.api("removed")("POST", "invitations/accept/", invitation, 403)
    outsider("POST", "invitations/accept/", invitation)
    outsider("POST", "invitations/accept/", invitation, 404)
    outsider("POST", "consortia/brains/studies/", {"name": "Mine"})


def test_a_person_asks_to_join_a_public_consortium_and_becomes_a_viewer(world):
    admin, stranger = world.api("admin"), world.api("removed")
    admin("PATCH", "consortia/brains/", {"public": True})
    request = stranger("POST", "consortia/brains/join/", {"message": "May I?"})
    stranger("POST", "consortia/brains/join/", status=409)
    stranger("POST", "consortia/brains/join/", {"site": "North"}, 400)
    stranger("POST", f"requests/{request['id']}/grant/", status=404)
    admin("POST", f"requests/{request['id']}/grant/")
    assert stranger("GET", "consortia/brains/studies/")["results"]
    stranger("POST", "consortia/brains/studies/", {"name": "Mine"}, 403)


def test_a_site_joins_late_and_the_others_keep_their_mappings(world):
    admin = world.api("admin")
    admin("POST", f"requests/{world.join_request.pk}/grant/")
    rows = admin("GET", f"studies/{world.study.pk}/readiness/")["results"]
    assert [(row["site"], row["state"]) for row in rows][2:] == [("South", "checking"), ("Far", "unmapped")]
    assert len(admin("GET", f"runs/{world.run.pk}/")["sites"]) == 3


def test_a_vault_is_found_asked_and_then_mapped_by_the_consortium(world, committed):
    admin, steward = world.api("admin"), world.api("outsider")
    mapping = ("PUT", f"studies/{world.study.pk}/mappings/Far/", {"dataset": "clinic"})
    steward("PATCH", "sites/Far/", {"vault": True})
    request = admin("POST", "consortia/brains/ask-site/", {"site": "Far"})
    admin("POST", f"requests/{request['id']}/grant/", status=404)
    steward("POST", f"requests/{request['id']}/grant/")
    admin(*mapping, 403)
    with committed():
        receiving.receive("Far", cast.profile("Far", approval="standing"))
    assert [(one["site"], one["vault"]) for one in admin("GET", "datasets/?search=far+hippocampus")["results"]] == [
        ("Far", True)
    ]
    assert admin(*mapping)["state"] == "checking"
    world.api("analyst")(*mapping, 403)


def test_a_dataset_that_is_not_listed_cannot_be_found(world, committed):
    with committed():
        receiving.receive("North", cast.profile("North", datasets=[{"name": "clinic"}]))
    assert {one["site"] for one in world.api("outsider")("GET", "datasets/")["results"]} == {"Central", "South", "Far"}


def test_removing_a_member_cancels_their_runs_and_withdraws_what_they_set_up(world):
    admin, analyst = world.api("admin"), world.api("analyst")
    ids = {one["role"]: one["id"] for one in admin("GET", "consortia/brains/members/")["results"]}
    admin("DELETE", f"members/{ids['admin']}/", status=409)
    admin("PATCH", f"members/{ids['admin']}/", {"role": "viewer"}, 409)
    admin("PATCH", f"members/{ids['viewer']}/", {"role": "admin"})
    admin("DELETE", f"members/{ids['analyst']}/")
    analyst("GET", f"runs/{world.run.pk}/", status=404)
    assert admin("GET", f"runs/{world.run.pk}/")["state"] == "cancelled"
    admin("POST", "consortia/brains/sites/", {"name": "West", "steward": "admin@example.org"})
    admin("DELETE", f"members/{ids['admin']}/")
    assert not Invitation.objects.exists() and not world.consortium.webhooks.exists()


def test_a_site_that_leaves_ends_its_runs_but_results_stay(world):
    steward, admin = world.api("steward"), world.api("admin")
    steward("DELETE", "consortia/brains/sites/North/")
    assert admin("GET", f"runs/{world.run.pk}/")["problem"] == "North left the consortium."
    assert "fit" in admin("GET", f"runs/{world.done.pk}/results/")["steps"]
    steward("GET", f"studies/{world.study.pk}/", status=404)
    assert not world.site.mappings.exists()


def test_a_steward_is_replaced(world):
    old, new, leaving = world.api("steward"), world.api("viewer"), f"sites/North/stewards/{world.people['steward'].pk}/"
    old("DELETE", leaving, status=409)
    old("POST", "sites/North/enrolment/")
    new("POST", "invitations/accept/", old("POST", "sites/North/invitations/", {"email": "viewer@example.org"}))
    new("DELETE", leaving)
    old("GET", "sites/North/", status=404)
    assert new("GET", "approvals/")["results"][0]["site"] == "North"
    assert not Site.objects.get(name="North").code_digest


def test_an_admin_names_a_new_site_s_steward_but_cannot_add_one_later(world):
    admin = world.api("admin")
    admin("POST", "consortia/brains/sites/", {"name": "north", "steward": "a@example.org"}, 400)
    first = admin("POST", "consortia/brains/sites/", {"name": "West", "steward": "viewer@example.org"})
    spare = admin("POST", "sites/West/invitations/", {"email": "admin@example.org"})
    world.api("viewer")("POST", "invitations/accept/", first)
    admin("POST", "invitations/accept/", spare, 404)
    admin("POST", "sites/West/invitations/", {"email": "admin@example.org"}, 403)


def test_a_site_added_by_mistake_frees_its_name(world):
    admin, content = world.api("admin"), {"name": "West", "steward": "a@example.org"}
    admin("POST", "consortia/brains/sites/", content)
    admin("DELETE", "consortia/brains/sites/West/")
    admin("POST", "consortia/brains/sites/", content)
    assert len(admin("GET", "consortia/brains/audit/?search=west")["results"]) == 3
