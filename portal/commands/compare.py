import argparse
from pathlib import Path

from computations.comparison.runs import step_folders, write_comparison
from computations.errors import BadInput
from computations.report.page import write_report


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", type=Path, help="the result folder of a run, or of one step")
    parser.add_argument("second", type=Path, help="another such folder")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder for the comparison")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    out: Path = arguments.out
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise BadInput(f"{out} exists and is not an empty folder. Choose another --out")
    steps = write_comparison(step_folders(arguments.first), step_folders(arguments.second), out)
    about = f"First: {arguments.first}\nSecond: {arguments.second}"
    write_report(out / "report.html", "Two runs side by side", about, steps)
    print(f"Done: {out / 'report.html'}")
