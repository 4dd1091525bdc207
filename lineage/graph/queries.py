"""What pages and the API ask about datasets, jobs and runs."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from django.db.models import Min, Q, QuerySet

from lineage.events.facts import Recipe
from lineage.store import documents
from lineage.store.bulk import latest, row_of, select, select_ids
from lineage.store.models import Dataset, Edge, Job, Observation, Output, Run

RowCount = tuple[datetime, int | None]  # a time, and the number of rows if it was reported


@row_of(Job)
class JobStateRow(NamedTuple):
    id: int
    last_state: str


@row_of(Run)
class RunStateRow(NamedTuple):
    state: str


def namespaces() -> list[tuple[str, str]]:
    """Lists the datasets' namespaces, each as a `namespace_id`, which covers every spelling, and one spelling."""
    rows = Dataset.objects.values_list("namespace_id").annotate(shown=Min("namespace")).order_by("shown")
    return [(str(key), shown) for key, shown in rows[:500]]


def jobs_using(dataset: Dataset, writes: bool) -> QuerySet[Job]:
    """Lists the jobs that write the dataset, or else those that read it."""
    # Given a subquery, PostgreSQL would walk every job in order of name to find the first few.
    ids = select_ids(Edge, "job_id", "dataset_id", [dataset.id], "writes" if writes else "NOT writes")
    return Job.objects.filter(id__in=ids).order_by("sort_name", "id")


def recent_writes(dataset: Dataset, limit: int) -> list[RowCount]:
    """Lists a dataset's last writes, oldest first."""
    writes = Output.objects.filter(dataset=dataset, delivered=True)
    return list(writes.order_by("-at").values_list("at", "row_count")[:limit])[::-1]


class PartitionWrite(NamedTuple):
    name: str
    at: datetime
    run_id: int
    row_count: int | None


def recent_partitions(dataset: Dataset, limit: int) -> list[PartitionWrite]:
    """Lists the partitions that a dataset's last writes were for, newest first."""
    writes = Output.objects.filter(dataset=dataset, delivered=True).order_by("-at")
    rows = list(writes.values_list("recipe_id", "at", "run_id", "row_count")[:limit])
    recipes = documents.load(Recipe, [row[0] for row in rows])
    found: dict[str, PartitionWrite] = {}
    for key, at, run_id, row_count in rows:
        if key in recipes and (name := recipes[key].partition):
            found.setdefault(name, PartitionWrite(name, at, run_id, row_count))
    return list(found.values())


def recent_measurements(dataset: Dataset, limit: int) -> list[RowCount]:
    """Lists the last times that a dataset was measured, oldest first."""
    measured = Observation.objects.filter(dataset=dataset, measured=True)
    return list(measured.order_by("-at").values_list("at", "row_count")[:limit])[::-1]


def job_and_children(job: Job) -> QuerySet[Job]:
    return Job.objects.filter(Q(id=job.id) | Q(parent=job))


def job_datasets(job: Job) -> list[int]:
    """Lists the ids of the datasets that a job and its children write. If they write none, lists those they read."""
    ends = list(Edge.objects.filter(job__in=job_and_children(job)).order_by("id").values_list("dataset_id", "writes"))
    return list(dict.fromkeys([end for end, writes in ends if writes] or [end for end, _ in ends]))


def job_states(ids: Collection[int], at: datetime | None) -> dict[int, str]:
    """Gives the state of each job's latest run, now or at a past time."""
    if not at:
        return dict(select(JobStateRow, "id", ids))
    runs = latest(RunStateRow, "job_id", [(job_id, at) for job_id in ids], where="step = ''")
    return {job_id: rows[0].state for (job_id, _), rows in runs.items() if rows}


def shared_state(run: Run) -> str:
    """Gives the state of everything that was sent under this run's id, which several jobs may share."""
    others = Run.objects.filter(shared_id=run.id).exclude(job=run.job_id).exclude(parent=run.id).order_by("at", "id")
    states = {run.state, *dict(others.values_list("job", "state")).values()}
    return min(states, key=("failed", "running", "aborted", "completed").index)


def run_seconds(run: Run) -> float:
    """Gives the time from a run's start to its latest event."""
    return max((run.at - run.started_at).total_seconds(), 0)
