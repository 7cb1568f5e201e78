"""A fixed cast of people, and a consortium in which there is something of everything. All of it is generated."""

import json
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from django.conf import settings
from django.contrib.auth.models import User
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client

from consortia import listings, tokens
from consortia.actions import consortia, discussion, integrations, joining, mappings, runs, studies
from consortia.exchange import lifecycle, receiving
from consortia.exchange.store import store
from consortia.models import ApiToken, Consortium, Run, Site
from portal.local import seeding
from workers.protocol.keys import sha256
from workers.protocol.messages import Answer, Profile
from workers.protocol.sheet import Sheet, StepSheet

MEMBERS = ("admin", "analyst", "viewer", "steward", "peer")
"""`steward` is North's. `peer` is the steward of the two other sites."""
STRANGERS = ("outsider", "removed")
"""`outsider` is the admin of another consortium, and the steward of its site."""
RISK = "A new group of three people\nwould be released."


@cache
def simulated():
    """A study document, and the folder of its results."""
    import numpy as np

    from portal.cli import main
    from tests.examples.regression import example
    from workers.simulator.study_file import read_study_file

    study, folder = example(), Path(settings.HOME) / "simulated"
    age = study.values["age"]
    study.variables["scans"] = {"type": "image"}
    study.values["scans"] = np.random.default_rng(0).normal(5, 0.2, (len(age), 8, 9, 8))
    study.values["scans"][:, 2:5, 2:5, 2:6] += age[:, None, None, None] / 50
    study.steps.append({"name": "voxels", "computation": "regression", "outcomes": "scans", "formula": "age"})
    path = study.write(folder / "data")
    assert main(["simulate", str(path), "--out", str(folder / "results")]) == 0
    shutil.rmtree(folder / "results" / "sites", ignore_errors=True)
    return read_study_file(path).study.document, folder / "results"


def profile(name, mark="", **changes):
    columns = [
        {"name": "AGE_MONTHS", "type": "number", "description": "Age at the scan" + mark},
        {"name": "gender", "type": "category", "levels": ["1", "2"], "level_labels": {"1": "Male", "2": "Female"}},
        {"name": "scanner" + mark, "type": "category", "levels": ["old" + mark, "new"]},
    ]
    sources = [
        {"name": "subjects", "type": "table", "columns": columns},
        {"name": "volumes", "type": "table", "columns": [{"name": "Hippocampus", "type": "number"}]},
        {"name": "grey matter", "type": "image"},
    ]
    content = {
        "version": "0.1",
        "identity": sha256(name.encode()),
        "approval": "portal",
        "computations": ["regression"],
        "datasets": [{"name": "clinic", "description": "Generated people" + mark, "listed": True, "sources": sources}],
        "budgets": [{"dataset": "clinic", "epsilon_limit": 10, "epsilon_spent": 2.5}],
    }
    return Profile.model_validate(content | changes)


def send_sheet(run, site, mark="", **changes):
    step = StepSheet(
        name="fit", title="Linear regression", variables=("age", "sex"), totals=("Sums of products" + mark,),
        per_site=(), kept=("The site's own fit",), max_rounds=4,
    )  # fmt: skip
    facts = {"requester": run.started_by.email, "consortium": "brains", "study": "Volumes" + mark, "dataset": "clinic"}
    sheet = Sheet(**facts | {"peers": {"South": "1234-abcd"}, "steps": (step,), "risks": (RISK + mark,)} | changes)
    receiving.receive(site, Answer(run=run.pk.hex, sheet=sheet))
    return run.participants.get(site__name=site)


@dataclass
class Api:
    """The REST API as one person, with a token of every scope."""

    client: Client

    def __call__(self, method, path, content=None, status=None, **headers):
        body = json.dumps(content or {})
        response = self.client.generic(method, f"/api/v1/{path}", body, "application/json", headers=headers)
        assert response.status_code == status if status else response.status_code < 300, response.content
        return response.json() if response.content else None


class World(SimpleNamespace):
    def browser(self, name):
        client = Client()
        client.force_login(self.people[name])
        return client

    def token(self, name, scopes=ApiToken.Scope.values):
        return tokens.issue(self.people[name], "Tests", scopes, 1)

    def api(self, name, **options):
        return Api(Client(headers={"Authorization": f"Bearer {self.token(name, **options).secret}"}))


def build(mark=""):
    """`mark` is appended to every text that a person or a site can choose."""
    for name in (*MEMBERS, *STRANGERS):
        seeding.add_user(f"{name}@example.org", f"The {name}{mark}")
    people = {user.email.partition("@")[0]: user for user in User.objects.all()}
    admin, analyst, outsider = people["admin"], people["analyst"], people["outsider"]
    stewards = {"North": "steward@example.org", "Central": "peer@example.org", "South": "peer@example.org"}
    seeding.add_consortium("brains", "Ageing brains" + mark, "Generated data." + mark, admin.email, stewards)
    seeding.add_consortium("other", "Another", "", outsider.email, {"Far": outsider.email})
    consortium = Consortium.objects.get(slug="brains")
    memberships = {
        name: consortium.memberships.create(user=people[name], role=role)
        for name, role in (("analyst", "analyst"), ("viewer", "viewer"), ("removed", "admin"))
    }
    Site.objects.update(institution="A hospital" + mark, token_digest="enrolled")
    for site in Site.objects.all():
        receiving.receive(site.name, profile(site.name, mark))
        listings.rebuild(Site.objects.get(pk=site.pk))

    document, results = simulated()
    texts = {"name": "Volumes" + mark, "description": "How volumes change." + mark, "protocol": "The plan." + mark}
    study = studies.create(analyst, consortium, document=document, **texts)
    studies.attach(analyst, study, file=SimpleUploadedFile("mask.nii", b"voxels"), name="")
    for site in Site.objects.filter(name__in=stewards):
        mappings.save(site.stewards.get(), study, site, dataset="clinic", variables={})
    done = runs.start(people["removed"], study)
    with store().draft() as draft:
        shutil.copytree(results, draft)
        store().put(key := f"results/{done.pk.hex}", draft, durable=False)
    lifecycle.end(done, Run.State.DONE, result=key)
    run = runs.start(analyst, study)
    for subject in (study, run, done):
        discussion.comment(people["viewer"], subject, text="Shall we adjust for head size?" + mark)
    discussion.comment(admin, study, text="Yes, in the next run.")
    consortia.remove_member(admin, memberships["removed"])
    site = Site.objects.get(name="North")
    return World(
        people=people,
        consortium=consortium,
        site=site,
        study=study,
        run=run,
        done=done,
        participant=send_sheet(run, "North", mark),
        membership=memberships["viewer"],
        invitation=joining.invite(admin, consortium, email="new@example.org", role="viewer"),
        join_request=joining.ask_to_join(outsider, consortium, message="We have scans." + mark, site="Far"),
        webhook=integrations.create_webhook(admin, consortium, url="https://hooks.example/runs", events=["run.done"]),
        admins_token=tokens.issue(admin, "Nightly" + mark, ["read"], 30),
    )
