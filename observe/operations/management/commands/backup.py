import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from observe.operations import backup


class Command(BaseCommand):
    help = "Write everything to one file, while the server runs."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", help="a new file, such as backup.gz, or - for standard output")

    def handle(self, *args: Any, file: str, **options: Any) -> None:
        try:
            rows = backup.write(sys.stdout.buffer) if file == "-" else self.write_file(Path(file))
        except OSError as error:
            raise CommandError(f"Cannot write {file}: {error.strerror}") from None
        print(f"Backed up {rows:,} rows.", file=sys.stderr)

    def write_file(self, path: Path) -> int:
        """The file appears only once it is whole, and only its owner can read it."""
        if path.exists():
            raise CommandError(f"{path} exists. Give a new name.")
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}-", delete=False) as draft:
            try:
                rows = backup.write(draft)
                draft.flush()
                os.fsync(draft.fileno())
                Path(draft.name).rename(path)
            finally:
                Path(draft.name).unlink(missing_ok=True)
        return rows
