"""The runs of jobs, and which jobs wait for which. Nothing here reads the database."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from lineage.graph.order import postorder


class JobRun(NamedTuple):
    id: int
    start: datetime
    end: datetime | None
    failed: bool = False  # It ended without completing.
    will_retry: bool = False
    nominal: datetime | None = None  # The end of the period that it processes.
    aborted: bool = False  # It did not complete because it was skipped or cancelled.


@dataclass(frozen=True)
class JobGraph:
    upstream: Mapping[int, Sequence[int]]  # The jobs that each job waits for. There may be cycles.
    runs: Mapping[int, Sequence[JobRun]]  # Each job's runs, oldest first.

    def completed(self, job: int) -> list[JobRun]:
        return sorted((run for run in self.runs.get(job, ()) if run.end and not run.failed), key=ended)

    def order(self, target: int) -> list[int]:
        """Lists the target and all that it waits for, each after its upstream. A cycle is cut where it closes."""
        return postorder([target], lambda job: self.upstream.get(job, ()))


def ended(run: JobRun) -> datetime:
    """Returns the run's end, or its start if it has not ended."""
    return run.end or run.start
