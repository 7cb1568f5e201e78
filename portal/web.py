"""The ASGI application that people and integrations reach: pages, the REST API and WebSockets."""

import warnings
from typing import Any

from channels.routing import ProtocolTypeRouter, URLRouter
from channels.security.websocket import OriginValidator, WebsocketDenier
from channels.sessions import SessionMiddlewareStack
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.urls import re_path

from consortia import sockets
from portal.guard import Guard

# Only static files are served from a plain iterator, and they are small.
warnings.filterwarnings("ignore", "StreamingHttpResponse must consume synchronous iterators")

_sockets = SessionMiddlewareStack(URLRouter([*sockets.routes, re_path("", WebsocketDenier.as_asgi())]))


async def _own_pages_and_scripts(scope: Any, receive: Any, send: Any) -> None:
    """Browsers send cookies on any site's behalf, but cannot set an Authorization header."""
    headers = dict(scope["headers"])
    own = [settings.PUBLIC_URL] + ["http://" + headers.get(b"host", b"").decode("latin-1")] * settings.IS_LOCAL
    await (_sockets if b"authorization" in headers else OriginValidator(_sockets, own))(scope, receive, send)


application = Guard(ProtocolTypeRouter({"http": get_asgi_application(), "websocket": _own_pages_and_scripts}))
