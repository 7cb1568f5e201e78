"""A kombu transport that long-polls the portal.

The Celery envelope is built here, at the site. The portal therefore cannot name a task, a callback
or another site's queue; all that it supplies is a frame, which waits beside the message.
"""

import json
import uuid
from collections.abc import Callable
from queue import Empty
from typing import Any

from kombu.transport import virtual

TASK = "commissure.handle"


class Channel(virtual.Channel):
    do_restore = False

    def _get(self, queue: str, timeout: float | None = None) -> dict[str, Any]:
        next_ticket: Callable[[], str | None] = self.connection.client.transport_options["next_ticket"]
        if (ticket := next_ticket()) is None:
            raise Empty
        identifier = uuid.uuid4().hex
        return {
            "body": json.dumps([[ticket], {}, {}]),
            "content-type": "application/json",
            "content-encoding": "utf-8",
            "headers": {"task": TASK, "id": identifier, "lang": "py"},
            "properties": {"delivery_tag": identifier, "delivery_info": {"exchange": "", "routing_key": queue}},
        }

    def _put(self, queue: str, message: Any, **options: Any) -> None:
        raise NotImplementedError("a site queues no tasks")

    def _purge(self, queue: str) -> int:
        return 0


class Transport(virtual.Transport):
    Channel = Channel
    driver_type = driver_name = "commissure"
    polling_interval: Any = None  # The poll itself waits.
