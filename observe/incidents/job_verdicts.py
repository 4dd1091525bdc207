"""Decides which of a job's runs count as its failures, and which show that it has recovered."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from lineage.events.values import EARLIEST
from lineage.store.bulk import latest, onward, row_of, select
from lineage.store.models import Run
from observe.incidents.models import Failure
from observe.incidents.stretches import Verdict
from observe.quality.terms import Severity

FAILED = "step = '' AND state = 'failed' AND NOT (will_retry OR explained OR child_failed)"
REMEMBERED_FAILURES = 100


@row_of(Run)
class RunOutcomeRow(NamedTuple):
    id: int
    parent_id: int | None
    started_at: datetime
    at: datetime
    state: str
    nominal_start: datetime | None
    nominal_end: datetime | None
    map_index: int | None
    will_retry: bool
    explained: bool
    child_failed: bool
    streamed: bool
    target: str  # Where one job runs in several targets, each fails and recovers on its own.

    @property
    def period(self) -> datetime | None:
        """The end of the period that it is for. One that lies ahead must not turn all later runs into backfills."""
        nominal = self.nominal_end or self.nominal_start
        return nominal and min(nominal, self.started_at)


@row_of(Failure)
class FailureSpanRow(NamedTuple):
    subject: int
    started_at: datetime
    ended_at: datetime | None


def job_verdicts(since: Mapping[int, datetime]) -> dict[int, list[Verdict]]:
    """Lists each job's verdicts from its time on, oldest first."""
    windows = onward(RunOutcomeRow, "job_id", list(since.items()), where="step = ''")
    failed_periods = _failed_periods(since)
    return {job: _verdicts(job, at, runs, failed_periods.get(job)) for (job, at), runs in windows.items()}


def _failed_periods(since: Mapping[int, datetime]) -> dict[int, datetime | None]:
    """Finds, for each job that was failing at its time, the latest period that had failed by then."""
    oldest = min(since.values(), default=EARLIEST)
    spans = select(FailureSpanRow, "subject", since, "NOT retracted AND (ended_at IS NULL OR ended_at >= %s)", oldest)
    began = {job: start for job, start, end in spans if start < since[job] <= (end or since[job])}
    failed = latest(RunOutcomeRow, "job_id", [(job, since[job]) for job in began], REMEMBERED_FAILURES, FAILED)
    return {
        job: max((run.period for run in runs if run.period and began[job] <= run.at < at), default=None)
        for (job, at), runs in failed.items()
    }


def _verdicts(job: int, since: datetime, runs: list[RunOutcomeRow], failed_period: datetime | None) -> list[Verdict]:
    parents = {run.parent_id for run in runs if run.map_index is not None and run.parent_id}
    siblings = select(RunOutcomeRow, "parent_id", parents, "step = '' AND job_id = %s", job)
    # A stream has no end to succeed at, so it has recovered from the start of a run that makes progress.
    verdicts = [Verdict(run.started_at) for run in runs if run.streamed and run.started_at >= since]
    failing: dict[int | None, set[int | None]] = defaultdict(set)
    for run in sorted({*siblings, *runs}, key=lambda run: (run.at, run.state == "failed", run.id)):
        if run.state in ("running", "aborted") or run.will_retry:
            continue
        if run.state == "failed" and not (run.explained or run.child_failed):
            failing[run.parent_id].add(run.map_index)
            if run.at >= since:
                verdicts.append(Verdict(run.at, Failure.Kind.JOB.value, Severity.ERROR.value, run.target))
                failed_period = max(filter(None, (failed_period, run.period)), default=None)
            continue
        failing[run.parent_id].discard(run.map_index)
        # Neither another mapped task's success nor the backfill of an older period mends a failure.
        is_backfill = run.period is not None and failed_period is not None and run.period < failed_period
        if run.at >= since and not failing[run.parent_id] and not is_backfill:
            verdicts.append(Verdict(run.at, partition=run.target))
            failed_period = None
    return sorted(verdicts, key=lambda verdict: (verdict.at, bool(verdict.kind)))
