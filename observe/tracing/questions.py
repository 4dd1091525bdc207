"""Turns a failed check, a failed job or an anomaly into a question that a walk can answer."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from django.utils import timezone
from msgspec.structs import replace

from lineage.events.datasets import column_key
from lineage.events.facts import UNIT_TEST, Definition
from lineage.events.labels.marks import opening, quoted
from lineage.events.producers import producer_named
from lineage.events.values import EARLIEST, LATEST
from lineage.store import documents
from lineage.store.bulk import latest, onward, select, select_ids
from lineage.store.models import Dependency, Edge, Job, Name
from lineage.store.rows import datasets_of
from observe.monitors.downtime import excused_anomalies
from observe.monitors.models import Anomaly, Downtime
from observe.monitors.terms import MonitorKind
from observe.quality.rows import CheckTableRow, in_order
from observe.tracing import breakages
from observe.tracing.answer import Candidate, Cause, Hop
from observe.tracing.defects import defect_of_column, defects_found, finds_gaps
from observe.tracing.errors import differing_column
from observe.tracing.evidence import Evidence, edits
from observe.tracing.failed_runs import COMPLETED, Ready, failed_run, runs_of, table_reads
from observe.tracing.history import DEPTH, History
from observe.tracing.hypotheses import Defect, Hypothesis, Reading, TableRead
from observe.tracing.inlined import follow_models, inlined_model, model_id, readers_of
from observe.tracing.outage import outage
from observe.tracing.rows import CheckRow, ResultRow, Write
from observe.tracing.starts import check_starts
from observe.tracing.state import HORIZON, INSTANT
from observe.tracing.steps import Lead
from observe.tracing.wording import first_line

BAD = "outcome IN ('failed', 'error')"
UNSEEN_GAP = timedelta(hours=36)


class Question(NamedTuple):
    subject: int  # This is the id of the check, job or monitor.
    read: Reading
    starts: list[Lead]
    ready: list[Ready]
    tables: list[int]  # The check reads these tables, or the job writes them.
    job_id: int
    has_passed: bool
    anomaly: str = ""  # This is what a monitor saw, which every candidate gives as evidence.
    context: str = ""  # Every candidate gives this as evidence too.
    consulted: tuple[int, ...] = ()  # Events about these further subjects could change the question.
    cutoff: datetime = LATEST  # Nothing that happened later is evidence, even within the horizon.
    downtime: Downtime | None = None  # The overdue write was due in this downtime, so its event may have been lost.

    @property
    def until(self) -> datetime:
        """Events up to this time can change the answer."""
        return min(self.read.end + HORIZON, self.cutoff)


class FailedResult(NamedTuple):
    """Stands for a check's last failure in one partition, up to a time."""

    check_id: int
    at: datetime
    partition: str
    cutoff: datetime = LATEST


def ask_of_result(check_id: int, at: datetime, partition: str, history: History) -> Question | None:
    return ask_of_results([key := FailedResult(check_id, at, partition)], history).get(key)


def ask_of_results(wanted: Collection[FailedResult], history: History) -> dict[FailedResult, Question]:
    """Leaves out the failures whose check or result is no longer stored."""
    checks = {check.id: check for check in select(CheckRow, "id", {one.check_id for one in wanted})}
    found = latest(ResultRow, "quality_check_id", {one[:2] for one in wanted}, 50, BAD)
    failures = {
        one: row
        for one in wanted
        if one.check_id in checks
        for row in in_order(found[one[:2]])
        if row.partition == one.partition
    }
    before = {one: (one.check_id, row.at - INSTANT) for one, row in failures.items()}
    passes = latest(ResultRow, "quality_check_id", set(before.values()), DEPTH, "outcome = 'passed'")
    last_passes = [rows[0] for rows in passes.values() if rows]
    definitions = documents.load(Definition, (row.definition_id for row in (*failures.values(), *last_passes)))
    tables = defaultdict[int, list[int]](list)
    for link in sorted(select(CheckTableRow, "quality_check_id", checks), key=attrgetter("name_id")):
        tables[link.quality_check_id].append(link.dataset_id)
    history.catalog.load_tables(every := {key for own in tables.values() for key in own})
    history.targets.models(every)
    history.load(readers_of, every)
    return {
        one: _ask_of_failure(
            checks[one.check_id],
            row,
            passes[before[one]],
            definitions,
            list(dict.fromkeys(tables[one.check_id])),
            one.cutoff,
            history,
        )._replace(cutoff=one.cutoff)
        for one, row in failures.items()
    }


