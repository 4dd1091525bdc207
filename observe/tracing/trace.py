"""Traces a failed check or a failed job to its origin, as of the time that it failed."""

from datetime import datetime
from typing import Any

from lineage import documents
from lineage.events.facts import Definition
from lineage.events.values import EARLIEST, LATEST
from lineage.models import Dependency, Edge, Job, Output, Run
from lineage.sql.diff import sql_diff, text_diff
from lineage.storage import latest, onward, select
from observe.quality.models import Check, CheckTable, Result
from observe.quality.state import in_order
from observe.tracing import weights as w
from observe.tracing.answer import Candidate, Hop, Trace
from observe.tracing.evidence.edits import edit
from observe.tracing.history import CHECK_COLUMNS, DEPTH, INSTANT, RESULT_COLUMNS, History
from observe.tracing.leads import Finding, Place, Reading
from observe.tracing.ranking import rank
from observe.tracing.starts import breakage_starts, check_starts
from observe.tracing.wording import first_line

FAILURE_COLUMNS = f"{RESULT_COLUMNS} message partition"
BAD = "outcome IN ('failed', 'error')"
RUN_COLUMNS = "id sent_id job_id started_at at error sql_id inputs outputs"


def trace_check(check: Check, at: datetime | None = None) -> Trace:
    """Of its latest failure, or its latest up to a time. Empty if it has never failed."""
    failure = _last(Result, FAILURE_COLUMNS, "quality_check_id", check.id, at or LATEST, BAD)
    if failure is None:
        return Trace()
    history = History()
    trace, _ = trace_result(check.id, failure.at, failure.partition, history)
    if trace.candidates and trace.candidates[0].confidence != "high":
        # Bad rows can stay in a table long after their source was repaired. The first failure still shows the way.
        last_pass = _last(Result, "at", "quality_check_id", check.id, failure.at, "outcome = 'passed'")
        key = (check.id, last_pass.at if last_pass else EARLIEST)
        first = onward(Result, "at partition", "quality_check_id", [key], 1, f"outcome = '{failure.outcome}'")[key][0]
        if first.at < failure.at and not failure.partition:
            earlier, _ = trace_result(check.id, first.at, first.partition, history)
            if earlier.candidates[0].share > trace.candidates[0].share:
                return Trace(trace.at, earlier.candidates)
    return trace


def trace_result(check_id: int, at: datetime, partition: str, history: History) -> tuple[Trace, set[int]]:
    """The trace, and the datasets and jobs whose events could change it."""
    checks = select(Check, CHECK_COLUMNS, "id", [check_id])
    found = latest(Result, FAILURE_COLUMNS, "quality_check_id", [(check_id, at)], 50, BAD)[check_id, at]
    failure = next((row for row in in_order(found)[::-1] if row.partition == partition), None)
    if not checks or failure is None:
        return Trace(at), set()
    check, key = checks[0], (check_id, failure.at - INSTANT)
    passes = latest(Result, RESULT_COLUMNS, "quality_check_id", [key], DEPTH, "outcome = 'passed'")[key]
    definition = documents.load(Definition, [failure.definition_id])[failure.definition_id]
    links = sorted(select(CheckTable, "name_id dataset_id", "quality_check_id", [check_id]))
    tables = list(dict.fromkeys(link.dataset_id for link in links))
    history.subject, history.failed_tables = (check_id, failure.at), set(tables)

    read = Reading(failure.read_at, failure.at, failure.run_id)
    good = (
        Reading(passes[0].read_at, passes[0].at, passes[0].run_id)
        if passes
        else _stand_in_pass(check, definition, failure, tables)
    )
    guessed = not tables and failure.outcome == "failed"
    places = _places(_awaited_tables(check.job_id) if guessed else tables, read, good, history)

    ready = []
    if change := edit(check, failure, passes):
        ready.append((change.weight, _edited(check, failure, passes[0], change, tables, history)))
    if failure.outcome == "error":
        starts = breakage_starts(failure.message, definition.content, [check.column] if check.column else [], places)
        ready.append((w.SOURCE, _unexplained(check, failure, tables, history)))
    else:
        starts = check_starts(check, definition, failure, places, history)
        if not tables:
            starts = [(lead, weight + w.GUESSED_TABLE) for lead, weight in starts]
            ready.append((w.SOURCE, _unexplained(check, failure, tables, history)))
    candidates, seen = rank(starts, read, history, ready)
    if not passes and not definition.inferred:
        for candidate in candidates:
            candidate.good_at = None
    return Trace(failure.at, candidates), seen | {check.job_id, *tables}


