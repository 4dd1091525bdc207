"""Reads the facts that an SLA is judged on, and no further back than the judgement needs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from lineage.core.pairs import grouped
from lineage.store.bulk import R, latest, onward, row_of, select, select_ids
from lineage.store.models import Edge, Output, Run
from lineage.store.rows import datasets_of
from observe.monitors.counting import counting_anomalies, monitor_results
from observe.quality.models import Check, CheckTable, Result
from observe.quality.rows import OutcomeRow, severity_overrides
from observe.quality.terms import CheckStatus, Severity
from observe.slas.judging.rules import CheckResult
from observe.slas.judging.runs import JobRun
from observe.slas.judging.versions import CheckedWrite, CheckVerdict, Delivery, Span, join, versions
from observe.slas.models import Sla

WHOLE_RUN = "step = ''"
COMPLETED = "step = '' AND state = 'completed'"
DECIDED = "outcome IN ('passed', 'failed') AND NOT will_retry"
# This many rows from before the start are read too, to give the state at the start.
CONTEXT = 5
MOST_UNFINISHED = 500  # The search for an earlier overrun passes at most this many runs that did not complete.


@row_of(Run)
class JobRunRow(NamedTuple):
    id: int
    state: str
    started_at: datetime
    ended_at: datetime | None
    will_retry: bool
    nominal_start: datetime | None
    nominal_end: datetime | None


@row_of(Run)
class CompletedRunRow(NamedTuple):
    at: datetime
    nominal_start: datetime | None
    nominal_end: datetime | None


@row_of(Output)
class DeliveryRow(NamedTuple):
    started_at: datetime
    at: datetime
    streaming: bool
    nominal_start: datetime | None
    nominal_end: datetime | None


@row_of(Edge)
class LastWriterRow(NamedTuple):
    dataset_id: int
    job_id: int
    delivers: bool
    last_seen: datetime


@row_of(Result)
class CheckVerdictRow(NamedTuple):
    read_at: datetime
    root_id: int
    partition: str
    outcome: str
    severity: str


def targets(sla: Sla) -> list[int]:
    """Returns the id of the SLA's job, or the ids of its datasets as they are merged now."""
    if sla.on == Sla.On.JOB and sla.subject:
        return [sla.subject]
    names = sla.dataset_names()
    known = datasets_of(names)
    return sorted({known.get(key, key) for key in names})


def pauses(sla: Sla) -> list[Span]:
    return join(Span(*row) for row in sla.pauses.values_list("started_at", "ended_at"))


def writers(dataset_ids: Collection[int]) -> dict[int, list[int]]:
    """Returns the jobs that write each dataset, most recent first. Jobs that only alter the dataset come last."""
    edges = select(LastWriterRow, "dataset_id", dataset_ids, "writes")
    edges.sort(key=lambda edge: (edge.delivers, edge.last_seen), reverse=True)
    return grouped((edge.dataset_id, edge.job_id) for edge in edges)


def outputs(job_id: int) -> list[int]:
    return sorted(select_ids(Edge, "dataset_id", "job_id", [job_id], "writes"))


def jobs(sla: Sla) -> list[int]:
    """Returns the SLA's job, or the jobs that write its datasets."""
    if sla.on == Sla.On.JOB:
        return targets(sla)
    return sorted({job for found in writers(targets(sla)).values() for job in found})


def _since(
    row: type[R], column: str, ids: Collection[int], start: datetime, where: str, context: int = CONTEXT
) -> dict[int, list[R]]:
    """Reads each id's rows from `start` on, and the last `context` rows before that, oldest first."""
    keys = [(key, start) for key in ids]
    before, after = latest(row, column, keys, context, where), onward(row, column, keys, where=where)
    return {key[0]: list(dict.fromkeys(before[key][::-1] + after[key])) for key in keys}


def _job_runs(rows: Iterable[JobRunRow]) -> list[JobRun]:
    found = []
    for row in sorted(rows, key=lambda row: (row.started_at, row.id)):
        aborted = row.state == Run.State.ABORTED
        failed = aborted or row.state == Run.State.FAILED
        found.append(JobRun(row.id, row.started_at, row.ended_at, failed, row.will_retry, _nominal(row), aborted))
    return found


def _nominal(row: JobRunRow | CompletedRunRow | DeliveryRow) -> datetime | None:
    return row.nominal_end or row.nominal_start


def runs_since(job_ids: Collection[int], start: datetime) -> dict[int, list[JobRun]]:
    """Reads each job's runs from `start` on, and back to its last completed run, since only that ends an overrun."""
    found = _since(JobRunRow, "job_id", job_ids, start, WHOLE_RUN)
    troubled = [job for job, rows in found.items() if all(row.state != Run.State.COMPLETED for row in rows[:CONTEXT])]
    found |= _since(JobRunRow, "job_id", troubled, start, WHOLE_RUN, MOST_UNFINISHED)
    return {job: _job_runs(rows) for job, rows in found.items()}


