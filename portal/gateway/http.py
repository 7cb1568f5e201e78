"""Just enough HTTP for the gateway: bodies are read on demand, within a limit, and never buffered twice."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any, BinaryIO

from django.db import Error as DatabaseError
from kombu.exceptions import OperationalError
from redis import RedisError

from computations.errors import Problem
from workers.protocol.packing import checksum

Scope = dict[str, Any]
Receive = Callable[[], Awaitable[Any]]
Send = Callable[[Any], Awaitable[None]]
CHUNK_BYTES = 2**21
logger = logging.getLogger(__name__)


class Rejected(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Exchange:
    """One request and its response."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self._receive, self._send = receive, send
        self._unread, self._more = memoryview(b""), True
        self.started = False

    @property
    def bearer(self) -> str:
        return self.headers.get(b"authorization", b"").decode("latin-1").removeprefix("Bearer ")

    def length(self, limit: int) -> int:
        if not (stated := self.headers.get(b"content-length", b"")).isdigit():
            raise Rejected(411, "the request must state its length")
        if int(stated) > limit:
            raise Rejected(413, f"the portal takes at most {limit:,} bytes here")
        return int(stated)

    async def chunks(self, size: int) -> AsyncIterator[memoryview]:
        while size:
            if not self._unread:
                event = await self._receive() if self._more else {}
                if event.get("type") != "http.request":
                    raise Rejected(400, "the request was cut short")
                self._unread, self._more = memoryview(event["body"]), event.get("more_body", False)
            chunk, self._unread = self._unread[:size], self._unread[size:]
            size -= len(chunk)
            yield chunk

    async def read(self, size: int) -> bytes:
        return b"".join([chunk async for chunk in self.chunks(size)])

    async def disconnected(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass

    async def _start(self, status: int, length: int, content_type: str) -> None:
        self.started = True
        headers = {"content-type": content_type, "cache-control": "no-store", "x-content-type-options": "nosniff"}
        headers |= {} if status == 204 else {"content-length": str(length)}
        encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
        await self._send({"type": "http.response.start", "status": status, "headers": encoded})

    async def respond(self, status: int, body: bytes = b"", content_type: str = "application/octet-stream") -> None:
        await self._start(status, len(body), content_type)
        await self._send({"type": "http.response.body", "body": body})

    async def json(self, content: Any, status: int = 200) -> None:
        await self.respond(status, json.dumps(content).encode(), "application/json")

    async def stream(self, file: BinaryIO, on_chunk: Callable[[], Awaitable[Any]]) -> None:
        """Send a stored frame, followed by its checksum."""
        crc = checksum(b"")
        await self._start(200, file.seek(0, 2) + len(crc), "application/octet-stream")
        file.seek(0)
        while chunk := await asyncio.to_thread(file.read, CHUNK_BYTES):
            await self._send({"type": "http.response.body", "body": chunk, "more_body": True})
            crc = checksum(chunk, crc)
            await on_chunk()
        await self._send({"type": "http.response.body", "body": crc})


Routes = Mapping[str, tuple[str, Callable[[Exchange], Awaitable[None]]]]


async def serve(routes: Routes, scope: Scope, receive: Receive, send: Send) -> None:
    exchange = Exchange(scope, receive, send)
    try:
        if scope["path"] not in routes:
            raise Rejected(404, "this portal does not speak the site's protocol; upgrade the older of the two")
        method, handler = routes[scope["path"]]
        if scope["method"] != method:
            raise Rejected(405, f"use {method}")
        await handler(exchange)
    except (Rejected, Problem) as error:
        await exchange.json({"error": str(error)}, error.status if isinstance(error, Rejected) else 400)
    except (RedisError, OperationalError, DatabaseError, OSError) as error:
        logger.warning("The gateway cannot serve a request: %s: %s", type(error).__name__, error)
        if not exchange.started:
            await exchange.json({"error": "the portal is not available; try again"}, 503)
