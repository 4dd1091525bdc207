import multiprocessing
import os
import signal
import traceback
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser
from django.db import connections

from observe.accounts.models import Token, User
from observe.operations import server

READY = """\
The demo is ready. This link signs you in:

  {link}

Its data is in {folder}, and is deleted when Ctrl-C stops it.
"""


class Command(BaseCommand):
    help = "Serve a sample shop with 30 days of history, from a temporary data folder."

    def add_arguments(self, parser: CommandParser) -> None:
        server.add_address_arguments(parser)

    def handle(self, *args: Any, host: str, port: int, **options: Any) -> None:
        if User.objects.exists() or Token.objects.exists():
            raise CommandError("This database is in use. Start the demo with `observe demo`, which gives it its own.")
        address = server.claim_address(host, port)
        connections.close_all()
        # A thread would be unsafe, because the server forks. A process can also use a second core.
        forking = multiprocessing.get_context("fork")
        filler = forking.Process(target=self.fill, args=[address, port, os.getpid()], daemon=True)
        filler.start()
        server.serve(address, port)
        if filler.exitcode == 1:
            raise CommandError("The demo could not be filled.")

    def fill(self, address: str, port: int, server_id: int) -> None:
        # It is imported here so that only this process loads the OpenLineage client.
        from observe.demo.fill import fill

        signal.signal(signal.SIGINT, signal.SIG_DFL)
        try:
            link = fill(address, port)
        except Exception:
            traceback.print_exc()
            os.kill(server_id, signal.SIGTERM)
            os._exit(1)
        self.stdout.write(READY.format(link=link, folder=settings.DATA_DIR))
        self.stdout.flush()
