"""Reads the facts that an SLA is judged on, and no further back than the judgement needs."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import Any

from lineage.store.bulk import latest, onward, select
from lineage.store.models import Edge, Name, Output, Run
from observe.quality.models import Check, CheckTable, Override, Result
from observe.quality.terms import CheckStatus, Severity
from observe.slas.judging.runs import JobRun
from observe.slas.judging.versions import Verdict, Version, Write, versions
from observe.slas.models import Sla

RUN = "id state started_at ended_at will_retry nominal_start nominal_end"
RESULT = "read_at root_id partition outcome severity"
WHOLE_RUN = "step = ''"
COMPLETED = "step = '' AND state = 'completed'"
DECIDED = "outcome IN ('passed', 'failed') AND NOT will_retry"
# Rows from before the start, which say how things stood then.
CONTEXT = 5


def targets(sla: Sla) -> list[int]:
    """The ids of its job, or of its datasets as they are merged now."""
    if sla.on == Sla.On.JOB and sla.subject:
        return [sla.subject]
    names = sla.dataset_names()
    known = dict(select(Name, "id dataset_id", "id", names))
    return sorted({known.get(key, key) for key in names})


def writers(dataset_ids: Collection[int]) -> dict[int, list[int]]:
    """The jobs that write each dataset, the most recent first."""
    found = defaultdict(list)
    edges = select(Edge, "dataset_id job_id last_seen", "dataset_id", dataset_ids, "writes")
    for edge in sorted(edges, key=lambda edge: edge.last_seen, reverse=True):
        found[edge.dataset_id].append(edge.job_id)
    return found


def outputs(job_id: int) -> list[int]:
    return sorted({edge.dataset_id for edge in select(Edge, "dataset_id", "job_id", [job_id], "writes")})


def jobs(sla: Sla) -> list[int]:
    """Its job, or those that write its datasets."""
    if sla.on == Sla.On.JOB:
        return targets(sla)
    return sorted({job for found in writers(targets(sla)).values() for job in found})


def _since(
    model: Any, columns: str, column: str, ids: Collection[int], start: datetime, where: str, context: int = CONTEXT
) -> dict[int, Any]:
    keys = [(key, start) for key in ids]
    before, after = (
        latest(model, columns, column, keys, context, where),
        onward(model, columns, column, keys, where=where),
    )
    return {key[0]: list({row: row for row in before[key][::-1] + after[key]}.values()) for key in keys}


def _attempts(rows: list[Any]) -> list[JobRun]:
    failed = (Run.State.FAILED, Run.State.ABORTED)
    found = [
        JobRun(
            row.id,
            row.started_at,
            row.ended_at,
            row.state in failed,
            row.will_retry,
            row.nominal_end or row.nominal_start,
        )
        for row in rows
    ]
    return sorted(found, key=lambda run: (run.start, run.id))


def runs_since(job_ids: Collection[int], start: datetime) -> dict[int, list[JobRun]]:
    return {job: _attempts(rows) for job, rows in _since(Run, RUN, "job_id", job_ids, start, WHOLE_RUN).items()}


def recent_runs(job_ids: Collection[int], moment: datetime, count: int) -> dict[int, list[JobRun]]:
    """As they stood at that moment."""
    keys = [(job, moment) for job in job_ids]
    before = latest(Run, RUN, "job_id", keys, count, WHOLE_RUN)
    after = onward(Run, RUN, "job_id", keys, CONTEXT, WHOLE_RUN)
    found = {}
    for key in keys:
        runs = _attempts(list({row.id: row for row in before[key] + after[key] if row.started_at <= moment}.values()))
        found[key[0]] = [run if run.end and run.end <= moment else JobRun(run.id, run.start, None) for run in runs]
    return found


def writes_since(sla: Sla, ids: Collection[int], start: datetime, context: int = CONTEXT) -> dict[int, list[Write]]:
    if sla.on == Sla.On.JOB:
        runs = _since(Run, "at nominal_start nominal_end", "job_id", ids, start, COMPLETED, context)
        return {key: [Write(r.at, r.at, r.nominal_end or r.nominal_start) for r in rows] for key, rows in runs.items()}
    found = _since(
        Output, "started_at at streaming nominal_start nominal_end", "dataset_id", ids, start, "written", context
    )
    return {
        key: [Write(r.started_at if r.streaming else r.at, r.at, r.nominal_end or r.nominal_start) for r in rows]
        for key, rows in found.items()
    }


def _checks(sla: Sla, ids: Collection[int]) -> dict[int, dict[int, int]]:
    """For each target, the checks that are not retired, each with its table."""
    found: dict[int, dict[int, int]] = {key: {} for key in ids}
    for key in ids if sla.on == Sla.On.JOB else ():
        own = Check.objects.filter(job_id=key).exclude(status=CheckStatus.RETIRED)
        found[key] = {check: table or key for check, table in own.values_list("id", "dataset_id")}
    tables = (
        {table: job for job in ids for table in outputs(job)} if sla.on == Sla.On.JOB else {key: key for key in ids}
    )
    links = CheckTable.objects.filter(dataset_id__in=tables).exclude(quality_check__status=CheckStatus.RETIRED)
    for check, table in links.values_list("quality_check_id", "dataset_id"):
        found[tables[table]][check] = table
    return found


def versions_since(sla: Sla, start: datetime) -> dict[int, list[Version]]:
    ids = targets(sla)
    writes = writes_since(sla, ids, start)
    checks = _checks(sla, ids) if sla.require_checks else {}
    verdicts = _verdicts({check for own in checks.values() for check in own}, start)
    return {
        key: versions(writes[key], (each for check in checks.get(key, ()) for each in verdicts.get(check, ())))
        for key in ids
    }


def _verdicts(check_ids: set[int], start: datetime) -> dict[int, list[Verdict]]:
    # A check that has only passed changes nothing, and most have.
    keys = [(key, start) for key in check_ids]
    before = latest(Result, "outcome", "quality_check_id", keys, CONTEXT, DECIDED)
    after = onward(Result, "outcome", "quality_check_id", keys, 1, "outcome = 'failed'")
    troubled = [key[0] for key in keys if any(row.outcome == "failed" for row in before[key] + after[key])]
    overrides, found = dict(select(Override, "id severity", "id", troubled)), defaultdict(list)
    for check, rows in _since(Result, RESULT, "quality_check_id", troubled, start, DECIDED).items():
        # One pipeline run may check several partitions, and a pass on one does not undo a failure on another.
        failing = defaultdict[int, set[str]](set)
        for row in sorted(rows, key=lambda row: row.read_at):
            serious = (overrides.get(check) or row.severity) in (Severity.ERROR, Severity.FATAL)
            partitions = failing[row.root_id]
            (partitions.add if row.outcome == "failed" and serious else partitions.discard)(row.partition)
            found[check].append(Verdict(row.read_at, check, bool(partitions)))
    return {check: list({each.at: each for each in own}.values()) for check, own in found.items()}


def results_since(sla: Sla, start: datetime) -> list[tuple[datetime, int, bool]]:
    """Each is a time, a table and whether the check failed."""
    tables = {check: table for own in _checks(sla, targets(sla)).values() for check, table in own.items()}
    found = onward(Result, "at outcome", "quality_check_id", [(key, start) for key in tables], where=DECIDED)
    return [(row.at, tables[check], row.outcome == "failed") for (check, _), rows in found.items() for row in rows]
