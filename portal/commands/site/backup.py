"""Save the site's keys, policy, ledger, release log and own results in one file."""

import argparse
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="a new tar file")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from workers.site.backup import back_up
    from workers.site.home import Home

    back_up(Home(arguments.home), arguments.file)
    print(f"Wrote {arguments.file}. It holds the site's keys and subject-level results, so keep it at the site.")
