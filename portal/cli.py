"""The `commissure` command. A command's module loads only when it runs, so that starting is quick."""

import argparse
import gc
import importlib
import os
import sys
from collections.abc import Sequence

COMMANDS = {
    "simulate": "run a study file over local folders",
    "computations": "list the installed methods, or describe one",
    "demo": "start a portal and three sites on generated data",
    "site": "all that a site's operator does",
    "preprocess": "run one preprocessing computation on one scan",
    "predict": "apply a downloaded model to new scans or tables",
    "compare": "set the results of two runs side by side",
    "serve": "run the portal",
    "aggregator": "run the aggregator",
    "account": "print a link that opens an account or resets its password",
    "doctor": "check that the centre, or a site, is set up to work",
    "backup": "save the centre's database and results in one file",
    "restore": "fill an empty centre from a backup",
    "new-computation": "write a package for a computation of your own",
}


def program() -> int:
    """`main` as a process of its own, which may be set up for speed."""
    # Idle BLAS threads spin, and would take the cores from the threads that read files.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # Most objects come from imports and never die, so looking through them often, or at the end, finds nothing.
    gc.set_threshold(20_000, 5, 5)
    try:
        return main()
    finally:
        gc.freeze()


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="commissure", description="Federated analysis of brain and medical images.")
    parser.add_argument("--version", action="store_true", help="show the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
        if words[:1] == [name]:
            importlib.import_module(f"portal.commands.{name.replace('-', '_')}").configure(command)
    arguments = parser.parse_args(words)
    if arguments.version:
        from computations import VERSION

        print(f"commissure {VERSION}")
        return 0
    if arguments.command is None:
        parser.print_help(sys.stderr)
        return 2
    return _run(arguments)


def _run(arguments: argparse.Namespace) -> int:
    from computations.errors import as_problem

    try:
        return int(arguments.run(arguments) or 0)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if os.environ.get("COMMISSURE_TRACEBACK"):
            raise
        problem = as_problem(error)
        hint = f"{type(error).__name__}: {error} (set COMMISSURE_TRACEBACK=1 to see where)"
        print(f"commissure: {problem or (error if isinstance(error, OSError) else hint)}", file=sys.stderr)
        return problem.exit_status if problem else 1
