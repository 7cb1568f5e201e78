import argparse

from computations.catalogue import computation_names, find_computation
from computations.reference import reference_page, reference_section


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", help="show this one's parameters")
    parser.add_argument("--all", action="store_true", help="show the parameters of all")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    if arguments.all or arguments.name:
        print(reference_page() if arguments.all else reference_section(find_computation(arguments.name)), end="")
        return
    for name in computation_names():
        print(f"{name:20}{find_computation(name).summary}")
