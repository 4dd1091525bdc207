import sys
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser
from django.db import DatabaseError

from lineage.store.counts import rebuilding
from observe.operations.backup import BackupError
from observe.operations.restore import restore
from observe.operations.startup import REBUILD_BEGUN


class Command(BaseCommand):
    help = "Load a backup into an empty SQLite or PostgreSQL database."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", help="a file from `observe backup`, or - for standard input")

    def handle(self, *args: Any, file: str, **options: Any) -> None:
        try:
            with sys.stdin.buffer if file == "-" else Path(file).open("rb") as source:
                rows = restore(source)
        except (OSError, BackupError, DatabaseError) as error:
            raise CommandError(f"Nothing was restored. {error}") from None
        self.stdout.write(f"Restored {rows:,} rows.")
        if rebuilding():
            self.stdout.write(REBUILD_BEGUN)
