"""From the replies of one round to what the coordinator receives."""

from collections.abc import Iterable, Sequence
from typing import Any

from workers.protocol.keys import RunKey, sha256, unseal
from workers.protocol.messages import Acceptance, Frame, Plan, Reply
from workers.protocol.packing import Malformed, unpack
from workers.protocol.secure_sum import Total


def verified(frames: Iterable[Frame], plan: Plan, request: str) -> Iterable[tuple[Reply, Frame]]:
    """The replies, each signed by its site for this very request, and one from every site."""
    awaited = set(plan.sites)
    for frame in frames:
        reply = frame.message
        if not isinstance(reply, Reply) or reply.site not in awaited or reply.request != request:
            raise Malformed("a reply belongs to another round or site")
        reply.verify(plan)
        if sha256(frame.payload) != reply.payload:
            raise Malformed(f"the reply of {reply.site} was changed on its way")
        awaited.remove(reply.site)
        yield reply, frame
    if awaited:
        raise Malformed("a site's reply is missing")


def add_shares(frames: Iterable[Frame], plan: Plan, request: str) -> Any:
    total = Total()
    for reply, frame in verified(frames, plan, request):
        if reply.form is None:
            raise Malformed(f"the reply of {reply.site} is no share")
        total.add(reply.site, reply.form, frame.payload)
    return total.value()


def parcel_key(key: RunKey, peer: str, sender: str, request: str) -> bytes:
    return key.with_peer(peer, "parcel", sender, request)


def open_parcel(key: RunKey, acceptances: Sequence[Acceptance], parcel: dict[str, Any]) -> Any:
    peer = next(acceptance.run_key for acceptance in acceptances if acceptance.site == parcel["sender"])
    return unpack(unseal(parcel_key(key, peer, parcel["sender"], parcel["request"]), parcel["sealed"]))


def gather_parcels(frames: Iterable[Frame], plan: Plan, request: str) -> dict[str, dict[str, Any]]:
    parcels = {
        reply.site: {"sender": reply.site, "request": request, "sealed": frame.payload}
        for reply, frame in verified(frames, plan, request)
    }
    return {site: parcels[site] for site in plan.sites}
