from typing import Any

from channels.auth import get_user
from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncJsonWebsocketConsumer
from django.core.exceptions import PermissionDenied
from django.http import Http404
from django.urls import path

from consortia import access, live, tokens


class Watcher(AsyncJsonWebsocketConsumer):
    """Access is judged again at every message, so a removed member or revoked token hears no more."""

    async def connect(self) -> None:
        if not await self._admitted():
            await self.close()
            return
        self.groups = [live.group(*part) for part in self.scope["url_route"]["kwargs"].items()]
        await self.channel_layer.group_add(self.groups[0], self.channel_name)
        await self.accept()

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None, **rest: Any) -> None:
        await self.close()

    async def changed(self, event: dict[str, Any]) -> None:
        await (self.send_json({"changed": True}) if await self._admitted() else self.close())

    async def _admitted(self) -> bool:
        if authorization := dict(self.scope["headers"]).get(b"authorization"):
            token = await database_sync_to_async(tokens.find)(authorization.decode("latin-1"))
            user = token.user if token and "read" in token.scopes else None
        else:
            # The scope's session is read once and cached, so a sign-out would go unnoticed.
            stored = self.scope["session"]
            user = await get_user({"session": stored.__class__(stored.session_key)})
        if user is None or not user.is_authenticated:
            return False
        try:
            await database_sync_to_async(access.admit)(user, access.anyone, self.scope["url_route"]["kwargs"])
        except (Http404, PermissionDenied):
            return False
        return True


routes = [
    path("live/runs/<uuid:run>/", Watcher.as_asgi()),
    path("live/studies/<int:study>/", Watcher.as_asgi()),
    path("live/sites/<slug:site>/", Watcher.as_asgi()),
]
