import argparse
import sys
from pathlib import Path
from typing import Any

from workers.simulator.simulation import Watcher, simulate


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", type=Path, help="a study file with a [sites] table")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where the results go")
    parser.add_argument("--live", action="store_true", help="go through a throw-away portal and real workers")
    parser.set_defaults(run=run)


class Terminal(Watcher):
    """A progress bar, where standard error is a terminal."""

    def __init__(self) -> None:
        self.bar: Any = None
        if sys.stderr.isatty():
            from tqdm import tqdm

            self.bar = tqdm(total=1, leave=False, bar_format="{bar:24} {elapsed} {desc}")

    def progress(self, step: int, steps: int, text: str, fraction: float) -> None:
        if self.bar is not None:
            self.bar.set_description_str(f"step {step + 1} of {steps}: {text}", refresh=False)
            self.bar.update(max((step + 0.95 * fraction) / steps - self.bar.n, 0))

    def risk(self, site: str, text: str) -> None:
        (self.bar.write if self.bar is not None else print)(f"Risk at {site}: {text}", file=sys.stderr)


def run(arguments: argparse.Namespace) -> None:
    terminal = Terminal()
    try:
        if arguments.live:
            from portal.local.live import simulate_live

            simulate_live(arguments.study, arguments.out, terminal)
        else:
            simulate(arguments.study, arguments.out, terminal)
    finally:
        if terminal.bar is not None:
            terminal.bar.close()
    print(f"Done: {arguments.out / 'report.html'}")
