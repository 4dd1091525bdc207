"""Runs the whole inquiry into one failure, and gives a finding for each source and each edit that it could judge."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from lineage.core.names import DatasetName
from lineage.events.facts import Definition
from lineage.graph.walk import walk
from lineage.sql.analysis import analyse
from lineage.sql.flow import same_table
from lineage.sql.rebuilt.queries import rebuild
from lineage.store import documents
from lineage.store.bulk import latest
from observe.common.wording import counted
from observe.tracing.answer import Finding
from observe.tracing.errors import refuses_rows
from observe.tracing.evidence import followed
from observe.tracing.following import failing as failures
from observe.tracing.following.failing import Failing
from observe.tracing.following.inquiry import Inquiry
from observe.tracing.following.replay import Replay
from observe.tracing.following.routes import Stop, follow
from observe.tracing.following.segments import shared_segment
from observe.tracing.following.sources import data_finding, schema_finding
from observe.tracing.history import History
from observe.tracing.questions import Question
from observe.tracing.rows import CheckRow, FailedCheck, ResultRow, Write
from observe.warehouses.errors import NoAnswerError
from observe.warehouses.finder import Finder

DEPTH, MOST_TABLES = 30, 300
MENDED = "no row fails the check any more"


class Opened(NamedTuple):
    inquiry: Inquiry
    failing: Failing


def open_check(
    question: Question, failed: FailedCheck, history: History, finder: Finder, depth: int = DEPTH
) -> Opened | None:
    """Finds a check's failing rows. Gives None if no connection has its tables, or the check says too little."""
    content = content_of(failed.result)
    known = [*question.tables, *(sought.table.dataset_id for sought, _ in question.starts)]
    reads = list(dict.fromkeys([*_tables_named(content, known, history), *known]))
    if not (question.starts and question.tables and (inquiry := _inquiry(reads, history, finder, depth))):
        return None
    window, readable = question.starts[0][0].table.window, [key for key in reads if key in inquiry.tables]
    failing = failures.of_check(failed.check, failed.result, content, readable, window, inquiry)
    inquiry.raise_outage()
    return failing and Opened(inquiry, failing)


def follow_check(
    question: Question, failed: FailedCheck, history: History, finder: Finder, proofs: Sequence[Finding] = ()
) -> list[Finding]:
    if not (opened := open_check(question, failed, history, finder)):
        return []
    inquiry, failing = opened
    inquiry.proved = [proof.key[:2] for proof in proofs]
    if failing.selects_rows and not failing.rows:
        return [inquiry.finding(followed.FAILING_ROWS, ((question.tables[0], None),), MENDED, share=0.0)]
    found = _failing_rows(failing, "the check fails on", inquiry)
    with suppress(NoAnswerError):
        if edit := _check_edit(question, failed.check, failed.result, failing, inquiry):
            return [*found, edit]
    return found + _upstream(failing, inquiry, data_matters=True)


def follow_job(question: Question, history: History, finder: Finder) -> list[Finding]:
    """A job fails on a change of schema upstream or, if the database refused its rows, on bad data."""
    run, keys = history.run(question.read.run_id or 0), [(key, question.read.end) for key in question.tables[:1]]
    attempts = latest(Write, "dataset_id", keys, 1, "state = 'failed'")
    if not (run and question.starts and keys and attempts[keys[0]]):
        return []
    (table, _), attempt, catalog = keys[0], attempts[keys[0]][0], history.catalog
    catalog.load_writes([table], [attempt.recipe_id])
    lineage = catalog.lineage(table, attempt.recipe_id)
    if not (inquiry := _inquiry([*lineage.inputs, table], history, finder, DEPTH)):
        return []
    failing = failures.of_job(lineage, catalog.sql_of(attempt.recipe_id), question.starts, run.error, inquiry)
    found = _failing_rows(failing, "the job divides by zero in", inquiry)
    return found + _upstream(failing, inquiry, data_matters=not run.error or refuses_rows(run.error))


