import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import urllib3

_BUSY = (429, 502, 503, 504)


class PortalError(Exception):
    """The portal refused a request. `code` is that of the API's error format."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


class Connection:
    """Paths are those of the API reference, without /api/v1/."""

    def __init__(self, url: str, token: str, ca_file: str | None = None) -> None:
        address = urlsplit(url)
        if address.scheme != "https" and address.hostname not in ("127.0.0.1", "localhost", "::1"):
            raise ValueError(f"{url} must start with https://, or the token would travel in the clear")
        self.url, self._authorization = url.rstrip("/"), {"Authorization": f"Bearer {token}"}
        self._pool = urllib3.PoolManager(ca_certs=ca_file, timeout=urllib3.Timeout(connect=10, read=120))

    def _open(self, method: str, path: str, query: dict[str, Any], key: str = "", **options: Any) -> Any:
        # A POST is sent again only under an idempotency key.
        repeatable = None if key else urllib3.Retry.DEFAULT_ALLOWED_METHODS
        retries = urllib3.Retry(
            5, allowed_methods=repeatable, status_forcelist=_BUSY, backoff_factor=0.5, raise_on_status=False
        )
        address = f"{self.url}/api/v1/{quote(path)}" + (f"?{urlencode(query)}" if query else "")
        headers = self._authorization | ({"Idempotency-Key": key} if key else {})
        response = self._pool.request(method, address, headers=headers, retries=retries, redirect=False, **options)
        if response.status >= 300:
            known = response.headers.get("Content-Type") == "application/json"
            error = response.json()["error"] if known else {"code": "failure", "message": f"HTTP {response.status}"}
            raise PortalError(response.status, error["code"], error["message"])
        return response

    def get(self, path: str, **query: Any) -> Any:
        return self._open("GET", path, query).json()

    def items(self, path: str, **query: Any) -> Iterator[dict[str, Any]]:
        """Every item of a list, page after page."""
        number, more = 1, True
        while more:
            page = self.get(path, **query, page=number, page_size=200)
            yield from page["results"]
            number, more = number + 1, page["next"] is not None

    def send(self, method: str, path: str, content: dict[str, Any] | None = None, key: str = "") -> Any:
        response = self._open(method, path, {}, key, json=content or {})
        return response.json() if response.data else None

    def upload(self, path: str, file: Path, name: str) -> Any:
        return self._open("POST", path, {}, fields={"name": name, "file": (file.name, file.read_bytes())}).json()

    def read(self, path: str) -> bytes:
        return bytes(self._open("GET", path, {}).data)

    def download(self, path: str, target: Path) -> Path:
        partial = target.with_name(target.name + ".part")
        with self._open("GET", path, {}, preload_content=False) as response, partial.open("wb") as file:
            shutil.copyfileobj(response, file)
        return partial.replace(target)
