import threading
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser

from observe.accounts import links
from observe.operations import server

WELCOME = """\
Lineage Observe is at {url}   (Ctrl-C stops it)
Data folder: {folder}
"""
FIRST_START = """\
Create the admin account with this one-time link:
  {link}

To see a dbt project, upload its artifacts at {url}/connect/dbt/.
To connect a pipeline, make a token on the Connect page, or with `observe token create airflow --scope ingest`.
For Airflow, install apache-airflow-providers-openlineage and set:
  AIRFLOW__OPENLINEAGE__TRANSPORT='{{"type": "http", "url": "{url}", "auth": {{"type": "api_key", "apiKey": "TOKEN"}}}}'
"""


class Command(BaseCommand):
    help = "Serve the pages and the API. With no REDIS_URL, also do the background work."

    def add_arguments(self, parser: CommandParser) -> None:
        server.add_address_arguments(parser)
        parser.add_argument("--workers", default=1, type=int, help="web processes; more than one needs REDIS_URL")

    def handle(self, *args: Any, host: str, port: int, workers: int, **options: Any) -> None:
        if workers > 1 and not settings.REDIS_URL:
            raise CommandError("--workers above 1 needs REDIS_URL, with `observe worker` and `observe beat`.")
        address = server.claim_address(host, port)
        text = WELCOME.format(url=settings.BASE_URL, folder=settings.DATA_DIR)
        if link := links.for_first_admin():
            text += "\n" + FIRST_START.format(link=link, url=settings.BASE_URL)
        threading.Thread(target=self.announce, args=[text, address, port], daemon=True).start()
        server.serve(address, port, workers)

    def announce(self, text: str, address: str, port: int) -> None:
        """Prints the links once they work. The server forks meanwhile, so the wait must hold no lock."""
        server.wait_until_serving(address, port)
        self.stdout.write(text)
        self.stdout.flush()
