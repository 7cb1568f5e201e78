"""List what runs have left at this site: its own fits, scores and derived images."""

import argparse
from datetime import datetime


def configure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from workers.site.home import Home

    steps = sorted(Home(arguments.home).results("").glob("*/*"), key=lambda step: step.stat().st_mtime)
    for step in steps:
        report = step / "report.html"
        print(f"{datetime.fromtimestamp(step.stat().st_mtime):%Y-%m-%d %H:%M}  {report if report.exists() else step}")
    if not steps:
        print("No run has left anything at this site yet.")
