"""Hands out e-mails and webhook deliveries that are due, each to one aggregator at a time."""

import time
from collections.abc import Iterator
from datetime import timedelta
from typing import TypeVar

from django.utils import timezone

from consortia.models import Delivery, Letter

RETRY_SECONDS = (60, 300, 1800, 7200, 21600, 86400)
TURN_SECONDS = 20
Item = TypeVar("Item", Letter, Delivery)


def claim(model: type[Item]) -> Iterator[Item]:
    """Claiming books the next attempt, so an item that fails, or whose sender dies, needs nothing more.

    After the last attempt `due` is None.
    """
    began = time.monotonic()
    for item in model.objects.filter(due__lte=timezone.now()).order_by("due")[:200]:
        waits = RETRY_SECONDS[item.attempts :]
        item.due = timezone.now() + timedelta(seconds=waits[0]) if waits else None
        if model.objects.filter(pk=item.pk, attempts=item.attempts).update(attempts=item.attempts + 1, due=item.due):
            yield item
        if time.monotonic() - began > TURN_SECONDS:
            return
