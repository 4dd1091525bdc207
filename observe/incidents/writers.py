"""Finds the tables whose writer has failed. Their checks may still pass, on the data of an earlier run."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from lineage.core.names import DatasetName, schema_of
from lineage.store.bulk import select_links
from lineage.store.models import Dataset, Edge, Job
from observe.incidents.models import Failure


class FailedWriter(NamedTuple):
    job: Job
    since: datetime
    incident_id: int | None


def failed_writers(dataset_ids: Collection[int]) -> dict[int, list[FailedWriter]]:
    """Lists the failing jobs of each of these datasets that has any, the one that has failed for longest first.

    A job counts until it succeeds or another one writes the table, whatever has become of its incident.
    """
    ongoing = Failure.objects.filter(kind=Failure.Kind.JOB, ended_at=None, retracted=False)
    failures = list(ongoing.defer("answer").order_by("started_at", "id")) if dataset_ids else []
    wanted, written = set(dataset_ids), defaultdict(set)
    for job_id, dataset_id in select_links(Edge, "dataset_id", "job_id", {one.subject for one in failures}, "writes"):
        if dataset_id in wanted:
            written[job_id].add(dataset_id)
    if not written:
        return {}
    jobs = Job.objects.only("namespace", "name").in_bulk(list(written))
    tables = Dataset.objects.only("namespace", "name", "last_written_at").in_bulk(
        {key for job_id in jobs for key in written[job_id]}
    )
    found = defaultdict(list)
    for failure in (failure for failure in failures if failure.subject in jobs):
        for table in (tables[key] for key in written[failure.subject] if key in tables):
            in_target = failure.partition in ("", schema_of(DatasetName(table.namespace, table.name)))
            if in_target and (table.last_written_at or failure.last_at) <= failure.last_at:
                found[table.id].append(FailedWriter(jobs[failure.subject], failure.started_at, failure.incident_id))
    return dict(found)