def trace_job(job_id: int, at: datetime, history: History) -> tuple[Trace, set[int]]:
    run = _last(Run, RUN_COLUMNS, "job_id", job_id, at, "step = '' AND state = 'failed'")
    if run is None:
        return Trace(at), set()
    last_good = _last(Run, RUN_COLUMNS, "job_id", job_id, run.started_at, "step = '' AND state = 'completed'")
    history.subject, history.failed_tables = (job_id, at), set()
    history.catalog.load_tables([*run.inputs, *run.outputs])
    inputs, outputs = (
        [table.id for key in names if (table := history.catalog.tables.get(key))] for names in (run.inputs, run.outputs)
    )
    outputs = outputs or [edge.dataset_id for edge in select(Edge, "dataset_id", "job_id", [job_id], "writes")]

    job, read = history.job(job_id), Reading(run.started_at, run.at, run.id)
    dataset = min(map(history.dataset, outputs), key=lambda ref: ref.name, default=None)
    error = (
        f"`{job.name}` failed: {first_line(run.error)}" if run.error else f"`{job.name}` failed, and sent no error text"
    )
    own = Candidate(
        dataset=dataset,
        job=job,
        run_id=run.sent_id,
        cause="job_failure",
        confidence="high",
        summary=f"`{job.name}` failed" + (f", and left `{dataset.name}` without its new data." if dataset else "."),
        evidence=[error.removesuffix(".") + "."],
        path=[Hop(dataset, None, job)] if dataset else [],
        good_at=last_good.at if last_good else None,
        bad_at=run.at,
    )
    weight = w.SOURCE
    if last_good and run.sql_id and last_good.sql_id and (diff := _edit_of(last_good.sql_id, run.sql_id)):
        weight, own.cause, own.sql_diff = w.SQL_CHANGED_COLUMN, "code_change", diff
        own.summary = f"`{job.name}` failed after a change to its SQL."
        own.evidence.append(f"The SQL of `{job.name}` changed since its last successful run.")

    good = last_good and Reading(last_good.started_at, last_good.at, last_good.id)
    places = _places([key for key in inputs if key not in outputs], read, good, history)
    candidates, seen = rank(
        breakage_starts(run.error, documents.sql_text(run.sql_id), [], places), read, history, [(weight, own)]
    )
    for candidate in candidates:
        if candidate is not own:
            candidate.evidence.append(own.evidence[0])
            candidate.path += own.path
    return Trace(run.at, candidates), seen | {job_id}


def _edit_of(before: int, after: int) -> str | None:
    texts = documents.load(str, [before, after])
    # A script that failed midway has reported only its first statements.
    return (
        None
        if texts[before].startswith(texts[after])
        else sql_diff(*(texts[key].partition("\n;\n")[0] for key in (before, after)))
    )


def _last(model: Any, columns: str, column: str, key: int, at: datetime, where: str) -> Any:
    return max(
        latest(model, columns, column, [(key, at)], 3, where)[key, at], key=lambda row: (row.at, str(row)), default=None
    )


def _places(tables: list[int], read: Reading, good: Reading | None, history: History) -> list[Place]:
    history.catalog.load_tables(tables)
    known = history.catalog.tables
    return [Place(key, read, good) for key in dict.fromkeys(known[key].id for key in tables if key in known)]


def _stand_in_pass(check: Any, definition: Definition, failure: Any, tables: list[int]) -> Reading | None:
    """For a check with no pass on record: its task's last success, or else the time before its table's last write."""
    run = _last(Run, "id started_at at", "job_id", check.job_id, failure.read_at, "step = '' AND state = 'completed'")
    if definition.inferred and run:
        return Reading(run.started_at, run.at, run.id)
    first = onward(Result, "read_at at", "quality_check_id", [(check.id, EARLIEST)], 1, BAD)[check.id, EARLIEST][0]
    writes = latest(Output, "at", "dataset_id", [(table, first.read_at) for table in tables], 2, "written")
    earlier = [rows[0].at - INSTANT for rows in writes.values() if len(rows) == 2]
    return Reading(min(earlier), min(earlier)) if earlier else None


def _awaited_tables(job_id: int) -> list[int]:
    """A check that names no table most likely read what the jobs before it wrote."""
    jobs = {job_id, *(row.parent_id for row in select(Job, "parent_id", "id", [job_id]) if row.parent_id)}
    upstream = {row.upstream_id for row in select(Dependency, "upstream_id", "job_id", jobs)}
    return sorted({edge.dataset_id for edge in select(Edge, "dataset_id", "job_id", upstream, "writes")})[:20]


def _about_check(check: Any, failure: Any, tables: list[int], history: History, **fields: Any) -> Candidate:
    run, dataset = history.run(failure.run_id), history.dataset(tables[0]) if tables else None
    return Candidate(
        dataset=dataset,
        column=check.column or None,
        job=history.job(check.job_id),
        run_id=run.sent_id if run else None,
        path=[Hop(dataset, check.column or None, None, "failed")] if dataset else [],
        bad_at=failure.at,
        **fields,
    )


def _edited(
    check: Any, failure: Any, last_pass: Any, change: Finding, tables: list[int], history: History
) -> Candidate:
    return _about_check(
        check,
        failure,
        tables,
        history,
        cause="check_change",
        confidence="high",
        summary=f"`{check.name}` fails because it was edited"
        + ("; the data has not changed." if change.weight == w.EDIT_EXPLAINS else "."),
        evidence=[change.sentence],
        sql_diff=text_diff(*change.sql) if change.sql else None,
        good_at=last_pass.at,
    )


def _unexplained(check: Any, failure: Any, tables: list[int], history: History) -> Candidate:
    if failure.outcome == "error":
        summary = f"`{check.name}` could not run."
        reason = (
            f"`{check.name}` could not run: {first_line(failure.message)}"
            if failure.message
            else f"`{check.name}` could not run, and its tool sent no reason"
        )
        return _about_check(
            check,
            failure,
            tables,
            history,
            cause="job_failure",
            confidence="high",
            summary=summary,
            evidence=[reason.removesuffix(".") + "."],
        )
    return _about_check(
        check,
        failure,
        tables,
        history,
        cause="bad_data",
        confidence="low",
        summary=f"`{check.name}` failed, and its events do not say which table it read.",
        evidence=["The evidence is thin: with no table, there is no path to follow."],
        suggestion="Have the task report its table, through `inlets` or the client package.",
    )
