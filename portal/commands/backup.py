import argparse
from pathlib import Path

from portal.centre import set_up_django


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="a new tar file")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    set_up_django()
    from portal.backup import back_up

    back_up(arguments.file)
    print(f"Wrote {arguments.file}. It holds accounts and results, so keep it as safe as the portal itself.")
