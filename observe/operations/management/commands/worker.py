from contextlib import suppress
from typing import Any

from celery import signals
from django.core.management import BaseCommand, CommandParser
from kombu.exceptions import OperationalError

from observe.common.celery import QUEUES, app
from observe.common.tasks import stopping
from observe.pipeline import tasks


class Command(BaseCommand):
    help = "Process events, watch SLAs and send alerts. Run any number; needs REDIS_URL."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--queue", choices=QUEUES, help="do only the queries of warehouses, or only the rest")

    def handle(self, *args: Any, queue: str | None, **options: Any) -> None:
        # A backlog may take hours, so stop after the current batch.
        signals.worker_shutting_down.connect(lambda **_: stopping.set(), weak=False)
        # Wake-ups that piled up while no worker ran would only hold up the first real one.
        with suppress(OperationalError), app.connection_for_write(transport_options={"max_retries": 0}) as broker:
            app.control.purge(broker)
        tasks.wake()  # One new wake-up replaces all those that were purged.
        self.stdout.write("The worker is running. Ctrl-C stops it.")
        self.stdout.flush()
        queues = [QUEUES[queue]] if queue else None
        app.Worker(queues=queues, quiet=True, without_heartbeat=True, without_mingle=True, without_gossip=True).start()
