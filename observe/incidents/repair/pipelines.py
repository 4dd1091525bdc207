"""Finds the pipeline runs in which an incident's checks and jobs failed, and those in which they passed again."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from lineage.store.bulk import latest, row_of, select, select_links
from lineage.store.models import Job, Run
from observe.incidents.models import Failure
from observe.quality.models import Check, Result
from observe.tracing.state import INSTANT

CHECKS = (Failure.Kind.CHECK, Failure.Kind.CHECK_ERROR)


@row_of(Result)
class RootedResultRow(NamedTuple):
    root_id: int
    period: datetime | None


@row_of(Run)
class RootedRunRow(NamedTuple):
    id: int
    root_id: int
    started_at: datetime
    at: datetime


class FailedRun(NamedTuple):
    job_id: int | None  # This job failed, or ran the check.
    pipeline_id: int | None  # This is that job's DAG or dbt project.
    began: datetime  # The pipeline run in which it first failed began then.
    until: datetime  # The pipeline run in which it last failed ended then, so the fault lasted at least this long.
    same_rows: bool  # It is a check, and its pass was not just for another period than its failure.


def failed_runs(failures: Collection[Failure]) -> dict[Failure, FailedRun]:
    checks = [one for one in failures if one.kind in CHECKS]
    jobs = [one for one in failures if one.kind == Failure.Kind.JOB]

    def moments(some: list[Failure]) -> set[tuple[int, datetime]]:
        return {(one.subject, at) for one in some for at in (one.started_at, one.last_at, one.ended_at) if at}

    results = latest(RootedResultRow, "quality_check_id", moments(checks))
    runs = latest(RootedRunRow, "job_id", moments(jobs), 1, "step = ''")
    root_ids = {key: rows[0].root_id for key, rows in results.items() if rows}
    root_ids |= {key: rows[0].root_id for key, rows in runs.items() if rows}
    roots = {row.id: row for row in select(RootedRunRow, "id", set(root_ids.values()))}
    job_of = dict(select_links(Check, "job_id", "id", {one.subject for one in checks}))
    job_of |= {one.subject: one.subject for one in jobs}
    parents = dict(select_links(Job, "parent_id", "id", set(job_of.values())))

    def describe(failure: Failure) -> FailedRun:
        key, job_id = failure.subject, job_of.get(failure.subject)
        first, last = (roots.get(root_ids.get((key, at), 0)) for at in (failure.started_at, failure.last_at))
        # A task that is cleared passes within the pipeline run in which it failed.
        has_ended = last is not None and (failure.ended_at is None or last.at < failure.ended_at)
        periods = {row.period for at in (failure.last_at, failure.ended_at) if at for row in results.get((key, at), ())}
        return FailedRun(
            job_id,
            parents.get(job_id or 0) or (job_id if failure.kind == Failure.Kind.JOB else None),
            min(first.started_at, failure.started_at) if first else failure.started_at,
            max(last.at + INSTANT, failure.last_at) if last and has_ended else failure.last_at,
            failure.kind == Failure.Kind.CHECK and len(periods) <= 1,
        )

    return {failure: describe(failure) for failure in failures}
