import argparse
from pathlib import Path

from portal.centre import set_up_django


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="a file from commissure backup")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    set_up_django()
    from portal.backup import restore

    restore(arguments.file)
    print("Restored. Runs that were under way at the time of the backup are marked as failed.")
