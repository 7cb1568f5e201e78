"""Runs the workers of many sites in one process, each with its own keys, store and connection, without Celery."""

import sys
import threading
from pathlib import Path

from portal.local.processes import end_with_parent
from workers.celery_worker import every
from workers.site.home import Home
from workers.site.worker import Worker


def work(worker):
    worker.publish()
    every(1, worker.beat, worker.complain)
    while True:
        if ticket := worker.next_ticket():
            worker.handle(ticket)


if __name__ == "__main__":
    end_with_parent()
    for folder in sys.argv[1:]:
        threading.Thread(target=work, args=(Worker(Home(Path(folder))),)).start()
