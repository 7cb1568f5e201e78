"""Read the datasets, and print what was found and what is wrong.

Nothing leaves this machine. The exit status is 2 if there is a problem that would stop a run.
"""

import argparse
import os
from collections.abc import Sequence

_SHOWN = 20


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("datasets", nargs="*", metavar="DATASET", help="by default, all of them")
    parser.add_argument("--all", action="store_true", help=f"print every finding, not the first {_SHOWN} of a kind")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from computations.errors import BadInput
    from workers.site.holdings import Holdings
    from workers.site.home import Home
    from workers.site.inspection import Inspection, inspect

    home, problems = Home(arguments.home), 0
    if not home.dataset_names():
        raise BadInput("the site has no dataset yet. Add one with commissure site add FOLDER")
    for name in arguments.datasets or home.dataset_names():
        report, folder = Inspection(), ""
        with report.noting():
            dataset = home.dataset(name)
            folder = f"{dataset.folder}{os.sep}"
            report = inspect(Holdings(dataset))
        print(f"{name}: {folder}")
        _print("Found", report.found, folder, None)
        for title in ("Problems", "Warnings", "Outliers"):
            _print(title, getattr(report, title.lower()), folder, None if arguments.all else _SHOWN)
        print("  No problems.\n" if not report.problems else "")
        problems += len(report.problems)
    if problems:
        raise BadInput(f"{problems} problem{'s' * (problems > 1)} would stop a run that needs the data")


def _print(title: str, lines: Sequence[str], folder: str, limit: int | None) -> None:
    if lines:
        print(f"  {title}")
    for line in lines[:limit]:
        # A cell may hold control characters, which a terminal would obey.
        print("    " + "".join(c if c.isprintable() else " " for c in line.replace(folder, "")))
    if limit and len(lines) > limit:
        print(f"    … and {len(lines) - limit} more; see --all")
