"""Runs Celery's worker and beat where there is no Redis, in a process that the web process keeps alive.

In a process of its own, the work takes no share of the web process's interpreter lock. The web process wakes it by
writing to its standard input, and it ends when that closes.
"""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import django

RESTART_SECONDS = 1
NICENESS = 5  # A producer waits for its post, and some never send it again. The worker can catch up later.

logger = logging.getLogger(__name__)


class EmbeddedWorker:
    def __init__(self) -> None:
        self._input, self._wakes = os.pipe()
        os.set_blocking(self._wakes, False)
        threading.Thread(target=self._keep_alive, name="worker", daemon=True).start()

    def wake(self) -> None:
        with suppress(BlockingIOError):  # The pipe is full of earlier wake-ups.
            os.write(self._wakes, b".")

    def _keep_alive(self) -> None:
        while True:
            status = subprocess.call([sys.executable, "-P", "-m", __name__], stdin=self._input)
            time.sleep(RESTART_SECONDS)  # If the whole server is being stopped, this process ends meanwhile.
            logger.error("The worker ended with status %s, and is started again", status)


def _work() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C stops the web process, which closes the pipe.
    os.nice(NICENESS)
    django.setup()
    from celery.beat import Service

    from observe.common.celery import app
    from observe.operations.tasks import run
    from observe.pipeline.tasks import process

    worker = app.WorkController(without_heartbeat=True, without_mingle=True, without_gossip=True)
    threading.Thread(target=worker.start, name="worker", daemon=True).start()
    threading.Thread(target=Service(app, scheduler_cls=app.conf.beat_scheduler).start, name="beat", daemon=True).start()
    run.delay("heartbeat")
    while os.read(sys.stdin.fileno(), 4096):
        process.apply_async(expires=30)
    os._exit(0)  # Each step of the work is a transaction, so there is nothing to finish.


if __name__ == "__main__":
    _work()
