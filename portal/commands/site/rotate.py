"""Replace the site's key. Its runs under way stop, and every other site must pin the new one."""

import argparse
import sys
from contextlib import closing


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--yes", action="store_true", help="do not ask")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from computations.errors import BadInput
    from workers.protocol.keys import fingerprint
    from workers.site.home import Home
    from workers.site.release_log import ReleaseLog
    from workers.site.store import Store
    from workers.site.trust import rotate

    home = Home(arguments.home)
    if not (arguments.yes or (sys.stdin.isatty() and input("Replace the key for good? [y/N] ").lower() == "y")):
        raise BadInput("the key was not replaced. Confirm with --yes")
    with closing(Store(home.folder)) as store:
        rotate(home, ReleaseLog(store))
    print("Give the new fingerprint to the staff of the other sites, not through the portal. They run:")
    print(f"  commissure site trust --pin {home.name}={fingerprint(home.identity.public)}")
