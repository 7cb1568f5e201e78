"""The keys that the portal claims for other sites, set beside those that this site has pinned."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from computations.errors import BadInput, Refusal
from computations.model import Model, Name
from workers.protocol.keys import Hex32, fingerprint
from workers.site.home import Home
from workers.site.release_log import ReleaseLog


class _Claims(Model):
    consortia: dict[str, dict[Name, Hex32]]


@dataclass(frozen=True)
class Peer:
    consortium: str
    site: str
    identity: str
    state: Literal["pinned", "new", "changed", "revoked"]

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.identity)


def claimed_peers(home: Home, claims: Mapping[str, Mapping[str, str]]) -> list[Peer]:
    pinned, revoked = home.peers, home.revoked

    def state(site: str, identity: str) -> Literal["pinned", "new", "changed", "revoked"]:
        if identity in revoked:
            return "revoked"
        if pinned.get(site) == identity:
            return "pinned"
        return "changed" if site in pinned or site in revoked.values() else "new"

    return [
        Peer(consortium, site, identity, state(site, identity))
        for consortium, sites in _Claims.parse({"consortia": claims}, "the portal's list of peers").consortia.items()
        for site, identity in sites.items()
        if site != home.name
    ]


def confirmed(peers: list[Peer], site: str, heard: str) -> Peer:
    """The peer whose fingerprint is the one that its own staff gave."""
    if not (named := [peer for peer in peers if peer.site == site]):
        raise BadInput(f"the portal lists no peer {site}")
    for peer in named:
        if peer.fingerprint.replace("-", "") == "".join(heard.lower().replace("-", " ").split()):
            return peer
    raise Refusal("peers", f"the portal shows another key for {site}. Check the fingerprint with that site again")


def pin(home: Home, log: ReleaseLog, peer: Peer) -> None:
    home.pin({peer.site: peer.identity})
    log.record("pin", site=peer.site, fingerprint=peer.fingerprint)


def revoke(home: Home, log: ReleaseLog, site: str) -> None:
    log.record("revocation", site=site, fingerprint=fingerprint(home.revoke(site)))


def rotate(home: Home, log: ReleaseLog) -> None:
    old = fingerprint(home.identity.public)
    home.rotate()
    log.record("rotation", old=old, new=fingerprint(home.identity.public))
