"""The endpoints of site workers. Each inbound message is parsed, and only its fields go further."""

import asyncio
import hashlib
from functools import cache
from typing import Any, TypeVar

import redis.asyncio
from django.conf import settings
from pydantic import ValidationError

from computations.model import Model
from consortia.exchange import enrolment, mailbox, receiving
from consortia.exchange.store import INLINE_BYTES, discard, key_of, reference, store, work_key
from portal.gateway.access import Caller, caller_of, forget, in_database
from portal.gateway.http import Exchange, Rejected
from workers.protocol import GATEWAY, POLL_SECONDS
from workers.protocol.keys import sha256
from workers.protocol.messages import Enrolment, Frame, Heartbeat, Profile, Reply, parse_message
from workers.protocol.packing import Malformed, checksum

M = TypeVar("M", bound=Model)
HEADER_BYTES = 2**25


@cache
def _redis() -> Any:
    # Every waiting site holds one connection.
    return redis.asyncio.Redis.from_url(
        settings.REDIS_URL, socket_timeout=POLL_SECONDS + 10, socket_connect_timeout=5, max_connections=20_000
    )


async def _small(exchange: Exchange, model: type[M]) -> M:
    try:
        return model.model_validate_json(await exchange.read(exchange.length(2**16)))
    except ValidationError:
        raise Malformed(f"it is no {model.__name__.lower()}") from None


async def enrol(exchange: Exchange) -> None:
    request = await _small(exchange, Enrolment)
    if (granted := await in_database(enrolment.enrol, request.code, request.identity)) is None:
        raise Rejected(403, "the code is wrong, used or expired. Ask for a new one on the site's page in the portal")
    await exchange.json({"site": granted[0], "token": granted[1]})


async def peers(exchange: Exchange) -> None:
    await exchange.json(await in_database(enrolment.peers_of, (await caller_of(exchange)).site))


async def budgets(exchange: Exchange) -> None:
    await exchange.json(await in_database(enrolment.budgets_of, (await caller_of(exchange)).site))


async def heartbeat(exchange: Exchange) -> None:
    site = (await caller_of(exchange)).site
    pipeline = _redis().pipeline(transaction=False).set(mailbox.online_key(site), "", ex=mailbox.ONLINE_SECONDS)
    for topic, fraction in (await _small(exchange, Heartbeat)).working.items():
        pipeline.set(mailbox.lease_key(topic, site), fraction, ex=mailbox.LEASE_SECONDS)
    await pipeline.execute()
    await exchange.respond(204)


async def inbox(exchange: Exchange) -> None:
    """The site's next frame, waiting for one if need be."""
    site = (await caller_of(exchange)).site
    pipeline = _redis().pipeline(transaction=False).set(mailbox.online_key(site), "", ex=mailbox.ONLINE_SECONDS)
    popping = asyncio.ensure_future(pipeline.blpop([mailbox.inbox_key(site)], POLL_SECONDS).execute())
    leaving = asyncio.ensure_future(exchange.disconnected())
    done, waiting = await asyncio.wait([popping, leaving], return_when=asyncio.FIRST_COMPLETED)
    for task in waiting:
        task.cancel()
    if popping not in done:
        await _redis().expire(mailbox.online_key(site), mailbox.LEASE_SECONDS)
    elif (popped := popping.result()[1]) is None:
        await exchange.respond(204)
    elif (key := key_of(popped[1])) is None:
        await exchange.respond(200, popped[1][1:] + checksum(popped[1][1:]))
    else:
        await _download(exchange, site, key)


async def _download(exchange: Exchange, site: str, key: str) -> None:
    try:
        file = await asyncio.to_thread(store().open, key)
    except FileNotFoundError:
        return await exchange.respond(204)  # Its round is over.
    lease = mailbox.lease_key(key.split("/")[1], site)
    with file:
        await exchange.stream(file, lambda: _redis().set(lease, "", ex=mailbox.DOWNLOAD_LEASE_SECONDS))
    await _redis().expire(lease, mailbox.LEASE_SECONDS)


async def messages(exchange: Exchange) -> None:
    caller = await caller_of(exchange)
    length = exchange.length(settings.SITE_UPLOAD_BYTES)
    header_length = int.from_bytes(await exchange.read(8), "little")
    if header_length > min(HEADER_BYTES, length - 8):
        raise Malformed("its header is too long")
    message = parse_message(await exchange.read(header_length))
    if isinstance(message, Reply):
        await _take_reply(exchange, caller, message, length - 8 - header_length)
    else:
        await in_database(receiving.receive, caller.site, message)
        if isinstance(message, Profile):
            forget(exchange)
    await exchange.respond(204)


async def _take_reply(exchange: Exchange, caller: Caller, reply: Reply, size: int) -> None:
    if reply.site != caller.site or not reply.is_from(caller.identity):
        raise Malformed("the reply is not signed by this site")
    keys = mailbox.round_keys(reply.run)
    if size <= INLINE_BYTES:
        payload = await exchange.read(size)
        _require_intact(reply, sha256(payload))
        stowed = b"".join((b"=", Frame(reply).header, payload))
    elif await _redis().pipeline().get(keys[0]).sismember(keys[1], caller.site).execute() == [
        reply.request.encode(),
        1,
    ]:
        stowed = await _spool(exchange, reply, size)
    else:
        async for _ in exchange.chunks(size):
            pass
        return
    left = await _redis().eval(mailbox.ACCEPT_REPLY, 3, *keys, reply.request, caller.site, stowed, mailbox.KEPT_SECONDS)
    if left == 0:
        await asyncio.to_thread(mailbox.wake_aggregator, reply.run)
    elif left < 0:
        await asyncio.to_thread(discard, stowed)


async def _spool(exchange: Exchange, reply: Reply, size: int) -> bytes:
    digest, key = hashlib.sha256(), work_key(reply.run)
    with store().draft() as draft:
        with draft.open("wb") as file:
            file.write(Frame(reply).header)
            async for chunk in exchange.chunks(size):
                digest.update(chunk)
                file.write(chunk)
        _require_intact(reply, digest.hexdigest())
        await asyncio.to_thread(store().put, key, draft, durable=False)
    return reference(key)


def _require_intact(reply: Reply, digest: str) -> None:
    if digest != reply.payload:
        raise Malformed("the reply was changed on its way")


ROUTES = {
    f"{GATEWAY}/enrol": ("POST", enrol),
    f"{GATEWAY}/peers": ("GET", peers),
    f"{GATEWAY}/budgets": ("GET", budgets),
    f"{GATEWAY}/heartbeat": ("POST", heartbeat),
    f"{GATEWAY}/inbox": ("GET", inbox),
    f"{GATEWAY}/messages": ("POST", messages),
}
