"""Sends reports as OpenLineage runs of their own, through the user's configured transport."""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from typing import NamedTuple

from openlineage.client import OpenLineageClient
from openlineage.client.event_v2 import Job, Run, RunEvent, RunState
from openlineage.client.facet_v2 import JobFacet, RunFacet, error_message_run, job_type_job, parent_run

from lineage_observe_client import facets
from lineage_observe_client.errors import log
from lineage_observe_client.results import Report, split


class Parent(NamedTuple):
    namespace: str
    job: str
    run_id: str


@dataclass(frozen=True)
class CheckRun:
    """One execution of a checkpoint, scan or contract. It fails only on `error`: bad data is a result, not a crash."""

    tool: str
    job: str
    reports: Sequence[Report]
    started: datetime
    ended: datetime
    error: str | None = None


@dataclass(frozen=True)
class Channel:
    """The function that sends events, with their job namespace and parent run."""

    emit: Callable[[RunEvent], object]
    namespace: str
    parent: Parent | None


# The Airflow plugin sets this while a task runs. It returns None if Airflow's OpenLineage is switched off.
task_channel: Callable[[], Channel | None] | None = None


def send(runs: Sequence[CheckRun], job_namespace: str | None = None) -> None:
    if task_channel:
        if channel := task_channel():
            emit(runs, channel, job_namespace)
        return
    with open_client() as client:
        emit(runs, Channel(client.emit, default_namespace(), parent_from_environment()), job_namespace)
    count = sum(len(report.results) for run in runs for report in run.reports)
    log.info("Handed %d results to OpenLineage's %s transport", count, client.transport.kind)


@contextmanager
def open_client() -> Iterator[OpenLineageClient]:
    client = OpenLineageClient()
    yield client
    # Releases that have queueing transports also have close(), which drains them.
    if close := getattr(client, "close", None):
        close(30)


def default_namespace(otherwise: str = "default") -> str:
    return os.environ.get("OPENLINEAGE_NAMESPACE") or otherwise


def emit(runs: Sequence[CheckRun], channel: Channel, job_namespace: str | None = None) -> None:
    for run in runs:
        for part in _split(run):
            for event in _events(part, job_namespace or channel.namespace, channel.parent):
                channel.emit(event)


def _split(run: CheckRun) -> list[CheckRun]:
    single, others = split(run.reports)
    if not single or not others:
        return [run]
    return [replace(run, reports=single), replace(run, job=f"{run.job}.other", reports=others, error=None)]


def _events(run: CheckRun, namespace: str, parent: Parent | None) -> Iterator[RunEvent]:
    producer = facets.PRODUCER
    job_type = job_type_job.JobTypeJobFacet("BATCH", run.tool.upper(), "TEST", producer=producer)
    job_facets: dict[str, JobFacet] = {"jobType": job_type}
    job = Job(namespace, run.job, job_facets)
    # The id is derived from the content, so that reporting the same file twice does not add a second run.
    run_id = str(uuid.uuid5(uuid.NAMESPACE_URL, repr((namespace, run.job, run.started, run.ended, run.reports))))
    opening: dict[str, RunFacet] = {}
    if parent:
        opening["parent"] = parent_run.ParentRunFacet(
            parent_run.Run(parent.run_id), parent_run.Job(parent.namespace, parent.job), producer=producer
        )
    closing = {**opening, **facets.run_facets(run.reports)}
    if run.error:
        closing["errorMessage"] = error_message_run.ErrorMessageRunFacet(run.error, "python", producer=producer)
    for state, time, run_facets, inputs in [
        (RunState.START, run.started, opening, []),
        (RunState.FAIL if run.error else RunState.COMPLETE, run.ended, closing, facets.inputs(run.reports)),
    ]:
        when = time.astimezone(timezone.utc).isoformat()
        yield RunEvent(
            eventType=state, eventTime=when, run=Run(run_id, run_facets), job=job, inputs=inputs, producer=producer
        )


def parent_from_environment() -> Parent | None:
    """OPENLINEAGE_PARENT_ID is `namespace/job/run id`, as for dbt-ol. The namespace may hold slashes."""
    value = os.environ.get("OPENLINEAGE_PARENT_ID")
    if not value:
        return None
    try:
        namespace, job, run_id = value.rsplit("/", 2)
        return Parent(namespace, job, str(uuid.UUID(run_id)))
    except ValueError:
        log.warning("Ignoring OPENLINEAGE_PARENT_ID=%s: expected NAMESPACE/JOB/RUN_UUID", value)
        return None
