"""Decides which runs mend a failed build. Any job may build a model again, and each failed batch or table must load."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

import msgspec

from lineage.core.pairs import earliest, grouped
from lineage.events.facts import Address, Period
from lineage.events.producers import producer_named
from lineage.events.values import Json
from lineage.store.bulk import onward, row_of, select, select_ids, select_links
from lineage.store.models import Edge, Job, Output, RefreshRequest, Run
from lineage.store.refresh_queue import defer_refresh
from lineage.store.rows import datasets_of
from observe.incidents.models import Failure

ENDED = "step = '' AND state IN ('completed', 'failed')"
BUILDS = f"{ENDED} AND model <> ''"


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
class WriteRow(NamedTuple):
    run_id: int
    name_id: int


@row_of(Job)
class JobToolRow(NamedTuple):
    id: int
    integration: str


class Success(NamedTuple):
    at: datetime
    target: str
    mends: bool


def later_successes(since: Mapping[int, datetime]) -> dict[int, list[Success]]:
    """Lists, for each job, the successful runs that follow a failure since that time, and whether each mends it."""
    tools = select(JobToolRow, "id", since)
    apart = {job.id for job in tools if producer_named(job.integration).loads_tables_apart}
    found = onward(BuildRow, "job_id", [key for key in since.items() if key[0] not in apart], where=BUILDS)
    found |= onward(BuildRow, "job_id", [key for key in since.items() if key[0] in apart], where=ENDED)
    own = {job: runs for (job, _), runs in found.items() if runs}
    failed = [(name, run) for runs in own.values() for run in runs if run.state == "failed" for name in run.outputs]
    dataset_of = datasets_of({name for name, _ in failed})
    began = earliest((dataset_of.get(name, name), run.at) for name, run in failed)
    writes = onward(WriteRow, "dataset_id", list(began.items()), where="delivered")
    delivered = {write for rows in writes.values() for write in rows}
    of_model = grouped((run.model, run) for run in select(BuildRow, "id", {one.run_id for one in delivered}, BUILDS))
    successes = {}
    for job, runs in own.items():
        every = sorted({run.id: run for run in (*runs, *of_model[runs[0].model])}.values())
        successes[job] = list(_successes(job, every, delivered, job in apart))
    return successes


def _successes(job: int, runs: list[BuildRow], delivered: set[WriteRow], apart: bool) -> Iterator[Success]:
    missing: dict[int, list[Period]] = {}  # The keys are the name ids of the tables whose build has failed.
    targets: dict[int, str] = {}
    for run in runs:
        batches, rebuilt = msgspec.convert(run.address or {}, Address).batches, []
        for table in run.outputs:
            lacking = batches.leave_missing(missing.get(table, [])) if batches else []
            if run.state == "failed" and (run.id, table) not in delivered:
                if run.job_id == job:
                    missing[table], targets[table] = lacking if batches else missing.get(table, []), run.target
            elif table in missing:
                rebuilt.append(table)
                missing[table] = lacking
                if not lacking:
                    del missing[table]
        if run.state == "completed" and apart:
            yield Success(run.at, run.target, mends=not missing)
        elif run.state == "completed":
            yield from (Success(run.at, targets[table], mends=table not in missing) for table in rebuilt)


def request_failed_writers(requests: Mapping[int, RefreshRequest]) -> None:
    """Asks for a refresh of the failing jobs that write these datasets, as another job may have built one since."""
    writers = [
        link for link in select_links(Edge, "job_id", "dataset_id", requests, "writes") if link[1] not in requests
    ]
    failing = select_ids(Failure, "subject", "subject", {job for _, job in writers}, "ended_at IS NULL")
    for dataset, job in writers:
        if job in failing:
            defer_refresh({job: requests[dataset].since}, requests[dataset].live_at)
