"""The portal as one ASGI application. Sites and monitors bypass Django's request handling."""

from portal.centre import set_up_django

set_up_django()

from portal import web  # noqa: E402
from portal.gateway import monitoring, sites  # noqa: E402
from portal.gateway.http import Receive, Scope, Send, serve  # noqa: E402

ROUTES = sites.ROUTES | monitoring.ROUTES


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "http" and (scope["path"] in ROUTES or scope["path"].startswith("/gateway/")):
        await serve(ROUTES, scope, receive, send)
    else:
        await web.application(scope, receive, send)
