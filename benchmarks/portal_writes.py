"""Every request that changes something, timed inside the portal's own process and then rolled back."""

import json
import statistics
import time

from django.db import transaction

from tests import cast, routes

STEP = {"outcomes": "volumes", "formula": "age"}
FIELDS = STEP | {"name": "fresh", "type": "number", "dataset": "clinic", "text": "Agreed.", "reason": "Not now."}
FIELDS |= {"email": "fresh@example.org", "steward": "fresh@example.org", "role": "analyst", "site": "Far"}
FIELDS |= {"url": "https://hooks.example/new", "events": ["run.done"], "scopes": ["read"], "days": 30}
FIELDS |= {"sites": ["North", "Central", "South"], "risks": [cast.RISK]}
"""Each form or endpoint takes those that it knows."""
NESTED = {"settings": {"type": "number"}, "computation": "regression", "parameters": STEP, "variables": {}}


def attempt(send, *request):
    with transaction.atomic():
        began = time.perf_counter()
        status = send(*request).status_code
        milliseconds = 1000 * (time.perf_counter() - began)
        transaction.set_rollback(True)
    return status, milliseconds


def time_writes(world, repeats):
    """Milliseconds by route and method. A request that is turned down whoever sends it is marked so."""
    people, times = ("admin", "steward", "outsider"), {}
    browsers, scripts = [world.browser(one) for one in people], [world.api(one).client for one in people]
    fields = FIELDS | {"sheet_digest": world.participant.sheet_digest}
    for route in routes.routes():
        view, path = getattr(route.callback, "cls", None), routes.address(route, world)
        request = (path, json.dumps(fields | NESTED), "application/json") if view else (path, fields)
        for method in sorted(set(view.http_method_names if view else ["post"]) - {"get", "head", "options"}):
            senders = [getattr(client, method) for client in (scripts if view else browsers)]
            status, send = min(((attempt(one, *request)[0], one) for one in senders), key=lambda pair: pair[0])
            if status != 405:
                name = f"{route.name} {method.upper()}{', turned down' * (status >= 400)}"
                times[name] = statistics.median(attempt(send, *request)[1] for _ in range(repeats))
    return times
