import argparse
import contextlib
import tempfile
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, metavar="N", help="by default 8000, or a free one if that is taken")
    parser.add_argument("--home", type=Path, metavar="DIR", help="keep the demo here; by default it is thrown away")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from computations.errors import BadInput
    from portal.local.demo import run_demo
    from portal.local.ports import free_port, is_free

    if arguments.port and not is_free(arguments.port):
        raise BadInput(f"port {arguments.port} cannot be used. Choose another with --port")
    port = arguments.port or (8000 if is_free(8000) else free_port())
    print("Starting a portal, an aggregator and three sites …", flush=True)
    with tempfile.TemporaryDirectory(prefix="commissure-demo-") as scratch, contextlib.suppress(KeyboardInterrupt):
        run_demo((arguments.home or Path(scratch)).resolve(), port)
