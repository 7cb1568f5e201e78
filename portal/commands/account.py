"""Gives the portal's operator a way in for someone, with or without a mail server."""

import argparse

from portal.centre import set_up_django


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("email", help="the link opens an account for this address, or resets its password")
    parser.add_argument("--steward-of", metavar="SITE", help="invite them as a steward, if the site has lost its own")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    set_up_django()
    from portal.accounts.links import link_for

    print(link_for(arguments.email, arguments.steward_of))