def _ask_of_failure(
    check: CheckRow,
    failure: ResultRow,
    passes: list[ResultRow],
    definitions: Mapping[int, Definition],
    tables: list[int],
    cutoff: datetime,
    history: History,
) -> Question:
    check_id, read = check.id, Reading.by_check(failure)
    definition = definitions.get(failure.definition_id, Definition())
    if definition.kind == UNIT_TEST and failure.outcome == "failed" and tables:
        broken = _broken_model(check, failure, passes, tables[0], history)
        return Question(check_id, read, [], [(None, broken)], tables, check.job_id, bool(passes))
    replaced = None if passes else edits.of_replaced_check(check, min(failure.at + HORIZON, cutoff), tables, history)
    passes = replaced.passes if replaced else passes
    good = Reading.by_check(passes[0]) if passes else _stand_in_pass(check, definition, failure, tables)
    if passes and finds_gaps(check):
        # A missing day is no gap until a later day arrives, so the last pass says nothing of the days just before it.
        key = (check_id, passes[0].at - UNSEEN_GAP)
        earlier = latest(ResultRow, "quality_check_id", [key], 1, "outcome = 'passed'")[key]
        good = Reading.by_check((earlier or passes)[-1])
    guessed = not tables and failure.outcome == "failed"
    consulted = sorted(datasets_of(definition.also_reads).values())
    reads = table_reads(_awaited_tables(check.job_id) if guessed else tables + consulted, read, good, history)

    ready: list[Ready] = []
    about = partial(_about_check, check, failure, tables, history)
    if failure.outcome == "error":
        why = f": {first_line(failure.message)}" if failure.message else ", and its tool sent no reason"
        own = about("job_failure", "could not run.", f"{quoted(check)} could not run{why}".removesuffix(".") + ".")
        query = breakages.Query(definition.content, "", reads)
        starts = breakages.missing_columns(failure.message, query, [check.column] if check.column else [])
        case, leads = _why_it_could_not_run(check, failure.message, query, history) if passes else (None, [])
        starts += leads
        ready.append((case, replace(own, confidence="low") if case else own))
    else:
        starts = check_starts(check, definition, defects_found(check, failure), reads, history)
        if not tables:
            starts = [(sought, (*step, "guessed_table")) for sought, step in starts]
            thin = "The evidence is thin: with no table, there is no path to follow."
            unplaced = about("bad_data", "failed, and its events do not say which table it read.", thin)
            advice = "Have the task report its table, through `inlets` or the client package."
            ready.append((None, replace(unplaced, confidence="low", suggestion=advice)))

    passed = definitions.get(passes[0].definition_id, Definition()) if passes else Definition()
    searched = dict.fromkeys(sought.table for sought, _ in starts)
    found = {table: inlined_model(table, definition.content, passed.content, history) for table in searched}
    models = {table: model for table, model in found.items() if model}
    starts, model_edits = follow_models(starts, models, history.job(check.job_id), history) if models else (starts, [])
    # A check's SQL includes that of its inlined models, so an edit to one of those looks like an edit to the check.
    edit = replaced.edit if replaced else edits.of_check(check, failure, passes)
    if edit and not any(model.diff for model in models.values()):
        ending = "; the data has not changed." if edit.kind is edits.EXPLAINS else "."
        edited = about("check_change", f"fails because it was edited{ending}", edit.sentence)
        edited.sql_diff, edited.good_at = edit.sql_diff, passes[0].at
        # A name has lost the signs of its arguments, so it does not show that the check became stricter.
        ready.insert(0, (edit, replace(edited, confidence="low") if replaced else edited))
    context = " ".join(model.sentence for model in models.values())
    watched = tuple(model_id(table.dataset_id, history) for table in searched if check.tool == "dbt")
    has_passed = bool(passes) or definition.inferred
    ready += model_edits
    return Question(check_id, read, starts, ready, tables, check.job_id, has_passed, context=context, consulted=watched)


