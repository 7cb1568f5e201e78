"""Rebuild a site's folder from a backup."""

import argparse
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="a file from commissure site backup")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from workers.site.backup import restore

    home = restore(arguments.file, arguments.home)
    print(f"Restored {home.name}. Runs that were under way must be started again.")
    print("Private steps are held until you confirm what was spent since: see commissure site budget.")