def _inquiry(reads: list[int], history: History, finder: Finder, depth: int) -> Inquiry | None:
    graph = walk(reads, "upstream", depth, limit=MOST_TABLES)
    tables = finder.load(sorted(graph.datasets, key=graph.datasets.__getitem__)[:MOST_TABLES])
    if not (session := next((tables[key].session for key in reads if key in tables), None)):
        return None
    history.catalog.load_tables(tables)
    return Inquiry({key: table for key, table in tables.items() if table.session is session}, history)


def content_of(result: ResultRow) -> str:
    return documents.load(Definition, [result.definition_id]).get(result.definition_id, Definition()).content


def _tables_named(sql: str, known: list[int], history: History) -> list[int]:
    """Finds the datasets that a check's SQL reads, which its events may not all name."""
    refs = [history.dataset(key) for key in known]
    names = [name for name in analyse(sql).reads if not any(same_table(name, ref.name) for ref in refs)]
    ids = [DatasetName(ref.namespace, name).id for ref in refs[:1] for name in names]
    history.catalog.load_tables(ids)
    return [*known[:1], *(history.catalog.tables[key].id for key in ids if key in history.catalog.tables)]


def _failing_rows(failing: Failing, lead: str, inquiry: Inquiry) -> list[Finding]:
    if not (failing.selects_rows and failing.starts):
        return []
    text = f"{lead} {counted(failing.rows, 'row')}"
    with suppress(NoAnswerError):
        text += f", and {segment}" if (segment := shared_segment(failing, inquiry)) else ""
    path = ((failing.starts[0].dataset_id, None),)
    return [inquiry.finding(followed.FAILING_ROWS, path, text, sql=failing.sql(inquiry))]


def _check_edit(
    question: Question, check: CheckRow, result: ResultRow, failing: Failing, inquiry: Inquiry
) -> Finding | None:
    """Runs the SQL with which an edited check last passed."""
    if not (failing.selects_rows and any(edit and edit.kind.says == "check_change" for edit, _ in question.ready)):
        return None
    key = (check.id, result.at)
    passes = latest(ResultRow, "quality_check_id", [key], 1, "outcome = 'passed'")[key]
    old = rebuild(content_of(passes[0]), inquiry.setting(failing.ids)[0]) if passes else None
    if not (old and old.sql) or inquiry.counts(["COUNT(*)"], f"({failing._replace(query=old).sql(inquiry)}) q")[0]:
        return None
    text = f"on the same data, the check fails on {counted(failing.rows, 'row')} as it is now, and on none as it was"
    return inquiry.finding(followed.CHECK_EDIT, ((question.tables[0], None),), text)


def _upstream(failing: Failing, inquiry: Inquiry, data_matters: bool) -> list[Finding]:
    """Tests the edits first, since one that accounts for every failing row leaves nothing to ask of the sources."""
    models = follow([route._replace(selection=None) for route in failing.starts], inquiry)
    found = list(Replay(models, failing, inquiry).findings()) if failing.query.sql else []
    is_settled = any(one.is_proof and one.share == 1 for one in found)
    for key, stop in follow(failing.starts, inquiry).items() if not is_settled else ():
        if stop.is_source and key in inquiry.tables and not _is_as_it_was(stop):
            try:
                one = schema_finding(stop, inquiry) or (data_finding(stop, failing, inquiry) if data_matters else None)
            except NoAnswerError as error:
                one = inquiry.unanswered(stop.path, error)
            found += [one] if one else []
    inquiry.raise_outage()
    return found


def _is_as_it_was(stop: Stop) -> bool:
    """Each build loads a seed again, and only its checksum shows that it is the same."""
    state = stop.state
    files = [state.log.catalog.recipe(one.recipe_id).code for one in (*state.good_writes[-1:], *state.new_writes)]
    return bool(state.good_writes) and all(one and all(one.values()) and one == files[0] for one in files)
