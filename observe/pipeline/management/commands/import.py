from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from rich.progress import Progress

from lineage.ingest.acceptance import Accepted
from lineage.ingest.files import BadLine, event_files, read_events
from observe.incidents.backlog import measure_backlog
from observe.pipeline.importing import import_events
from observe.pipeline.management.progress import process_all, progress_bar


class Command(BaseCommand):
    help = "Load events from files or folders, and process them. Sends no alerts"
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("paths", nargs="+", type=Path, metavar="FILE", help="JSON Lines or JSON, plain, .gz or .xz")

    def handle(self, *args: Any, paths: list[Path], **options: Any) -> None:
        if missing := [str(path) for path in paths if not path.exists()]:
            raise CommandError(f"No such file or folder: {', '.join(missing)}")
        self.bad = 0
        set_aside = measure_backlog().set_aside
        with progress_bar() as progress:
            new, repeats = import_events(self.events([file for path in paths for file in event_files(path)], progress))
            process_all(progress)
        self.stdout.write(
            f"Imported {new:,} events" + (f", and skipped {repeats:,} that were already stored." if repeats else ".")
        )
        if broken := measure_backlog().set_aside - set_aside:
            self.stderr.write(f"{broken:,} could not be processed and are set aside; the Connect page says why.")
        if self.bad:
            raise CommandError(f"{self.bad:,} could not be read; see above.")

    def events(self, files: list[Path], progress: Progress) -> Iterator[Accepted]:
        task = progress.add_task("Importing", total=sum(path.stat().st_size for path in files))
        for path in files:
            try:
                with path.open("rb") as file:
                    done = 0
                    for count, found in enumerate(read_events(path, file)):
                        if isinstance(found, BadLine):
                            self.report(str(found))
                        else:
                            yield found
                        if count % 200 == 0 and file.seekable():
                            progress.advance(task, -done + (done := file.tell()))
            except OSError as error:
                self.report(f"{path}: {error.strerror}")

    def report(self, problem: str) -> None:
        self.bad += 1
        self.stderr.write(problem)
