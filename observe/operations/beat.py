"""Beat's scheduler. Once a second it asks the database what is due, and wakes the workers for that alone."""

import logging
import time
from typing import Any

from celery import beat
from django.db import Error, connection

from lineage.store.polling import having_work
from observe.operations.tasks import SCHEDULE

LONGEST_SILENCE_MS = 15_000
FIRST_TURN = 60  # Rare work first runs in this second, so that a server which restarts often still prunes.

logger = logging.getLogger(__name__)


def due_in(second: int) -> list[str]:
    """Names the work to start in this second, counted from beat's start. It takes one statement."""
    turns = {name: every.due for name, every in SCHEDULE.items() if (second - FIRST_TURN) % every.seconds == 0}
    try:
        found = having_work({name: due for name, due in turns.items() if due})
    except Error as error:
        logger.error("Cannot ask the database what is due: %s", error)
        connection.close()  # The next second connects again.
        return []
    return [name for name, due in turns.items() if not due or name in found]


class Scheduler(beat.Scheduler):
    """It remembers nothing of what it has asked for, so work whose message is lost is asked for again."""

    _second = 0

    def setup_schedule(self) -> None:
        super().setup_schedule()
        if connection.vendor == "postgresql":
            # Beat keeps its connection. If the server's machine vanishes, TCP would wait a quarter of an hour for it.
            connection.close()
            options = {"tcp_user_timeout": LONGEST_SILENCE_MS} | connection.settings_dict["OPTIONS"]
            connection.settings_dict = connection.settings_dict | {"OPTIONS": options}

    def tick(self, *args: Any, **options: Any) -> float:
        """Returns how long to sleep."""
        began = time.monotonic()
        self._second += 1
        for name in due_in(self._second):
            self.apply_entry(self.schedule[name], producer=self.producer)
        return max(0, began + 1 - time.monotonic())
