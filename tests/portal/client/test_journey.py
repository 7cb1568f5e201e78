"""From an empty portal to results through the REST API alone, with real workers."""

import subprocess
import sys
import zipfile

import pytest

from portal.client import Portal, PortalError, RunFailed
from portal.local.cluster import Cluster
from tests import journey

STUDY = """
name = "Volumes and age"
[variables]
age = { type = "number", unit = "years" }
sex = { type = "category", levels = ["male", "female"] }
volumes = { type = "features" }
[[steps]]
name = "fit"
computation = "regression"
outcomes = "volumes"
formula = "age + sex"
"""


def test_a_script_goes_from_an_empty_portal_to_the_pooled_result(tmp_path, commissure):
    people = journey.write_data(tmp_path)
    (tmp_path / "study.toml").write_text(STUDY)
    with Cluster(tmp_path / "centre") as cluster:

        def account(name):
            cluster.call("portal.local.seeding:add_user", f"{name}@example.org", name)
            return Portal(cluster.url, cluster.call("portal.local.seeding:add_token", f"{name}@example.org"))

        admin, stewards, enrolments = account("admin"), {site: account(site.lower()) for site in journey.SITES}, {}
        slug = admin.send("POST", "consortia/", {"name": "Ageing"})["slug"]
        for site, steward in stewards.items():
            invitation = admin.send(
                "POST", f"consortia/{slug}/sites/", {"name": site, "steward": f"{site}@example.org"}
            )
            steward.send("POST", "invitations/accept/", invitation)
            code = steward.send("POST", f"sites/{site}/enrolment/")["code"]
            enrolments[site] = f"commissure site enrol {cluster.url} {code}"
        journey.operate(commissure, cluster, tmp_path, enrolments)
        study = admin.submit(slug, tmp_path / "study.toml")

        def states():
            found = [row["state"] for row in admin.items(f"studies/{study}/readiness/")]
            return None if "checking" in found else found

        for site, steward in stewards.items():
            path = f"studies/{study}/mappings/{site}/"
            steward.send("PUT", path, steward.get(path + "suggestion/")["mapping"])
        assert cluster.wait(states, "the checks", pause=0.2) == ["ready", "invalid", "ready"]
        with pytest.raises(PortalError, match="Central failed its check"):
            admin.start(study)
        mapping = stewards["Central"].get(path := f"studies/{study}/mappings/Central/")["mapping"]
        mapping["variables"]["sex"]["levels"] = {"1": "male", "2": "female"}
        stewards["Central"].send("PUT", path, mapping)
        assert cluster.wait(states, "the check", pause=0.2) == ["ready"] * 3

        run = admin.start(study, key="first")
        assert admin.start(study, key="first") == run
        with pytest.raises(TimeoutError, match="North"):
            run.wait(timeout=0, progress=False)
        for site, steward in stewards.items():
            [asked] = cluster.wait(lambda one=steward: list(one.items("approvals/")), "the sheet", pause=0.2)
            steward.send("POST", f"runs/{run.id}/approvals/{site}/", asked | {"risks": asked["sheet"]["risks"]})
        journey.assert_pooled(run.wait(timeout=180).table("fit/estimates.csv"), people)
        assert run.summaries()["fit"]["n"] == 120
        with zipfile.ZipFile(run.download(tmp_path / "results.zip")) as archive:
            assert archive.testzip() is None and "report.html" in archive.namelist()

        second = admin.start(study)
        second.cancel()
        with pytest.raises(RunFailed, match="cancelled"):
            second.wait(progress=False)
        (tmp_path / "mask.nii").write_bytes(large := bytes(3 * 2**20))
        admin.upload(f"studies/{study}/attachments/", tmp_path / "mask.nii", "mask.nii")
        assert admin.read(f"studies/{study}/attachments/mask.nii") == large


def test_the_client_loads_no_django_and_sends_no_token_in_the_clear():
    subprocess.run([sys.executable, "-c", "import sys, portal.client; assert 'django' not in sys.modules"], check=True)
    with pytest.raises(ValueError, match="https"):
        Portal("http://portal.example", "token")
