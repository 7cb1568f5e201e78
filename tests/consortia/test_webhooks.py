"""Names are resolved by a stand-in, and the only connections go to this test's own server."""

import hashlib
import hmac
import json
import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from django.utils import timezone

from computations.errors import BadInput
from consortia import outbox, webhooks
from consortia.models import Delivery


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received.append((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.statuses.pop(0))
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.statuses = [], []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def resolve_to(monkeypatch):
    def install(*addresses):
        answer = [(0, 0, 0, "", (address, 0)) for address in addresses]
        resolver = SimpleNamespace(getaddrinfo=lambda *_, **__: answer, SOCK_STREAM=0, SHUT_RDWR=socket.SHUT_RDWR)
        monkeypatch.setattr(webhooks, "socket", resolver)

    return install


@pytest.fixture
def connections(monkeypatch):
    """Where a delivery would have connected. No connection is made."""
    attempts = []

    def record(address, *arguments, **options):
        attempts.append((address, options.get("server_hostname")))
        raise OSError

    monkeypatch.setattr(webhooks, "HTTPSConnection", record)
    monkeypatch.setattr(webhooks, "HTTPConnection", record)
    return attempts


def test_a_delivery_is_signed_and_tried_again_until_it_arrives(world, settings, receiver, resolve_to, committed):
    settings.WEBHOOK_NETWORKS, receiver.statuses = ["127.0.0.1/32"], [500, 307, 204]
    resolve_to("127.0.0.1")
    api, url = world.api("admin"), f"http://hooks.example:{receiver.server_port}/in"
    hook = api("POST", "consortia/brains/webhooks/", {"url": url, "events": ["run.cancelled"]})
    with committed():
        api("POST", f"runs/{world.run.pk}/cancel/")
    for attempt in (1, 2, 3, 3):
        webhooks.send_due()
        webhooks.send_due()
        assert len(receiver.received) == attempt
        Delivery.objects.exclude(due=None).update(due=timezone.now())
    headers, body = receiver.received[-1]
    parts = dict(part.split("=") for part in headers["Commissure-Signature"].split(","))
    assert (
        parts["v1"] == hmac.new(hook["secret"].encode(), parts["t"].encode() + b"." + body, hashlib.sha256).hexdigest()
    )
    assert json.loads(body)["run"]["state"] == "cancelled" and body == receiver.received[0][1]
    [delivery] = api("GET", f"webhooks/{hook['id']}/deliveries/")["results"]
    assert (delivery["delivered"], delivery["attempts"], delivery["outcome"]) == (True, 3, "HTTP 204")
    assert hook["secret"] not in str(api("GET", "consortia/brains/webhooks/"))


def test_a_receiver_that_drips_its_answer_is_cut_off(world, settings, resolve_to, monkeypatch):
    def drip():
        with server.accept()[0] as peer, suppress(OSError):
            while True:
                peer.sendall(b"H")
                time.sleep(0.05)

    settings.WEBHOOK_NETWORKS = ["127.0.0.1/32"]
    resolve_to("127.0.0.1")
    monkeypatch.setattr(webhooks, "DEADLINE_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=drip, daemon=True).start()
        world.consortium.webhooks.update(url=f"http://hooks.example:{server.getsockname()[1]}/")
        webhooks.enqueue("run.done", world.done)
        webhooks.send_due()
    assert Delivery.objects.get().outcome.startswith("Not reached")


PRIVATE = [
    "127.0.0.1",
    "10.1.2.3",
    "169.254.1.1",
    "100.64.0.1",
    "0.0.0.0",
    "224.0.0.1",
    "::1",
    "fd00::1",
    "::ffff:10.1.2.3",
    "64:ff9b::a01:203",
    "2002:a01:203::",
]


def test_a_name_with_any_private_address_is_refused_at_delivery(world, resolve_to, connections):
    for address in PRIVATE:
        resolve_to("93.184.215.14", address)
        webhooks.enqueue("run.done", world.done)
        webhooks.send_due()
    assert connections == []
    assert [one.outcome.startswith("The webhook's address is private") for one in Delivery.objects.all()] == [
        True
    ] * len(PRIVATE)


def test_the_connection_goes_to_the_address_that_was_judged_and_attempts_end(world, resolve_to, connections):
    resolve_to("93.184.215.14")
    webhooks.enqueue("run.done", world.done)
    while Delivery.objects.exclude(due=None).update(due=timezone.now()):
        webhooks.send_due()
    assert connections == [("93.184.215.14", "hooks.example")] * (len(outbox.RETRY_SECONDS) + 1)


@pytest.mark.parametrize(
    "url",
    [
        "https://10.1.2.3/",
        "https://[::1]/",
        "https://localhost/",
        "http://hooks.example/",
        "ftp://hooks.example/",
        "https://a:b@hooks.example/",
    ],
)
def test_what_is_plainly_unsafe_is_refused_when_it_is_entered(url):
    with pytest.raises(BadInput):
        webhooks.admissible_host(url)
