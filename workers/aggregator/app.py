"""The aggregator as a Celery worker, with the threads that keep time for it."""

import logging
import threading
import time
import uuid

from celery import Celery
from django.conf import settings
from django.db import connection

from consortia import events
from consortia.exchange import health, mailbox
from workers.aggregator import advancing, claims, sweep
from workers.celery_worker import every, work_until_stopped

logger = logging.getLogger(__name__)


def _failed(error: Exception) -> None:
    job, outage = threading.current_thread().name, isinstance(error, advancing.OUTAGES)
    logger.warning("%s failed: %s", job, error, exc_info=not outage)
    connection.close()


def _stay_known() -> None:
    claims.renew()
    health.announce_aggregator(claims.NAME)


def _tell_watchers() -> None:
    while advancing.moved:
        events.run_changed(uuid.UUID(advancing.moved.pop()))
        time.sleep(0.02)


def run_aggregator(threads: int) -> None:
    app = Celery("aggregator", broker=settings.REDIS_URL, fixups=[])
    app.conf.update(
        worker_prefetch_multiplier=16,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
    )
    app.task(name=mailbox.ADVANCE_TASK)(advancing.advance)
    for seconds, job in (
        (1, _stay_known),
        (1, sweep.sweep),
        (0.3, _tell_watchers),
        (3, events.periodic),
        (600, sweep.tidy),
    ):
        every(seconds, job, _failed)
    logger.info("The aggregator is running")
    work_until_stopped(app, threads)
