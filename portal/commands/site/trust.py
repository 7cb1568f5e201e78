"""List the other sites with their fingerprints, and pin or revoke their keys.

Get each fingerprint from that site's own staff, not through the portal.
"""

import argparse
import sys
from contextlib import closing

from portal.terminal import print_table


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("consortium", nargs="?", help="only the peers in this consortium")
    action = parser.add_mutually_exclusive_group()
    action.add_argument(
        "--pin", nargs="+", default=[], metavar="SITE=FINGERPRINT", help="pin a key if it has this fingerprint"
    )
    action.add_argument(
        "--pin-new", action="store_true", help="take the portal's word for new sites, but never for a changed key"
    )
    action.add_argument("--revoke", metavar="SITE", help="never trust this site's pinned key again")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from computations.errors import BadInput
    from workers.protocol.keys import fingerprint
    from workers.site import trust
    from workers.site.home import Home
    from workers.site.link import Link
    from workers.site.release_log import ReleaseLog
    from workers.site.store import Store

    home = Home(arguments.home)
    with closing(Store(home.folder)) as store:
        log = ReleaseLog(store)
        if arguments.revoke:
            trust.revoke(home, log, arguments.revoke)
            print(f"The key of {arguments.revoke} is revoked. Runs with it stop at their next round.")
            return
        print(f"This site, {home.name}, has the fingerprint {fingerprint(home.identity.public)}\n")
        claims = Link(home).peers()
        if arguments.consortium:
            if arguments.consortium not in claims:
                raise BadInput(f"the site is not in a consortium {arguments.consortium}")
            claims = {arguments.consortium: claims[arguments.consortium]}
        peers = trust.claimed_peers(home, claims)
        chosen = [trust.confirmed(peers, *pair.partition("=")[::2]) for pair in arguments.pin]
        if arguments.pin_new:
            chosen = [peer for peer in peers if peer.state == "new"]
        elif not chosen and sys.stdin.isatty():
            for site in dict.fromkeys(peer.site for peer in peers if peer.state in ("new", "changed")):
                if heard := input(f"The fingerprint that {site}'s staff gave you (Enter skips): "):
                    chosen.append(trust.confirmed(peers, site, heard))
        for peer in {peer.site: peer for peer in chosen}.values():
            trust.pin(home, log, peer)

    if not (peers := trust.claimed_peers(home, claims)):
        print("The portal lists no other site. Join a consortium there first.")
        return
    print_table(
        ["Consortium", "Site", "Fingerprint", "Key"], [(p.consortium, p.site, p.fingerprint, p.state) for p in peers]
    )
    if any(peer.state in ("new", "changed") for peer in peers):
        print("\nRuns wait for new and changed keys. Ask each site for its fingerprint, then:")
        print("  commissure site trust --pin SITE=FINGERPRINT")
