"""Makes the case against a failed run itself, and finds where else its failure may have begun."""

from datetime import datetime
from typing import NamedTuple

from lineage.events.labels.marks import opening, words
from lineage.events.producers import producer_named
from lineage.store import documents
from lineage.store.bulk import latest, select_ids
from lineage.store.models import Edge, Job, Output
from observe.tracing import breakages
from observe.tracing.answer import Candidate, Hop, Ref
from observe.tracing.errors import WORD
from observe.tracing.evidence import Evidence, edits
from observe.tracing.history import DEPTH, History
from observe.tracing.hypotheses import Reading, ReadWindow, TableRead
from observe.tracing.rows import RunRow, Write
from observe.tracing.skipped import skipped_models
from observe.tracing.steps import Lead
from observe.tracing.wording import first_line

COMPLETED = "step = '' AND state = 'completed'"
SHARED_JOB_DEPTH = 200  # Where one job runs in several targets or as a mapped task, this many runs are searched.

Ready = tuple[Evidence | None, Candidate]  # This candidate needs no walk. It comes with the evidence for it, if any.


class FailedRun(NamedTuple):
    read: Reading
    starts: list[Lead]
    ready: list[Ready]  # The first is the run itself.
    outputs: list[int]


def runs_of(job_id: int, at: datetime, where: str, count: int = 1) -> list[RunRow]:
    return latest(RunRow, "job_id", [(job_id, at)], count, where)[job_id, at]


def table_reads(tables: list[int], read: Reading, good: Reading | None, history: History) -> list[TableRead]:
    return [TableRead(key, ReadWindow((read,), good)) for key in _datasets(tables, history)]


def _datasets(name_ids: list[int], history: History) -> list[int]:
    history.catalog.load_tables(name_ids)
    return list(dict.fromkeys(table.id for key in name_ids if (table := history.catalog.tables.get(key))))


def failed_run(job_id: int, run: RunRow, history: History) -> FailedRun:
    earlier = runs_of(job_id, run.started_at, COMPLETED, SHARED_JOB_DEPTH if run.target or run.is_mapped else DEPTH)
    earlier = [one for one in earlier if one.target == run.target]
    completed = [one for one in earlier if not run.is_mapped or one.map_index == run.map_index][:DEPTH]
    last_good = next(iter(completed), None)
    history.catalog.load_tables([*run.inputs, *run.outputs])
    # A run can fail after it has written some of its tables.
    built = select_ids(Output, "dataset_id", "run_id", [run.id], "written AND NOT streaming")
    outputs = set(_datasets(run.outputs, history)) - built
    outputs = outputs or select_ids(Edge, "dataset_id", "job_id", [job_id], "writes") - built

    job, read = history.job(job_id), Reading(run.started_at, run.at, run.id)
    own = _own_candidate(job, run, outputs, history)
    own.good_at = last_good.at if last_good else None
    good = last_good and Reading(last_good.started_at, last_good.at, last_good.id)
    reads = table_reads([key for key in _datasets(run.inputs, history) if key not in outputs], read, good, history)
    dialect, is_view = _last_build(own.dataset, run.at, history)
    query = breakages.Query(documents.sql_text(run.sql_id), dialect, reads)
    tools = [] if run.error else Job.objects.filter(id=job_id).values_list("integration", flat=True)
    unreported = next((producer_named(tool).unreported for tool in tools), "")

    # The tasks of a mapped task's next run may come in another order, so the SQL of any of them is no edit.
    is_known = run.is_mapped and any(one.sql_id == run.sql_id for one in earlier)
    edit = None if is_known else edits.of_job(words(job), run, completed)
    if edit and last_good and breakages.is_beside(run.error, documents.sql_text(last_good.sql_id), query):
        own.background.append(f"{edit.sentence[:-1]}, but not in a way that accounts for the failure.")
        edit = None
    starts, case, others = breakages.missing_columns(run.error, query, []), edit, list[Ready]()
    if edit:
        own.cause, own.sql_diff = "code_change", edit.sql_diff
        own.summary = f"{opening(job)} failed after a change to its SQL."
        own.evidence.append(edit.sentence)
        # Bad values can stop any SQL, but a column that an edit began to read may never have been there.
        starts += [lead for lead in breakages.named_by(run.error, query, history) if lead[0].defect != "altered"]
    elif named := breakages.named_by(run.error, query, history):
        # SQL that has never run may well be wrong itself.
        starts, case = starts + named, Evidence(edits.BAD_INPUT, None) if last_good else None
        own.confidence = "low"
    if unreported and not (run.inputs or run.outputs):
        own.evidence.append(unreported)
        own.confidence = "low"  # The fault lies in some part of the run, and nothing says which.
        others = skipped_models(run, last_good, history) if last_good else []
    elif unreported and last_good and reads:
        starts += breakages.guessed(query, not is_view, history)
        case, own.confidence = edit or Evidence(edits.VIEW_FAILED if is_view else edits.NO_ERROR, None), "low"
    return FailedRun(read, starts, [(case, own), *others], sorted(outputs))


def _own_candidate(job: Ref, run: RunRow, outputs: set[int], history: History) -> Candidate:
    # Of several tables, the error may name the one that failed.
    said, tables = set(WORD.findall(first_line(run.error).lower())), map(history.dataset, outputs)
    dataset = min(tables, key=lambda ref: (ref.name.lower().rpartition(".")[2] not in said, ref.name), default=None)
    error = f"{opening(job)} failed" + (f": {first_line(run.error)}" if run.error else ", and sent no error text")
    return Candidate(
        dataset=dataset,
        job=job,
        run_id=run.sent_id,
        cause="job_failure",
        confidence="high",
        summary=f"{opening(job)} failed" + (f", and left `{dataset.name}` without its new data." if dataset else "."),
        evidence=[error.removesuffix(".") + "."],
        path=[Hop(dataset, None, job)] if dataset else [],
        bad_at=run.at,
    )


def _last_build(dataset: Ref | None, at: datetime, history: History) -> tuple[str, bool]:
    """Gives the dialect of the SQL that last made this table, and tells whether it made a view."""
    keys = [(int(dataset.id), at)] if dataset else []
    for writes in latest(Write, "dataset_id", keys, 1, "written").values():
        for write in writes:
            history.catalog.load_recipes([write.recipe_id])
            recipe = history.catalog.recipe(write.recipe_id)
            return recipe.dialect, recipe.mode == "view"
    return "", False
