import argparse
import re
from pathlib import Path
from string import Template

from computations.catalogue import computation_names
from computations.errors import BadInput

SCAFFOLD = Path(__file__).parents[1] / "scaffold"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", help="the computation's name in study files, such as rank-test")
    parser.add_argument("--out", type=Path, metavar="DIR", help="the new folder (commissure-NAME)")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    name = arguments.name
    if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", name):
        raise BadInput(f'"{name}": use lower-case words joined by hyphens, such as rank-test')
    if name in computation_names():
        raise BadInput(f"a computation {name} is installed already")
    if (folder := arguments.out or Path(f"commissure-{name}")).exists():
        raise BadInput(f"{folder} exists already")
    module = name.replace("-", "_")
    words = {"name": name, "module": module, "model": f"{name.title().replace('-', '')}Parameters"}
    files = {
        "pyproject.toml": "pyproject.toml.txt",
        f"commissure_{module}/__init__.py": "computation.py.txt",
        f"tests/test_{module}.py": "test_computation.py.txt",
    }
    for target, source in files.items():
        (folder / target).parent.mkdir(parents=True, exist_ok=True)
        (folder / target).write_text(Template((SCAFFOLD / source).read_text("utf-8")).substitute(words), "utf-8")
    print(f"Wrote {folder}, with a working correlation to start from. Next: pip install -e {folder} && pytest {folder}")
