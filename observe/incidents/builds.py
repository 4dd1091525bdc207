"""Decides which runs mend a model that failed to build: any job may build it again, and each failed batch must load."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

import msgspec

from lineage.core.pairs import earliest, grouped
from lineage.events.facts import Address, Period
from lineage.events.values import Json
from lineage.store.bulk import onward, row_of, select, select_ids, select_links
from lineage.store.models import Edge, Output, RefreshRequest, Run
from lineage.store.refresh_queue import defer_refresh
from lineage.store.rows import datasets_of
from observe.incidents.models import Failure

BUILDS = "step = '' AND model <> '' AND state IN ('completed', 'failed')"


@row_of(Run)
class BuildRow(NamedTuple):
    at: datetime
    id: int
    job_id: int
    state: str
    model: str
    target: str
    outputs: list[int]
    address: Json | None


@row_of(Output)
class WriterRow(NamedTuple):
    job_id: int
    run_id: int


class Success(NamedTuple):
    at: datetime
    target: str
    mends: bool


def later_successes(since: Mapping[int, datetime]) -> dict[int, list[Success]]:
    """Lists, for each job, the successful builds of its model that follow a failed one since that time."""
    own = {job: runs for (job, _), runs in onward(BuildRow, "job_id", list(since.items()), where=BUILDS).items()}
    failed = [(name, run) for runs in own.values() for run in runs if run.state == "failed" for name in run.outputs]
    dataset_of = datasets_of({name for name, _ in failed})
    began = earliest((dataset_of.get(name, name), run.at) for name, run in failed)
    writes = onward(WriterRow, "dataset_id", list(began.items()), where="delivered")
    builds = select(BuildRow, "id", {write.run_id for rows in writes.values() for write in rows}, BUILDS)
    of_model = grouped((run.model, run) for run in builds)
    return {
        job: list(_successes(job, sorted({run.id: run for run in (*runs, *of_model[runs[0].model])}.values())))
        for job, runs in own.items()
        if runs
    }


def _successes(job: int, runs: list[BuildRow]) -> Iterator[Success]:
    missing: dict[int, list[Period]] = {}  # The keys are the name ids of the tables whose build has failed.
    targets: dict[int, str] = {}
    for run in runs:
        batches = msgspec.convert(run.address or {}, Address).batches
        for table in run.outputs:
            if run.state == "failed" and run.job_id == job:
                before, targets[table] = missing.get(table, []), run.target
                missing[table] = batches.leave_missing(before) if batches else before
            elif run.state == "completed" and table in missing:
                missing[table] = batches.leave_missing(missing[table]) if batches else []
                yield Success(run.at, targets[table], mends=not missing[table])
                if not missing[table]:
                    del missing[table]


def request_failed_writers(requests: Mapping[int, RefreshRequest]) -> None:
    """Asks for a refresh of the failing jobs that write these datasets, as another job may have built one since."""
    writers = [
        link for link in select_links(Edge, "job_id", "dataset_id", requests, "writes") if link[1] not in requests
    ]
    failing = select_ids(Failure, "subject", "subject", {job for _, job in writers}, "ended_at IS NULL")
    for dataset, job in writers:
        if job in failing:
            defer_refresh({job: requests[dataset].since}, requests[dataset].live_at)
