from argparse import ArgumentParser
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError
from django.utils import timezone

from lineage.store.counts import rebuilding
from observe.pipeline.retention.prune import prune


class Command(BaseCommand):
    help = "Delete old history now, keeping the graph, current status and what open incidents need"
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--days", type=int, default=settings.RETENTION_DAYS, help="to keep (default: OBSERVE_RETENTION_DAYS)"
        )

    def handle(self, *args: Any, days: int, **options: Any) -> None:
        if not 1 <= days <= 36_500:
            raise CommandError("Say how many days to keep, from 1 to 36,500, with --days or OBSERVE_RETENTION_DAYS.")
        if rebuilding():
            raise CommandError("A rebuild is under way. Prune once it has finished.")
        self.stdout.write(f"Deleted {prune(timezone.now() - timedelta(days=days)):,} events.")
