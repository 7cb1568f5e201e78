"""Recognise what a folder holds, and add it as a dataset.

The folder is only read. The entry that this writes is a TOML file, which you may edit.
"""

import argparse
import re
from pathlib import Path

_KEPT = ("description", "listed", "measured", "decimal", "exclusions", "excluded")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="the folder of the data")
    parser.add_argument("--name", help="the dataset's name in the portal (default: the folder's)")
    parser.add_argument("--description", help="what the portal says of it")
    parser.add_argument("--listed", action="store_true", help="let people outside your consortia find it")
    parser.add_argument("--replace", action="store_true", help="write its entry anew, keeping exclusions and codes")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from computations.errors import BadInput
    from workers.site.discovery import discover
    from workers.site.home import Home

    home = Home(arguments.home)
    name = arguments.name or re.sub(r"[^\w-]+", "-", arguments.folder.resolve().name).strip("-_")[:64]
    if not re.fullmatch(r"[^\W_][\w-]{0,63}", name):
        raise BadInput(f'"{name}" cannot name a dataset. Give --name, of letters, digits, - and _')
    if name in home.dataset_names() and not arguments.replace:
        raise BadInput(f"the site has a dataset {name} already. Give another --name, or --replace it")
    dataset = discover(arguments.folder)
    for other in home.dataset_names():
        if other != name and home.dataset(other).folder == dataset.folder:
            # A second name would have a second privacy budget, and no exclusions.
            raise BadInput(f"{dataset.folder} is the dataset {other} already. Use --name {other} --replace")
    if name in home.dataset_names():
        old = home.dataset(name)
        kept = {field: value for field in _KEPT if (value := getattr(old, field))}
        dataset = dataset.model_copy(update=kept | {"missing": tuple(dict.fromkeys(old.missing + dataset.missing))})
    given = {"description": arguments.description, "listed": arguments.listed}
    home.add_dataset(name, dataset.model_copy(update={field: value for field, value in given.items() if value}))
    entry = home.folder / "datasets" / f"{name}.toml"
    print(f"Added {name}, in {entry}:\n\n{entry.read_text('utf-8')}\nNext: commissure site check {name}")
