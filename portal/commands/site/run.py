"""Start the site's worker. It runs until it is stopped, and takes up its work again after a restart."""

import argparse


def configure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from portal.local.processes import end_with_parent
    from workers.site.home import Home
    from workers.site.worker import run_worker

    end_with_parent()
    run_worker(Home(arguments.home))