def _why_it_could_not_run(
    check: CheckRow, error: str, query: breakages.Query, history: History
) -> tuple[Evidence | None, list[Lead]]:
    """Gives the case against a check that used to run, and the leads to its inputs. Many errors give neither."""
    if leads := breakages.named_by(error, query, history):
        return Evidence(edits.BAD_INPUT, None), leads
    if error or not producer_named(check.tool).unreported:
        return None, []
    own: list[Lead] = [(Hypothesis(table, column_key(check.column), "altered"), ()) for table in query.reads]
    return Evidence(edits.NO_ERROR, None), own * bool(check.column) + breakages.guessed(query, True, history)


def _broken_model(
    check: CheckRow, failure: ResultRow, passes: list[ResultRow], table: int, history: History
) -> Candidate:
    """Blames the model of a failed unit test."""
    dataset = history.dataset(table)
    write = next(iter(latest(Write, "dataset_id", [(table, failure.at)])[table, failure.at]), None)
    column = differing_column(failure.message)
    return Candidate(
        dataset=dataset,
        column=column,
        whole_rows=True,  # The test's few rows do not show what else the SQL gets wrong.
        job=history.job(write.job_id if write else check.job_id),
        cause="code_change",
        confidence="high",
        summary=f"The SQL of `{dataset.name}` does not give the rows that its unit test `{check.name}` expects.",
        evidence=["A unit test runs on fixed rows, so no data is at fault: the model's SQL or the test is wrong."],
        path=[Hop(dataset, column, None, "failed")],
        has_table=write is not None,
        good_at=passes[0].at if passes else None,
        bad_at=failure.at,
    )


def ask_of_job(job_id: int, at: datetime, history: History, cutoff: datetime = LATEST) -> Question | None:
    run = next(iter(runs_of(job_id, at, "step = '' AND state = 'failed'")), None)
    return run and Question(job_id, *failed_run(job_id, run, history), job_id, has_passed=True, cutoff=cutoff)


def _stand_in_pass(check: CheckRow, definition: Definition, failure: ResultRow, tables: list[int]) -> Reading | None:
    """A check that has never passed takes its task's last success for a pass, or the time before the last write."""
    run = next(iter(runs_of(check.job_id, failure.read_at, COMPLETED)), None)
    if definition.inferred and run:
        # A run that checks what it has itself just written reads it at the end.
        return Reading(run.started_at if set(tables).isdisjoint(run.outputs) else run.at, run.at, run.id)
    first = onward(ResultRow, "quality_check_id", [(check.id, EARLIEST)], 1, BAD)[check.id, EARLIEST][0]
    writes = latest(Write, "dataset_id", [(table, first.read_at) for table in tables], 2, "written")
    earlier = [rows[0].at - INSTANT for rows in writes.values() if len(rows) == 2]
    return Reading(min(earlier), min(earlier)) if earlier else None


def _awaited_tables(job_id: int) -> list[int]:
    """A check that names no table most likely read what the jobs before it wrote."""
    jobs = {job_id, *select_ids(Job, "parent_id", "id", [job_id])}
    upstream = select_ids(Dependency, "upstream_id", "job_id", jobs)
    return sorted(select_ids(Edge, "dataset_id", "job_id", upstream, "writes"))[:20]


