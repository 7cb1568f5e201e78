import argparse

from portal.centre import set_up_django
from portal.local.processes import end_with_parent


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=int, default=8, help="how many runs it advances at once (8)")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    end_with_parent()
    set_up_django()
    from portal.safety import require_safe_settings
    from workers.aggregator.app import run_aggregator

    require_safe_settings()
    run_aggregator(arguments.threads)
