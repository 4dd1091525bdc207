"""Turns a check's results and a job's runs into verdicts, and finds the unbroken stretches of failure in those."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from lineage.core.pairs import earliest
from lineage.events.values import EARLIEST
from lineage.store.bulk import latest, onward, row_of, select
from lineage.store.models import Run
from observe.incidents.builds import later_successes
from observe.incidents.endings import Ending
from observe.incidents.models import Failure
from observe.quality.partitions import cleared_by_pass
from observe.quality.refresh import CheckHistory
from observe.quality.rows import VerdictRow, in_order
from observe.quality.terms import Severity

FAILED = "step = '' AND state = 'failed' AND NOT (will_retry OR explained OR child_failed)"
REMEMBERED_FAILURES = 100


class Verdict(NamedTuple):
    at: datetime
    kind: str = ""  # This is the kind of failure, or empty for a success.
    severity: str = ""
    partition: str = ""
    ending: str = ""  # With no `kind`, this says how a failure ended without a success.
    by: str = ""
    only: str = ""  # If this is set, the verdict ends only failures of this kind.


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
        """The end of the run's period, but no later than its start. A future period would make later runs backfills."""
        nominal = self.nominal_end or self.nominal_start
        return nominal and min(nominal, self.started_at)


@row_of(Failure)
class FailureSpanRow(NamedTuple):
    subject: int
    started_at: datetime
    ended_at: datetime | None


def check_verdicts(history: CheckHistory) -> list[Verdict]:
    """Lists a check's verdicts. Retiring the check, or lowering it to info, ends its failure at that moment."""
    lowering, retirement, verdicts = history.lowering, history.retirement, []
    retired = history.retired_partitions
    for result in in_order(history.results):
        if result.partition in retired and result.at > retired[result.partition].retired_at:
            continue
        if result.outcome == "passed" or not result.will_retry:
            chosen = lowering.earlier_severity if lowering and result.at <= lowering.at else history.severity
            verdicts.append(_check_verdict(result, chosen or result.severity))
    if lowering:
        verdicts.append(Verdict(lowering.at, ending=Ending.LOWERED.value, by=lowering.by, only=Failure.Kind.CHECK))
    verdicts += [
        Verdict(one.retired_at, partition=one.partition, ending=Ending.RETIRED.value, by=one.retired_by)
        for one in retired.values()
        if one.retired_at >= history.since
    ]
    verdicts.sort(key=lambda verdict: verdict.at)
    if retirement:
        verdicts = [verdict for verdict in verdicts if verdict.at <= retirement.at]
        verdicts.append(Verdict(retirement.at, ending=Ending(retirement.reason).value, by=retirement.by))
    return verdicts


def _check_verdict(result: VerdictRow, severity: str) -> Verdict:
    if result.outcome == "error":
        return Verdict(result.at, Failure.Kind.CHECK_ERROR.value, Severity.ERROR.value, result.partition)
    if result.outcome == "failed" and severity != Severity.INFO:
        return Verdict(result.at, Failure.Kind.CHECK.value, severity, result.partition)
    ending = Ending.LOWERED.value if result.outcome == "failed" else ""
    return Verdict(result.at, partition=result.partition, ending=ending)


def job_verdicts(since: Mapping[int, datetime]) -> dict[int, list[Verdict]]:
    """Lists each job's verdicts from its time in `since` on, oldest first."""
    windows = onward(RunOutcomeRow, "job_id", list(since.items()), where="step = ''")
    began = _failing_since(since)
    failed_periods = _failed_periods(since, began)
    verdicts = {job: _verdicts(job, at, runs, failed_periods.get(job)) for (job, at), runs in windows.items()}
    troubled = {job: since[job] for job, own in verdicts.items() if any(verdict.kind for verdict in own)} | began
    for job, successes in later_successes(troubled).items():
        mends = {Verdict(one.at, partition=one.target): one.mends for one in successes if one.at >= since[job]}
        kept = {verdict for verdict in (*verdicts[job], *mends) if mends.get(verdict, True)}
        verdicts[job] = sorted(kept, key=lambda verdict: (verdict.at, bool(verdict.kind), verdict.partition))
    return verdicts


def _failing_since(since: Mapping[int, datetime]) -> dict[int, datetime]:
    """Finds, for each job that was failing at its time in `since`, when that failure began."""
    oldest = min(since.values(), default=EARLIEST)
    spans = select(FailureSpanRow, "subject", since, "NOT retracted AND (ended_at IS NULL OR ended_at >= %s)", oldest)
    return earliest((job, start) for job, start, end in spans if start < since[job] <= (end or since[job]))


def _failed_periods(since: Mapping[int, datetime], began: Mapping[int, datetime]) -> dict[int, datetime | None]:
    """Finds, for each job that was failing at its time in `since`, the latest period that had failed by then."""
    failed = latest(RunOutcomeRow, "job_id", [(job, since[job]) for job in began], REMEMBERED_FAILURES, FAILED)
    return {
        job: max((run.period for run in runs if run.period and began[job] <= run.at < at), default=None)
        for (job, at), runs in failed.items()
    }


def _verdicts(job: int, since: datetime, runs: list[RunOutcomeRow], failed_period: datetime | None) -> list[Verdict]:
    parents = {run.parent_id for run in runs if run.map_index is not None and run.parent_id}
    siblings = select(RunOutcomeRow, "parent_id", parents, "step = '' AND job_id = %s", job)
    # A stream never completes, so it counts as recovered from the start of a run that makes progress.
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


@dataclass(slots=True)
class Stretch:
    kind: str
    severity: str
    partition: str
    started_at: datetime
    traced_at: datetime
    last_at: datetime
    ended_at: datetime | None = None
    ending: str = ""
    ended_by: str = ""

    def overlaps(self, other: "Stretch") -> bool:
        return (
            self.partition == other.partition
            and (other.ended_at is None or self.started_at <= other.ended_at)
            and (self.ended_at is None or other.started_at <= self.ended_at)
        )


def find_stretches(carried: list[Stretch], verdicts: list[Verdict]) -> list[Stretch]:
    """`verdicts` are oldest first. `carried` are the stretches that were under way before the first of them."""
    found = list(carried)
    ongoing = {stretch.partition: stretch for stretch in carried}
    for at, kind, severity, partition, ending, by, only in verdicts:
        if not kind:
            for key in cleared_by_pass(partition, ongoing):
                if only in ("", ongoing[key].kind):
                    ended = ongoing.pop(key)
                    ended.ended_at, ended.ending, ended.ended_by = at, ending, by
        elif (stretch := ongoing.get(partition)) is None:
            found.append(ongoing.setdefault(partition, Stretch(kind, severity, partition, at, at, at)))
        else:
            stretch.last_at = at
            if kind == "check" and stretch.kind != kind:  # Bad data says more than a check that could not run.
                stretch.kind, stretch.traced_at = kind, at
            if kind == stretch.kind:
                stretch.severity = severity
    return found
