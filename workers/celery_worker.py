"""How the aggregator and a site both run Celery."""

import os
import threading
import time
from collections.abc import Callable

from celery import Celery, signals


def work_until_stopped(app: Celery, threads: int) -> None:
    """A worker that takes only JSON, answers no remote control and talks to no other worker."""
    app.conf.update(accept_content=["json"], task_ignore_result=True, worker_enable_remote_control=False)
    signals.setup_logging.connect(lambda **_: None, weak=False)
    # All state is stored before it is acted on, so there is nothing to wait for.
    signals.worker_shutting_down.connect(lambda **_: os._exit(0), weak=False)
    app.Worker(
        pool_cls="threads",
        concurrency=threads,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()


def every(seconds: float, job: Callable[[], None], failed: Callable[[Exception], None]) -> None:
    """Do a job now and then, in a thread of its own that no error ends."""

    def loop() -> None:
        while True:
            try:
                job()
            except Exception as error:
                failed(error)
            time.sleep(seconds)

    threading.Thread(target=loop, name=job.__name__, daemon=True).start()
