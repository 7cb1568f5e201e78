import tomllib

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from computations.study import parse_study
from consortia import drafts
from consortia.exchange import receiving
from workers.protocol.messages import Checked


@pytest.mark.parametrize("name", drafts.templates())
def test_a_template_is_a_sound_study(name):
    assert parse_study(drafts.templates()[name]).steps


def test_a_study_is_built_piece_by_piece(world):
    api = world.api("analyst")
    study = api("POST", "consortia/brains/studies/", {"name": "New"})
    path = f"studies/{study['id']}/"
    assert (
        study["problem"]
        == api("POST", path + "runs/", status=400)["error"]["message"]
        == "The study has no variables yet."
    )
    api("PUT", path + "variables/site/", {"settings": {"type": "number"}}, 400)
    api("PUT", path + "variables/sex/", {"settings": {"type": "category"}}, 400)
    for name in ("y", "age"):
        api("PUT", path + f"variables/{name}/", {"settings": {"type": "number"}})
    step = {"computation": "regression", "parameters": {"outcomes": "y", "formula": "weight"}}
    assert '"weight" is not a variable' in api("PUT", path + "steps/a/", step, 400)["error"]["message"]
    step["parameters"] |= {"formula": "age", "mask": None}
    assert [api("PUT", path + f"steps/{name}/", step)["problem"] for name in "ab"] == ["", ""]
    assert [one["name"] for one in api("POST", path + "steps/b/raise/")["document"]["steps"]] == ["b", "a"]
    api("DELETE", path + "variables/age/")
    assert '"age" is not a variable' in api("GET", path)["problem"]
    api("DELETE", path)
    api("DELETE", f"studies/{world.study.pk}/", status=409)


def test_toml_goes_out_and_comes_back_without_a_simulation_s_parts(world):
    browser = world.browser("analyst")
    text = browser.get(f"/studies/{world.study.pk}/study.toml").content
    assert tomllib.loads(text.decode()) == world.study.document
    upload = SimpleUploadedFile("study.toml", text + b'\n[sites.A]\nfolder = "/data/private"\n')
    page = browser.post("/consortia/brains/new-study/", {"name": "", "description": "", "toml": upload})
    assert page.status_code == 302
    assert world.consortium.studies.latest("pk").document == world.study.document
    page = browser.post("/consortia/brains/new-study/", {"toml": SimpleUploadedFile("study.toml", b"name = ")})
    assert "not valid TOML" in page.text


def test_editing_a_study_voids_the_sites_checks_and_drops_mappings_of_removed_variables(world):
    api, path = world.api("analyst"), f"studies/{world.study.pk}/"
    api("PUT", path + "variables/iq/", {"settings": {"type": "number"}})
    world.api("steward")("PUT", path + "mappings/North/", {"dataset": "clinic", "variables": {"iq": {"column": "FIQ"}}})
    ticket = world.study.mappings.get(site=world.site).ticket
    receiving.receive("North", Checked(ticket=ticket))
    api("PATCH", path, {"description": "Only words"})
    assert api("GET", path + "mappings/North/")["state"] == "ready"
    api("DELETE", path + "variables/iq/")
    receiving.receive("North", Checked(ticket=ticket))
    mapping = api("GET", path + "mappings/North/")
    assert (mapping["state"], mapping["mapping"]["variables"]) == ("checking", {})


def test_an_attachment_comes_back_as_a_download(world):
    script, path = world.api("analyst").client, f"/api/v1/studies/{world.study.pk}/attachments/"
    for name, status in (("masks/a b.html", 201), ("a\r\nSet-Cookie: b", 400), ("../a", 400)):
        assert script.post(path, {"file": SimpleUploadedFile("a", b"<script>"), "name": name}).status_code == status
    assert script.get(path + "masks/a b.html")["Content-Disposition"].startswith("attachment")
    assert world.browser("viewer").get(f"/studies/{world.study.pk}/design/").status_code == 200
    response = script.get(path + "mask.nii")
    assert (response.getvalue(), response["Content-Type"]) == (b"voxels", "application/octet-stream")
