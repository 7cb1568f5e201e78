"""Redis, a portal, an aggregator and site workers, each in a process of its own on loopback."""

import logging
import multiprocessing
import os
import pkgutil
import socket
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, Self, TypeVar

from portal.centre import private_redis_url, set_up_django
from portal.local.ports import free_port
from portal.local.processes import Child, commissure, start_redis, wait_until
from workers.site.home import Home
from workers.site.link import Address, Link, request_token, save_address

T = TypeVar("T")
_INHERITED = ("COMMISSURE_MODELS", "COMMISSURE_TRACEBACK")


def _become_operator(environment: dict[str, str]) -> None:
    import signal

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
    os.environ.update(environment)
    set_up_django()
    logging.disable(logging.INFO)  # This process writes to the terminal of whoever started the cluster.


def _call(function: str, arguments: tuple[Any, ...]) -> Any:
    from django.db import Error, connection

    try:
        return pkgutil.resolve_name(function)(*arguments)
    except Error:
        connection.close()
        raise


class Cluster:
    """Use it in a `with` block. `environment` adds settings, such as a database's URL."""

    def __init__(self, folder: Path, port: int | None = None, environment: Mapping[str, str] | None = None) -> None:
        self.folder, self.port = folder.resolve(), port or free_port()
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.url = f"http://127.0.0.1:{self.port}"
        self.children: dict[str, Child] = {}
        # Whatever deployment the caller's environment names, this one must not touch it.
        inherited = {name: "" for name in os.environ if name.startswith("COMMISSURE_") and name not in _INHERITED}
        self.environment = inherited | {
            "DJANGO_SETTINGS_MODULE": "portal.settings",
            "COMMISSURE_HOME": str(self.folder),
            "COMMISSURE_URL": self.url,
            "COMMISSURE_REDIS_URL": private_redis_url(self.folder),
            **(environment or {}),
        }
        context = multiprocessing.get_context("spawn")
        self._operator = ProcessPoolExecutor(1, context, _become_operator, (self.environment,))

    def __enter__(self) -> Self:
        try:
            migrated = self._operator.submit(_call, "portal.local.operating:migrate", ())
            self.children["redis"] = start_redis(self.environment["COMMISSURE_REDIS_URL"], self.folder)
            self.spawn("portal", "serve", "--port", self.port, "--no-migrate")
            migrated.result()
            self.spawn("aggregator", "aggregator")
            self.wait(self._is_listening, "the portal")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        for child in reversed(self.children.values()):
            child.kill()
        self._operator.shutdown(cancel_futures=True)

    def _is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def spawn(self, name: str, *words: object, environment: Mapping[str, str] | None = None) -> Child:
        """Start a `commissure` command. Its output goes to logs/NAME.log."""
        log = self.folder / "logs" / f"{name}.log"
        self.children[name] = Child(commissure(*words), log, self.environment | dict(environment or {}))
        return self.children[name]

    def call(self, function: str, *arguments: Any) -> Any:
        """Call "module:function" in a process that has Django set up for this cluster."""
        return self._operator.submit(_call, function, arguments).result()

    def enrol(self, home: Home, code: str) -> None:
        save_address(home, request_token(Address(portal=self.url), code, home.identity.public)[1])

    def move(self, home: Home, url: str | None = None) -> None:
        """Point an enrolled site at this cluster's present address, or at another way to it."""
        save_address(home, Link(home).address.model_copy(update={"portal": url or self.url}))

    def start_site(self, home: Home, environment: Mapping[str, str] | None = None) -> Child:
        return self.spawn(f"site-{home.name}", "site", "run", "--home", home.folder, environment=environment)

    def wait(self, condition: Callable[[], T | None], what: str, seconds: float = 180, pause: float = 0.03) -> T:
        """Wait for a true value, but not for a process that has died."""

        def check() -> T | None:
            for child in self.children.values():
                child.require_alive()
            return condition()

        return wait_until(check, what, seconds, pause)
