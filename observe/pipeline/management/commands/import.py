from argparse import ArgumentParser
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from rich.progress import Progress

from lineage.dbt.files import ArtifactError
from lineage.events.event import NotAnEventError
from lineage.ingest.files import BadLine, Line, event_files, read_lines
from lineage.ingest.marquez import LEFT_OUT, MarquezError
from observe.common import environment
from observe.common.wording import stamp
from observe.incidents.backlog import measure_backlog
from observe.pipeline.artifacts import NoNamespaceError, artifact_folder, describe, import_artifacts, read_folder
from observe.pipeline.importing import MarquezImport
from observe.pipeline.parallel import import_lines, process_all, progress_bar


class Command(BaseCommand):
    help = "Load events from files, folders or a Marquez server, or dbt's target folder. Sends no alerts"
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("paths", nargs="*", type=Path, metavar="FILE", help="events, or dbt's target folder")
        parser.add_argument("--namespace", default="", help="for dbt: the warehouse's, such as postgres://db:5432")
        parser.add_argument("--job-namespace", default="", help="for dbt (default: OPENLINEAGE_NAMESPACE, else dbt)")
        parser.add_argument("--marquez", metavar="URL", help="read this server's events; run it again to resume")
        parser.add_argument("--restart", action="store_true", help="read Marquez from its first event again")

    def handle(self, *args: Any, paths: list[Path], marquez: str | None, restart: bool, **options: Any) -> None:
        if bool(paths) == bool(marquez):
            raise CommandError("Give either files and folders, or --marquez URL.")
        if missing := [str(path) for path in paths if not path.exists()]:
            raise CommandError(f"No such file or folder: {', '.join(missing)}")
        self.bad = 0
        set_aside = measure_backlog().set_aside
        paths, new_of_dbt = self.from_dbt(paths, options["namespace"], options["job_namespace"])
        with progress_bar() as progress:
            if marquez:
                new, repeats = self.from_marquez(marquez, restart, progress)
            else:
                new, repeats = import_lines(self.lines(paths, progress), self.report)
            process_all(progress)
        skipped = f", and skipped {repeats:,} that were already stored" if repeats else ""
        self.stdout.write(f"Imported {new + new_of_dbt:,} events{skipped}.")
        if marquez:
            self.stderr.write(LEFT_OUT, style_func=str)
        if broken := measure_backlog().set_aside - set_aside:
            self.stderr.write(f"{broken:,} could not be processed and are set aside; the Connect page says why.")
        if self.bad:
            raise CommandError(f"{self.bad:,} could not be read; see above.")

    def from_dbt(self, paths: list[Path], namespace: str, job_namespace: str) -> tuple[list[Path], int]:
        """Imports the paths that hold dbt's artifacts. Returns the other paths, and the number of new events."""
        try:
            folders = {path: artifact_folder(path) for path in paths}
        except ArtifactError as error:
            raise CommandError(f"{error}.") from None
        if (namespace or job_namespace) and not any(folders.values()):
            raise CommandError(
                "--namespace and --job-namespace are for dbt's artifacts, and no manifest.json is there."
            )
        new, job_namespace = 0, job_namespace or environment.text("OPENLINEAGE_NAMESPACE")
        for folder in dict.fromkeys(filter(None, folders.values())):
            try:
                received, _ = import_artifacts(read_folder(folder), namespace, job_namespace)
            except NoNamespaceError as error:
                raise CommandError(f"{error}, and give that with --namespace.") from None
            except (NotAnEventError, OSError) as error:
                self.report(f"{folder}: {error}")
                continue
            new += received.new_events
            self.stdout.write("\n".join([describe(received), *received.warnings]))
        return [path for path, folder in folders.items() if not folder], new

    def from_marquez(self, address: str, restart: bool, progress: Progress) -> tuple[int, int]:
        task, pages = progress.add_task("Importing", total=None), count(1)

        def show(done: int, remaining: int) -> None:
            progress.update(task, completed=done, total=done + remaining)
            if progress.disable and next(pages) % 20 == 0:  # A log has no bar.
                self.stderr.write(f"Read {done:,} events, with about {remaining:,} to go.")

        try:
            source = MarquezImport(address, environment.text("MARQUEZ_API_KEY"), restart)
            if source.resumes_at:
                self.stdout.write(f"Resuming at {stamp(source.resumes_at)}.")
            return source.run(show, self.report)
        except MarquezError as error:
            raise CommandError(
                f"{error} Whatever was stored is kept, and the same command goes on from there."
            ) from None

    def lines(self, paths: list[Path], progress: Progress) -> Iterator[Line]:
        files = [file for path in paths for file in event_files(path)]
        task = progress.add_task("Importing", total=sum(path.stat().st_size for path in files))
        for path in files:
            try:
                with path.open("rb") as file:
                    done = 0
                    for number, found in enumerate(read_lines(path, file)):
                        if isinstance(found, BadLine):
                            self.report(found)
                        else:
                            yield found
                        if number % 200 == 0 and file.seekable():
                            progress.advance(task, -done + (done := file.tell()))
            except OSError as error:
                self.report(f"{path}: {error.strerror}")

    def report(self, problem: str | BadLine) -> None:
        self.bad += 1
        self.stderr.write(str(problem))
