"""The site's one connection to the outside: HTTPS requests to its portal."""

import ipaddress
import json
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import tomli_w
import urllib3

from computations.errors import BadInput, Problem
from computations.model import Model
from workers.protocol import GATEWAY, POLL_SECONDS
from workers.protocol.messages import Budget, Enrolment, Frame, Heartbeat
from workers.protocol.packing import checksum
from workers.site.files import read_toml, replace_file
from workers.site.home import Home

MAX_FRAME_BYTES = 2**32
_JOINED_BYTES = 2**18


class Unreachable(Problem):
    """The portal cannot be reached or is not ready. Trying again may help."""


class Address(Model):
    """link.toml in the site's folder."""

    portal: str
    token: str = ""
    ca_file: Path | None = None


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Connection:
    def __init__(self, address: Address) -> None:
        url = urlsplit(address.portal)
        host = url.hostname or ""
        if not host or not (url.scheme == "https" or (url.scheme == "http" and _is_loopback(host))):
            raise BadInput(f"{address.portal}: the portal's address must start with https://, except on this machine")
        self._address, self._base = address, address.portal.rstrip("/") + GATEWAY
        options: dict[str, Any] = {"maxsize": 8, "retries": False, "blocksize": 2**20}
        if url.scheme == "https":
            options["ssl_context"] = ssl.create_default_context(cafile=address.ca_file)
        self._http = urllib3.PoolManager(**options)
        if url.scheme == "https" and (proxy := getproxies().get("https")) and not proxy_bypass(host):
            proxy = proxy if "://" in proxy else f"http://{proxy}"
            login = urllib3.util.parse_url(proxy).auth
            headers = urllib3.make_headers(proxy_basic_auth=unquote(login)) if login else None
            self._http = urllib3.ProxyManager(proxy, proxy_headers=headers, **options)

    def request(self, path: str, *parts: Any, timeout: float = 120) -> bytes:
        """GET, or POST the parts."""
        size = sum(map(len, parts))
        headers = {"Authorization": f"Bearer {self._address.token}"} | ({"Content-Length": str(size)} if parts else {})
        try:
            response = self._http.urlopen(
                "POST" if parts else "GET",
                self._base + path,
                body=(b"".join(parts) if size < _JOINED_BYTES else parts) or None,
                headers=headers,
                timeout=urllib3.Timeout(connect=10, read=timeout),
                redirect=False,
                preload_content=False,
                decode_content=False,
            )
            if (response.length_remaining or 0) > MAX_FRAME_BYTES:
                response.close()
                raise Problem(f"the portal sent more than {MAX_FRAME_BYTES:,} bytes at once")
            body = response.read()
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise Unreachable(f"cannot reach {self._address.portal}: {error}") from None
        if response.status >= 300:
            passing = response.status >= 500 or response.status in (408, 429)
            raise (Unreachable if passing else BadInput)(f"the portal answered {response.status}: {_reason(body)}")
        return body


def _reason(body: bytes) -> str:
    try:
        return str(json.loads(body)["error"])
    except (ValueError, TypeError, KeyError):
        return "this does not look like a Commissure portal"


def request_token(address: Address, code: str, identity: str) -> tuple[str, Address]:
    """Trade a one-time code for the site's name and its address with a token."""
    enrolment = Enrolment.parse({"code": code.strip(), "identity": identity}, "enrolment")
    granted = json.loads(Connection(address).request("/enrol", enrolment.model_dump_json().encode()))
    return granted["site"], address.model_copy(update={"token": granted["token"]})


def save_address(home: Home, address: Address) -> None:
    replace_file(home.folder / "link.toml", tomli_w.dumps(address.model_dump(mode="json", exclude_none=True)).encode())


class Link:
    def __init__(self, home: Home) -> None:
        path = home.folder / "link.toml"
        if not path.exists():
            raise BadInput(f"the site in {home.folder} is not enrolled at a portal. Run commissure site enrol")
        self.address = Address.parse(read_toml(path), str(path))
        self._connection = Connection(self.address)

    def peers(self) -> dict[str, dict[str, str]]:
        """By consortium, the identities that the portal claims for the other sites."""
        return dict(json.loads(self._connection.request("/peers")))

    def published_budgets(self) -> list[Budget]:
        """What the portal last heard from this site."""
        return [Budget.parse(budget, "the portal") for budget in json.loads(self._connection.request("/budgets"))]

    def poll(self) -> Frame | None:
        if not (body := memoryview(self._connection.request("/inbox", timeout=POLL_SECONDS + 10))):
            return None
        if checksum(body[:-4]) != body[-4:]:
            raise Unreachable("a message from the portal was damaged on its way")
        return Frame.decode(body[:-4])

    def send(self, frame: Frame) -> None:
        self._connection.request("/messages", frame.header, frame.payload)

    def heartbeat(self, working: Mapping[str, float]) -> None:
        self._connection.request("/heartbeat", Heartbeat(working=dict(working)).model_dump_json().encode(), timeout=10)
