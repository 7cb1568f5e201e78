"""Signed webhooks. They carry states and names, never results."""

import hmac
import ipaddress
import json
import socket
import threading
import time
import uuid
from contextlib import closing
from http.client import HTTPException

import urllib3
from django.conf import settings
from django.utils import timezone
from urllib3.connection import HTTPConnection, HTTPSConnection

from computations.errors import BadInput
from consortia import outbox
from consortia.models import Delivery, Run

DEADLINE_SECONDS = 5.0
Address = ipaddress.IPv4Address | ipaddress.IPv6Address
# Prefixes whose last 32 bits are an IPv4 address that the packet ends up at: RFC 4291 and RFC 6052.
_CARRIERS = [ipaddress.ip_network(prefix) for prefix in ("::ffff:0:0/96", "::/96", "64:ff9b::/96")]


def enqueue(event: str, run: Run, **details: str) -> None:
    study = run.study
    facts = {"id": str(run.pk), "state": run.state, "study": study.pk, "consortium": study.consortium.slug}
    content = {"event": event, "time": timezone.now().isoformat(), **details}
    content["run"] = facts | {"url": settings.PUBLIC_URL + run.get_absolute_url()}  # type: ignore[assignment]
    Delivery.objects.bulk_create(
        Delivery(webhook=webhook, event=event, body=json.dumps({"id": uuid.uuid4().hex} | content))
        for webhook in study.consortium.webhooks.all()
        if event in webhook.events
    )


def signature(secret: str, timestamp: int, body: str) -> str:
    return f"t={timestamp},v1={hmac.new(secret.encode(), f'{timestamp}.{body}'.encode(), 'sha256').hexdigest()}"


def _is_allowed(address: Address) -> bool:
    return any(address in ipaddress.ip_network(network) for network in settings.WEBHOOK_NETWORKS)


def _is_public(address: Address) -> bool:
    if isinstance(address, ipaddress.IPv6Address):
        if any(address in prefix for prefix in _CARRIERS):
            return _is_public(ipaddress.IPv4Address(address.packed[-4:]))
        if address.sixtofour or address.teredo or address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)


def _require_reachable(scheme: str | None, address: Address) -> None:
    if not _is_allowed(address) and not _is_public(address):
        raise BadInput("The webhook's address is private. The portal's operator can allow its network.")
    if not _is_allowed(address) and scheme != "https":
        raise BadInput("A webhook to a public address must use https.")


def _parsed(url: str) -> urllib3.util.Url:
    try:
        target = urllib3.util.parse_url(url)
    except ValueError:
        raise BadInput("The webhook's URL cannot be read.") from None
    if target.scheme not in ("http", "https") or not target.host or target.auth:
        raise BadInput("A webhook's URL starts with https:// and holds no user name.")
    return target


def admissible_host(url: str) -> str:
    """Refuse what can be refused without a look-up. Names are resolved, and judged, at each delivery."""
    target = _parsed(url)
    host = str(target.host).strip("[]")
    try:
        _require_reachable(target.scheme, ipaddress.ip_address("127.0.0.1" if host == "localhost" else host))
    except ValueError:
        if target.scheme != "https" and not settings.WEBHOOK_NETWORKS:
            raise BadInput("A webhook to a public address must use https.") from None
    return host


def _post(delivery: Delivery) -> int:
    """Connects to the very address that was judged, so that a name cannot change its answer in between."""
    target = _parsed(delivery.webhook.url)
    host, port = str(target.host).strip("[]"), target.port or (443 if target.scheme == "https" else 80)
    addresses = [str(found[4][0]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
    for address in addresses:
        _require_reachable(target.scheme, ipaddress.ip_address(address))
    headers = {
        "Host": str(target.netloc),
        "Content-Type": "application/json",
        "Commissure-Signature": signature(delivery.webhook.secret, int(time.time()), delivery.body),
    }
    connection = (
        HTTPSConnection(addresses[0], port, timeout=DEADLINE_SECONDS, server_hostname=host, assert_hostname=host)
        if target.scheme == "https"
        else HTTPConnection(addresses[0], port, timeout=DEADLINE_SECONDS)
    )
    with closing(connection):
        connection.connect()
        # A timeout holds for each read, so a receiver that drips its answer would hold up everyone's deliveries.
        cutoff = threading.Timer(DEADLINE_SECONDS, connection.sock.shutdown, [socket.SHUT_RDWR])
        cutoff.start()
        try:
            connection.request("POST", target.request_uri, delivery.body, headers, preload_content=False)
            with connection.getresponse() as response:
                return response.status
        finally:
            cutoff.cancel()


def send_due() -> None:
    for delivery in outbox.claim(Delivery):
        try:
            status = _post(delivery)
            delivered, outcome = 200 <= status < 300, f"HTTP {status}"
        except BadInput as refusal:
            delivered, outcome = False, str(refusal)
        except (OSError, ValueError, HTTPException, urllib3.exceptions.HTTPError) as error:
            delivered, outcome = False, f"Not reached ({type(error).__name__})"
        settled = {"due": None} if delivered else {}
        Delivery.objects.filter(pk=delivery.pk).update(delivered=delivered, outcome=outcome, **settled)