def _about_check(
    check: CheckRow, failure: ResultRow, tables: list[int], history: History, cause: Cause, summary: str, evidence: str
) -> Candidate:
    """Blames the check itself. `summary` is the rest of a sentence that begins with the check's name."""
    run, dataset = history.run(failure.run_id), history.dataset(tables[0]) if tables else None
    return Candidate(
        dataset=dataset,
        column=check.column or None,
        job=history.job(check.job_id),
        run_id=run.sent_id if run else None,
        cause=cause,
        confidence="high",
        summary=f"{quoted(check)} {summary}",
        evidence=[evidence],
        path=[Hop(dataset, check.column or None, None, "failed")] if dataset else [],
        bad_at=failure.at,
    )


def ask_of_anomaly(anomaly: Anomaly, history: History) -> Question:
    run_id = None if anomaly.kind == MonitorKind.FRESHNESS else anomaly.run_id
    at = anomaly.seen_at or anomaly.at
    read, good = Reading(at, at, run_id), Reading(anomaly.good_at, anomaly.good_at)
    starts: list[Lead] = []
    ready: list[Ready] = []
    if anomaly.silent_namespace or anomaly.silent_job_id:
        ready.append((None, _outage(anomaly, history)))
    elif anomaly.dataset_id is None:
        ready.append((None, _slow_run(anomaly, history)))
    elif anomaly.figure:
        column, defect = defect_of_column(anomaly)
        tables = table_reads([_children(anomaly) or anomaly.dataset_id], read, good, history)
        starts = [(Hypothesis(table, column, defect), ()) for table in tables]
    else:
        starts = _anomaly_starts(anomaly, table_reads([anomaly.dataset_id], read, good, history), history)
    subject = anomaly.check_id or anomaly.monitor_id
    question = Question(subject, read, starts, ready, [], anomaly.job_id or 0, True, anomaly=anomaly.sentence)
    excuse = excused_anomalies([anomaly], timezone.now()).get(anomaly)
    return question._replace(downtime=excuse.downtime) if excuse else question


def _children(anomaly: Anomaly) -> int | None:
    """Where rows lack their children, the trace starts at the table of the children."""
    if not (anomaly.related and anomaly.dataset_id):
        return None
    namespaces = Name.objects.filter(dataset=anomaly.dataset_id).values("namespace_id")
    names = Name.objects.filter(namespace_id__in=namespaces, name=anomaly.related)
    return names.values_list("dataset", flat=True).first()


def _anomaly_starts(anomaly: Anomaly, reads: list[TableRead], history: History) -> list[Lead]:
    is_low = anomaly.actual is not None and anomaly.low is not None and anomaly.actual < anomaly.low
    defects: dict[str, Defect] = {
        MonitorKind.FRESHNESS: "stale",
        MonitorKind.VOLUME: "lost" if is_low else "extra",
        MonitorKind.SCHEMA: "unknown",
        MonitorKind.NULLS: "nulls",
        MonitorKind.VALUE: "low" if is_low else "high",
    }
    defect = defects[anomaly.kind]
    if anomaly.kind == MonitorKind.VALUE and (checks := select(CheckRow, "id", [anomaly.check_id or 0])):
        return check_starts(checks[0], Definition(content=checks[0].content), (defect,), reads, history)
    column = None if anomaly.kind == MonitorKind.VOLUME else anomaly.column or None
    return [(Hypothesis(table, column, defect), ()) for table in reads]


def _outage(anomaly: Anomaly, history: History) -> Candidate:
    dag = history.job(anomaly.silent_job_id) if anomaly.silent_job_id else None
    sign = "Tables that do not depend on each other are overdue"
    return outage(dag, anomaly.silent_namespace, sign, anomaly.good_at, anomaly.at)


def _slow_run(anomaly: Anomaly, history: History) -> Candidate:
    job, run = history.job(anomaly.subject), history.run(anomaly.run_id or 0)
    return Candidate(
        dataset=None,
        job=job,
        run_id=run.sent_id if run else None,
        cause="stale",
        confidence="high",
        summary=f"{opening(job)} ran far longer than usual.",
        evidence=[],
        good_at=anomaly.good_at,
        bad_at=anomaly.at,
    )
