from typing import Any

from django.core.management import BaseCommand

from observe.common.celery import app


class Command(BaseCommand):
    help = "Tell the workers when periodic work is due. Run one; needs REDIS_URL."

    def handle(self, *args: Any, **options: Any) -> None:
        self.stdout.write("Beat is running. Ctrl-C stops it.")
        self.stdout.flush()
        app.Beat(quiet=True).run()
