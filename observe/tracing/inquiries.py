"""Turns a failed check or a failed job into a question that a walk can answer."""

from datetime import datetime
from typing import Any, NamedTuple

from lineage.events.facts import Definition
from lineage.events.values import EARLIEST
from lineage.sql.diff import sql_diff, text_diff
from lineage.store import documents
from lineage.store.bulk import latest, onward, select
from lineage.store.models import Dependency, Edge, Job, Output, Run
from observe.quality.models import Check, CheckTable, Result
from observe.quality.rows import in_order
from observe.tracing import weights as w
from observe.tracing.answer import Candidate, Hop
from observe.tracing.evidence.edits import edit
from observe.tracing.history import CHECK_COLUMNS, DEPTH, INSTANT, RESULT_COLUMNS, History
from observe.tracing.leads import Finding, Place, Reading
from observe.tracing.starts import breakage_starts, check_starts
from observe.tracing.walk import Starts
from observe.tracing.wording import first_line

FAILURE_COLUMNS = f"{RESULT_COLUMNS} message partition"
BAD = "outcome IN ('failed', 'error')"
RUN_COLUMNS = "id sent_id job_id started_at at error sql_id inputs outputs"


class Inquiry(NamedTuple):
    subject: int  # the check or job
    read: Reading
    starts: Starts
    ready: list[tuple[float, Candidate]]  # candidates that need no walk, each with its weight
    tables: list[int]  # that the check reads, or the job writes
    job_id: int
    has_passed: bool


def ask_of_result(check_id: int, at: datetime, partition: str, history: History) -> Inquiry | None:
    checks = select(Check, CHECK_COLUMNS, "id", [check_id])
    found = latest(Result, FAILURE_COLUMNS, "quality_check_id", [(check_id, at)], 50, BAD)[check_id, at]
    failure = next((row for row in in_order(found)[::-1] if row.partition == partition), None)
    if not checks or failure is None:
        return None
    check, key = checks[0], (check_id, failure.at - INSTANT)
    passes = latest(Result, RESULT_COLUMNS, "quality_check_id", [key], DEPTH, "outcome = 'passed'")[key]
    definition = documents.load(Definition, [failure.definition_id]).get(failure.definition_id, Definition())
    links = sorted(select(CheckTable, "name_id dataset_id", "quality_check_id", [check_id]))
    tables = list(dict.fromkeys(link.dataset_id for link in links))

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
    has_passed = bool(passes) or definition.inferred
    return Inquiry(check_id, read, starts, ready, tables, check.job_id, has_passed)


def ask_of_job(job_id: int, at: datetime, history: History) -> Inquiry | None:
    run = last_row(Run, RUN_COLUMNS, "job_id", job_id, at, "step = '' AND state = 'failed'")
    if run is None:
        return None
    last_good = last_row(Run, RUN_COLUMNS, "job_id", job_id, run.started_at, "step = '' AND state = 'completed'")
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
    starts = breakage_starts(run.error, documents.sql_text(run.sql_id), [], places)
    return Inquiry(job_id, read, starts, [(weight, own)], outputs, job_id, has_passed=True)


def _edit_of(before: int, after: int) -> str | None:
    texts = documents.load(str, [before, after])
    # A script that failed midway has reported only its first statements.
    return (
        None
        if texts[before].startswith(texts[after])
        else sql_diff(*(texts[key].partition("\n;\n")[0] for key in (before, after)))
    )


def last_row(model: Any, columns: str, column: str, key: int, at: datetime, where: str) -> Any:
    return next(iter(latest(model, columns, column, [(key, at)], 1, where)[key, at]), None)


def _places(tables: list[int], read: Reading, good: Reading | None, history: History) -> list[Place]:
    history.catalog.load_tables(tables)
    known = history.catalog.tables
    return [Place(key, read, good) for key in dict.fromkeys(known[key].id for key in tables if key in known)]


def _stand_in_pass(check: Any, definition: Definition, failure: Any, tables: list[int]) -> Reading | None:
    """For a check with no pass on record: its task's last success, or else the time before its table's last write."""
    run = last_row(
        Run, "id started_at at", "job_id", check.job_id, failure.read_at, "step = '' AND state = 'completed'"
    )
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
