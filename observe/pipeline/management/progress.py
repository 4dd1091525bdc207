"""Progress bars, on standard error and only in a terminal."""

from itertools import count

from rich.console import Console
from rich.progress import Progress

from observe.incidents.backlog import pending
from observe.pipeline.parallel import drain_in_parallel


def progress_bar() -> Progress:
    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal)


def process_all(progress: Progress) -> None:
    total = pending()
    task = progress.add_task("Processing", total=total if total > 1 else None)
    rounds = count(1)

    def show_progress() -> None:
        if total > 1 and next(rounds) % 10 == 0:
            progress.update(task, completed=total - pending())

    drain_in_parallel(show_progress)
