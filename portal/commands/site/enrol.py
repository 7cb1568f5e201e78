"""Join a portal with the one-time code from the site's page there."""

import argparse
import os
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("portal", metavar="URL")
    parser.add_argument("code")
    parser.add_argument("--ca-file", type=Path, help="certificates of a private authority that signed the portal's")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from computations.errors import BadInput
    from computations.model import Model, Name
    from workers.protocol.keys import Identity, fingerprint
    from workers.site.home import Home
    from workers.site.link import Address, request_token, save_address

    class Granted(Model):
        site: Name

    # Enrolling again, after a lost token or a move of the portal, keeps keys, ledger and log.
    home = Home(arguments.home) if (arguments.home / "site.toml").exists() else None
    secret = os.urandom(32)
    identity = home.identity if home else Identity(secret)
    address = Address(portal=arguments.portal, ca_file=arguments.ca_file and arguments.ca_file.resolve())
    arguments.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    name, address = request_token(address, arguments.code, identity.public)
    name = Granted.parse({"site": name}, "the portal's answer").site
    if home and home.name != name:
        raise BadInput(
            f"{home.folder} holds the site {home.name}, but the code was for {name}. Use a new code and another --home"
        )
    save_address(home or Home.create(arguments.home, name, identity=secret), address)
    print(f"Enrolled as {name}, with the fingerprint {fingerprint(identity.public)}")
    print(f"The site's policy is in {arguments.home / 'policy.toml'}")
    print("Next: commissure site add FOLDER, commissure site trust, and commissure site run")