def recent_runs(job_ids: Collection[int], moment: datetime, count: int) -> dict[int, list[JobRun]]:
    """Returns each job's latest runs as they stood at that moment. A run that ended later is shown as running."""
    keys = [(job, moment) for job in job_ids]
    before = latest(JobRunRow, "job_id", keys, count, WHOLE_RUN)
    after = onward(JobRunRow, "job_id", keys, CONTEXT, WHOLE_RUN)
    found = {}
    for key in keys:
        runs = _job_runs(list({row.id: row for row in before[key] + after[key] if row.started_at <= moment}.values()))
        found[key[0]] = [run if run.end and run.end <= moment else JobRun(run.id, run.start, None) for run in runs]
    return found


def writes_since(sla: Sla, ids: Collection[int], start: datetime, context: int = CONTEXT) -> dict[int, list[Delivery]]:
    if sla.on == Sla.On.JOB:
        runs = _since(CompletedRunRow, "job_id", ids, start, COMPLETED, context)
        return {key: [Delivery(row.at, row.at, _nominal(row)) for row in rows] for key, rows in runs.items()}
    return {
        key: [Delivery(row.started_at if row.streaming else row.at, row.at, _nominal(row)) for row in rows]
        for key, rows in _since(DeliveryRow, "dataset_id", ids, start, "delivered", context).items()
    }


def _checks(sla: Sla, ids: Collection[int]) -> dict[int, dict[int, int]]:
    """Maps each target to its checks that are not retired, and each check to its table."""
    found: dict[int, dict[int, int]] = {key: {} for key in ids}
    for key in ids if sla.on == Sla.On.JOB else ():
        own = Check.objects.filter(job_id=key).exclude(status=CheckStatus.RETIRED)
        found[key] = {check: table or key for check, table in own.values_list("id", "dataset_id")}
    tables = _tables(sla, ids)
    links = CheckTable.objects.filter(dataset_id__in=tables).exclude(quality_check__status=CheckStatus.RETIRED)
    for check, table in links.values_list("quality_check_id", "dataset_id"):
        found[tables[table]][check] = table
    return found


def versions_since(sla: Sla, start: datetime) -> dict[int, list[CheckedWrite]]:
    ids = targets(sla)
    writes = writes_since(sla, ids, start)
    checks = _checks(sla, ids) if sla.require_checks else {}
    verdicts = _verdicts({check for own in checks.values() for check in own}, start)
    of_target = {key: [each for check in checks.get(key, ()) for each in verdicts.get(check, ())] for key in ids}
    for key, verdict in _anomaly_verdicts(sla, ids, start) if sla.require_checks else ():
        of_target[key].append(verdict)
    return {key: versions(writes[key], of_target[key]) for key in ids}


def _anomaly_verdicts(sla: Sla, ids: Collection[int], start: datetime) -> Iterator[tuple[int, CheckVerdict]]:
    """Turns the anomalies of monitors with a raised severity into verdicts, like those of failed checks."""
    tables = _tables(sla, ids)
    for anomaly in counting_anomalies(tables).exclude(ended_at__lt=start - (sla.limit or timedelta())):
        yield tables[anomaly.subject], CheckVerdict(anomaly.at, anomaly.id, True)
        if anomaly.ended_at:
            yield tables[anomaly.subject], CheckVerdict(anomaly.ended_at, anomaly.id, False)


def _tables(sla: Sla, ids: Collection[int]) -> dict[int, int]:
    """Maps each table to its target, which is the table itself or the job that writes the table."""
    return {table: job for job in ids for table in outputs(job)} if sla.on == Sla.On.JOB else {key: key for key in ids}


def _verdicts(check_ids: set[int], start: datetime) -> dict[int, list[CheckVerdict]]:
    # A check that has always passed holds no write back, so only checks that have failed are read in full.
    keys = [(key, start) for key in check_ids]
    before = latest(OutcomeRow, "quality_check_id", keys, CONTEXT, DECIDED)
    after = onward(OutcomeRow, "quality_check_id", keys, 1, "outcome = 'failed'")
    failed = [key[0] for key in keys if any(row.outcome == "failed" for row in before[key] + after[key])]
    overrides, found = severity_overrides(failed), defaultdict(list)
    for check, rows in _since(CheckVerdictRow, "quality_check_id", failed, start, DECIDED).items():
        # One pipeline run may check several partitions, and a pass on one partition does not undo another's failure.
        failing = defaultdict[int, set[str]](set)
        for row in sorted(rows, key=lambda row: row.read_at):
            serious = (overrides.get(check) or row.severity) in (Severity.ERROR, Severity.FATAL)
            partitions = failing[row.root_id]
            (partitions.add if row.outcome == "failed" and serious else partitions.discard)(row.partition)
            found[check].append(CheckVerdict(row.read_at, check, bool(partitions)))
    return {check: list({each.at: each for each in own}.values()) for check, own in found.items()}


def results_since(sla: Sla, start: datetime) -> list[CheckResult]:
    """Returns the results of checks, and of the monitors that count as checks."""
    ids = targets(sla)
    tables = {check: table for own in _checks(sla, ids).values() for check, table in own.items()}
    found = onward(OutcomeRow, "quality_check_id", [(key, start) for key in tables], where=DECIDED)
    results = [
        CheckResult(row.at, tables[check], row.outcome == "failed", check)
        for (check, _), rows in found.items()
        for row in rows
    ]
    of_monitors = monitor_results(dict.fromkeys([*ids, *_tables(sla, ids)], start))
    return results + [CheckResult(one.at, one.subject, one.failed, (one.subject, one.kind)) for one in of_monitors]
