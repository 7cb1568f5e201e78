import argparse
import contextlib
import os
import signal
import sys
from urllib.parse import urlsplit

from portal.centre import centre_home, private_redis_url, set_up_django
from portal.local.processes import end_with_parent, private_redis


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (127.0.0.1)")
    parser.add_argument("--port", type=int, help="by default that of COMMISSURE_URL on this machine, or 8000")
    parser.add_argument("--workers", type=int, default=1, help="how many web processes (1)")
    parser.add_argument("--no-migrate", action="store_true", help="leave the database as it is")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    import uvicorn
    from django.core.management import call_command

    end_with_parent()
    public = urlsplit(os.environ.setdefault("COMMISSURE_URL", f"http://127.0.0.1:{arguments.port or 8000}"))
    port = arguments.port or (public.scheme == "http" and public.port) or 8000
    set_up_django()
    from portal.safety import require_safe_settings

    require_safe_settings(arguments.host)
    # uvicorn raises the signal again once it has stopped; leaving by exception lets Redis be stopped too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    embedded = not os.environ.get("COMMISSURE_REDIS_URL")
    with private_redis(private_redis_url(centre_home()), centre_home()) if embedded else contextlib.nullcontext():
        if not arguments.no_migrate:
            call_command("migrate", verbosity=0, skip_checks=True)
        print(f"Serving {public.geturl()} on {arguments.host}:{port}", flush=True)
        uvicorn.run(
            "portal.asgi:application",
            host=arguments.host,
            port=port,
            workers=arguments.workers,
            lifespan="off",
            access_log=False,
            log_config=None,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=1,
            ws_max_size=2**16,
        )
