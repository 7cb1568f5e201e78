"""An HTTP relay on loopback between sites and their portal. It records traffic, and can spoil or delay it."""

import contextlib
import http.client
import random
import socket
import threading
import time
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from workers.protocol.keys import sha256
from workers.protocol.messages import Frame, Reply

MISHAPS = ("duplicated", "late", "reordered", "truncated", "malformed")


class Wire:
    def __init__(self, seed=0, keep_shares=False):
        self.delay = 0.0
        """Seconds added in each direction."""
        self.cut = False
        self.mishap = None
        """(kind, "up" or "down") to befall the next frame."""
        self.replies = defaultdict(set)
        """Every distinct payload sent under each (site, run, round, request), which is to say each mask."""
        self.shares = defaultdict(list) if keep_shares else None
        self._random, self._lock, self._held = random.Random(seed), threading.Lock(), defaultdict(list)

    def open(self, portal):
        self._portal = urlsplit(portal).netloc
        wire = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def relay(self):
                self.upstream = getattr(self, "upstream", None) or http.client.HTTPConnection(wire._portal)
                try:
                    wire._relay(self)
                except (OSError, http.client.HTTPException):
                    self.upstream.close()
                    self.close_connection = True

            do_GET = do_POST = relay  # noqa: N815

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *arguments: None
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        if hasattr(self, "_server"):
            self._server.shutdown()
            self._server.server_close()

    def _take_mishap(self, direction):
        with self._lock:
            if self.mishap and self.mishap[1] == direction:
                kind, self.mishap = self.mishap[0], None
                return kind
        return None

    def _spoilt(self, body):
        position = self._random.randrange(len(body))
        return body[:position] + bytes([body[position] ^ 0x15]) + body[position + 1 :]

    def _post_aside(self, path, body, headers, after):
        def post():
            time.sleep(after)
            with contextlib.suppress(OSError), contextlib.closing(http.client.HTTPConnection(self._portal)) as aside:
                aside.request("POST", path, body, headers)
                aside.getresponse().read()

        threading.Thread(target=post, daemon=True).start()

    def _relay(self, request):
        body = request.rfile.read(int(request.headers.get("Content-Length", 0)))
        token = request.headers["Authorization"]
        headers, kind = {"Authorization": token}, None
        if request.path.endswith("/messages") and isinstance(reply := (frame := Frame.decode(body)).message, Reply):
            self.replies[reply.site, reply.run, reply.round, reply.request].add(sha256(frame.payload))
            if self.shares is not None and reply.form:
                self.shares[reply.site].append(bytes(frame.payload))
            kind = self._take_mishap("up")
        time.sleep(self.delay)
        if self.cut:
            raise ConnectionError
        if kind == "duplicated":
            self._post_aside(request.path, body, headers, 0)
        elif kind in ("late", "reordered"):
            # A reordered reply is overtaken by the copy that the portal asks for once the lease has lapsed.
            self._post_aside(request.path, body, headers, 1 if kind == "late" else 5)
            return self._answer(request, 204, b"")
        elif kind == "truncated":
            request.upstream.request(
                "POST", request.path, body[: len(body) // 2], headers | {"Content-Length": len(body)}
            )
            request.upstream.sock.shutdown(socket.SHUT_RDWR)
            raise ConnectionError
        elif kind == "malformed":
            body = self._spoilt(body)
        if request.path.endswith("/inbox") and self._held[token] and self._held[token][0][0] <= time.monotonic():
            return self._answer(request, 200, self._held[token].pop(0)[1])

        request.upstream.request(request.command, request.path, body or None, headers)
        response = request.upstream.getresponse()
        content = response.read()
        time.sleep(self.delay)
        if self.cut:
            raise ConnectionError
        kind = self._take_mishap("down") if request.path.endswith("/inbox") and response.status == 200 else None
        if kind in ("duplicated", "reordered"):
            self._held[token].append((time.monotonic() + (0 if kind == "duplicated" else 0.3), content))
        elif kind == "late":
            time.sleep(1)
        elif kind == "malformed":
            content = self._spoilt(content)
        self._answer(request, response.status, content, cut_short=kind == "truncated")

    def _answer(self, request, status, content, cut_short=False):
        request.send_response(status)
        request.send_header("Content-Length", len(content))
        request.end_headers()
        request.wfile.write(content[: len(content) // 2] if cut_short else content)
        request.close_connection = cut_short
