"""Refuses floods and oversized bodies before Django, which would spool a whole body before it looks at anything."""

import json
import re
import time
from collections.abc import Awaitable, Callable
from typing import Any

from channels.db import database_sync_to_async
from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.contrib.sessions.backends.db import SessionStore
from django.http import parse_cookie

from consortia import tokens
from consortia.api import errors

Application = Callable[[Any, Any, Any], Awaitable[None]]
UPLOAD_PATH = re.compile(r"(/api/v1)?/studies/\d+/attachments/")
BURST_SECONDS = 10
MOST_CLIENTS = 50_000


class Guard:
    def __init__(self, application: Application) -> None:
        self.application = application
        self._busy_until: dict[str, float] = {}

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan":
            return
        if not self._within_rate((scope.get("client") or [""])[0]):
            return await _refuse(scope, send, 429, "Too many requests. Wait a moment.")
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        # The server holds a body to its declared length, so a body that declares none is the only way around.
        if "transfer-encoding" in headers:
            return await _refuse(scope, send, 411, "Send a Content-Length.")
        if (length := int(headers.get("content-length", 0))) > settings.REQUEST_BYTES:
            upload = UPLOAD_PATH.fullmatch(scope["path"]) and await _is_signed_in(headers)
            if length > (limit := settings.ATTACHMENT_BYTES if upload else settings.REQUEST_BYTES):
                return await _refuse(scope, send, 413, f"The request is larger than {limit / 2**20:g} MiB.")
        await self.application(scope, receive, send)

    def _within_rate(self, client: str) -> bool:
        """The generic cell rate algorithm, for each client address in this process."""
        now = time.monotonic()
        if len(self._busy_until) > MOST_CLIENTS:
            self._busy_until.clear()
        if (busy_until := max(self._busy_until.get(client, now), now)) - now > BURST_SECONDS:
            return False
        self._busy_until[client] = busy_until + 1 / settings.WEB_REQUESTS_PER_SECOND
        return True


@database_sync_to_async
def _is_signed_in(headers: dict[str, str]) -> bool:
    session = SessionStore(parse_cookie(headers.get("cookie", "")).get(settings.SESSION_COOKIE_NAME))
    return tokens.find(headers.get("authorization", "")) is not None or SESSION_KEY in session


async def _refuse(scope: Any, send: Any, status: int, message: str) -> None:
    if scope["type"] == "websocket":
        return await send({"type": "websocket.close"})
    as_json = scope["path"].startswith("/api/")
    headers = [(b"content-type", b"application/json" if as_json else b"text/plain"), (b"connection", b"close")]
    await send(
        {
            "type": "http.response.start",
            "status": status,
            "headers": headers + [(b"retry-after", b"1")] * (status == 429),
        }
    )
    await send(
        {
            "type": "http.response.body",
            "body": (json.dumps(errors.body(status, message)) if as_json else message).encode(),
        }
    )
