from django.test import Client
from django.utils import timezone
from drf_spectacular.drainage import GENERATOR_STATS
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.validation import validate_schema

from consortia.actions import consortia, discussion, integrations, joining, mappings, runs, sites, studies
from consortia.actions.action import Action
from consortia.api import urls
from consortia.models import ApiToken
from tests.cast import Api


def test_the_schema_is_valid_and_has_no_warnings():
    GENERATOR_STATS.reset()
    schema = SchemaGenerator().get_schema(public=True)
    validate_schema(schema)
    assert not GENERATOR_STATS
    assert all(operation.get("summary") for methods in schema["paths"].values() for operation in methods.values())


def test_every_action_has_an_endpoint():
    modules = (consortia, discussion, integrations, joining, mappings, runs, sites, studies)
    actions = {one.function.__doc__ for module in modules for one in vars(module).values() if isinstance(one, Action)}
    paths = SchemaGenerator(patterns=urls.urlpatterns).get_schema(public=True)["paths"]
    assert actions <= {operation["summary"] for methods in paths.values() for operation in methods.values()}


def test_a_token_is_hashed_scoped_expiring_and_revocable(world):
    browser = Api(world.browser("admin"))
    made = browser("POST", "tokens/", {"name": "Reader", "scopes": ["read"], "days": 1})
    assert made["secret"] not in str(list(ApiToken.objects.values()))
    reader = Api(Client(headers={"Authorization": f"Bearer {made['secret']}"}))
    assert reader("GET", "me/")["email"] == "admin@example.org"
    assert "scope studies" in reader("POST", f"runs/{world.run.pk}/cancel/", status=403)["error"]["message"]
    browser("DELETE", f"tokens/{made['id']}/")
    reader("GET", "me/", status=401)
    other = world.api("admin")
    ApiToken.objects.update(expires=timezone.now())
    other("GET", "me/", status=401)


def test_a_browser_s_session_needs_the_csrf_token(world):
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(world.people["admin"])
    Api(browser)("POST", f"runs/{world.run.pk}/cancel/", status=403)
    assert "form has expired" in browser.post(f"/runs/{world.run.pk}/cancel/").text


def test_every_failure_has_one_shape(world):
    api = world.api("admin")
    deep = api.client.post("/api/v1/consortia/", "[" * 100_000, "application/json").json()
    failures = {
        "bad-input": [api("POST", "consortia/", {"name": ""}, 400), api("GET", "runs/?page=0", status=400), deep],
        "unauthenticated": [Api(Client())("GET", "me/", status=401)],
        "forbidden": [api("POST", "sites/North/enrolment/", status=403)],
        "not-found": [api("GET", "nothing/", status=404), api("GET", f"studies/{10**30}/", status=404)],
        "method-not-allowed": [api("DELETE", "me/", status=405)],
        "conflict": [api("POST", f"runs/{world.done.pk}/cancel/", status=409)],
    }
    for code, bodies in failures.items():
        for body in bodies:
            assert body["error"].keys() == {"code", "message", "by_field"} and body["error"]["code"] == code
    assert list(failures["bad-input"][0]["error"]["by_field"]) == ["name"]


def test_lists_are_paged_and_filtered(world):
    api = world.api("viewer")
    first = api("GET", "runs/?page_size=1")
    second = api("GET", first["next"].partition("/api/v1/")[2])
    assert [page["results"][0]["state"] for page in (first, second)] == ["approving", "done"]
    assert first["previous"] is None and second["next"] is None
    assert [run["id"] for run in api("GET", "runs/?state=done&site=North&consortium=brains")["results"]] == [
        str(world.done.pk)
    ]
