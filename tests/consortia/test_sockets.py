import json
from contextlib import asynccontextmanager

import pytest
from asgiref.sync import async_to_sync, sync_to_async
from asgiref.testing import ApplicationCommunicator

from consortia import events, sockets
from portal.web import application
from tests import cast

OWN = {"origin": "http://127.0.0.1:8000"}


@pytest.fixture
def world(transactional_db):
    return cast.build()


@asynccontextmanager
async def opened(path, headers):
    """The socket, or None if it was refused."""
    pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
    socket = ApplicationCommunicator(application, {"type": "websocket", "path": path, "headers": pairs})
    await socket.send_input({"type": "websocket.connect"})
    yield socket if (await socket.receive_output(30))["type"] == "websocket.accept" else None
    await socket.send_input({"type": "websocket.disconnect", "code": 1000})
    await socket.wait(30)


def cookie(browser):
    return {"cookie": f"sessionid={browser.session.session_key}"}


def test_every_socket_admits_only_members_from_our_own_pages_or_with_a_token(world):
    paths = {"run": f"runs/{world.run.pk}", "study": f"studies/{world.study.pk}", "site": "sites/North"}
    assert [next(iter(route.pattern.converters)) for route in sockets.routes] == list(paths)
    ways = [(OWN, False), ({"authorization": f"Bearer {world.token('admin', ['sites']).secret}"}, False)]
    for person in (*cast.MEMBERS, *cast.STRANGERS):
        session = cookie(world.browser(person))
        ways.append((OWN | session, person in cast.MEMBERS))
        ways.append(({"authorization": f"Bearer {world.token(person).secret}"}, person in cast.MEMBERS))
        ways.append((session | {"origin": "https://elsewhere.example"}, False))
        ways.append((session | {"authorization": "Bearer wrong"}, False))

    @async_to_sync
    async def admitted():
        found = []
        for path in paths.values():
            for headers, _ in ways:
                async with opened(f"/live/{path}/", headers) as socket:
                    found.append(socket is not None)
        return found

    assert admitted() == [expected for _, expected in ways] * len(paths)


@pytest.mark.parametrize("loss", ["membership", "session"])
def test_a_watcher_hears_of_changes_until_they_lose_access(world, loss):
    browser = world.browser("viewer")

    @async_to_sync
    async def heard(headers):
        async with opened(f"/live/runs/{world.run.pk}/", headers) as socket:
            await sync_to_async(events.run_changed)(world.run.pk)
            first = await socket.receive_output(30)
            await sync_to_async(world.membership.delete if loss == "membership" else browser.logout)()
            await sync_to_async(events.run_changed)(world.run.pk)
            return json.loads(first["text"]), (await socket.receive_output(30))["type"]

    assert heard(OWN | cookie(browser)) == ({"changed": True}, "websocket.close")
