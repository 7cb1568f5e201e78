"""`commissure site …`: one module a subcommand, whose docstring is its help. None loads Django."""

import argparse
import importlib
import os
import pkgutil
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    default = Path(os.environ.get("COMMISSURE_SITE_HOME") or Path.home() / ".commissure" / "site")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for found in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{found.name}")
        summary = (module.__doc__ or "").splitlines()[0]
        command = commands.add_parser(found.name.replace("_", "-"), help=summary, description=module.__doc__)
        command.add_argument("--home", type=Path, default=default, metavar="DIR", help=f"the site's folder ({default})")
        module.configure(command)
