"""Every route of the portal, and an address for each in the world of tests/cast.py."""

from django.urls import URLPattern, get_resolver, reverse

from consortia.api import urls as api

RESULTS = {"table", "maps", "files", "file", "archive", "results", "compare", "compare-choice", "comparison"}
NAMES = {"variable": "age", "step": "fit", "attachment": "mask.nii", "detach": "mask.nii"}


def routes():
    """All but django-allauth's, which touch only the visitor's own account."""
    top = get_resolver().url_patterns
    assert [str(one.pattern) for one in top if not isinstance(one, URLPattern)] == ["api/v1/", "accounts/"]
    return [one for one in top if isinstance(one, URLPattern)] + api.urlpatterns


def address(route, world):
    name = route.name.removeprefix("api-")
    parts = {
        "consortium": world.consortium.slug,
        "site": world.site.name,
        "study": world.study.pk,
        "run": (world.done if name in RESULTS else world.run).pk,
        "other_run": world.done.pk,
        "token": world.admins_token.pk,
        "steward": world.people["steward"].pk,
        "secret": world.invitation.link.split("/")[-2],
        "computation": "regression",
        "step": "voxels",
        "name": NAMES.get(name.partition("-")[0], "fit/estimates.csv"),
    } | {part: getattr(world, part).pk for part in ("membership", "invitation", "join_request", "webhook")}
    return reverse(route.name, kwargs={part: parts[part] for part in route.pattern.converters})


def readable(world, kinds=("text/html", "application/json")):
    """Each address that answers a GET with a page or JSON, and a browser that may read it."""
    browsers = [world.browser(name) for name in ("admin", "steward")]
    for route in routes():
        path = address(route, world)
        for browser in browsers:
            if (response := browser.get(path)).status_code == 200:
                if response["Content-Type"].startswith(kinds):
                    yield route.name, path, browser
                break
