"""Gives the SQL that selects a failure's rows, and fetches a few of those rows when an editor asks."""

from collections.abc import Collection
from contextlib import closing
from typing import Any, NamedTuple

from lineage.events.facts import Definition
from lineage.store import documents
from lineage.store.bulk import select
from observe.incidents.models import Failure
from observe.incidents.traces import question_of
from observe.incidents.verifications import definitions_of, findings_of
from observe.incidents.verifying import failed_check
from observe.tracing.evidence.followed import FAILING_ROWS
from observe.tracing.following.failing import selects_failing_rows
from observe.tracing.following.follow import open_check
from observe.tracing.history import History
from observe.tracing.rows import CheckRow
from observe.warehouses.errors import NoAnswerError
from observe.warehouses.finder import Finder, covering
from observe.warehouses.models import Connection, Purpose

SAMPLE = 10


class FailingRows(NamedTuple):
    sql: str
    text: str  # This clause says how many rows failed and what they share, if the warehouse was asked.
    can_fetch: bool


class Sample(NamedTuple):
    columns: tuple[str, ...]
    rows: list[tuple[Any, ...]]
    total: int


def failing_rows_of(failures: Collection[Failure]) -> dict[int, FailingRows]:
    """A check's own SQL is given where it selects the rows, since its author will know it best."""
    definition_ids, findings = definitions_of(failures), findings_of([failure.id for failure in failures])
    definitions = documents.load(Definition, definition_ids.values())
    tools = {row.id: row.tool for row in select(CheckRow, "id", {one.subject for one in failures})}
    showing = list(Connection.objects.filter(show_values=True)) if findings else []
    found = {}
    for failure in failures:
        content = definitions.get(definition_ids.get(failure.id, 0), Definition()).content
        own = content.strip() if selects_failing_rows(tools.get(failure.subject, ""), content) else ""
        asked = next(
            (one for one in findings.get(failure.id, ()) if one.defect == FAILING_ROWS.name and one.share), None
        )
        if asked:
            is_open = failure.kind == Failure.Kind.CHECK and not failure.ended_at
            can_fetch = is_open and bool(showing and covering(asked.key[0], showing))
            found[failure.id] = FailingRows(own or asked.sql, asked.text, can_fetch)
        elif own:
            found[failure.id] = FailingRows(own, "", False)
    return found


def fetch_sample(failure: Failure) -> Sample:
    """Asks the warehouse now. The rows are returned and never stored."""
    question = question_of(failure, history := History())
    with closing(Finder(Purpose.VERIFY)) as finder:
        failed = question and failed_check(failure, question)
        opened = open_check(question, failed, history, finder, depth=0) if question and failed else None
        if not (opened and opened.failing.selects_rows):
            raise NoAnswerError("no query that may be run selects the failing rows of this check")
        inquiry, failing = opened
        if not inquiry.session.connection.show_values:
            raise NoAnswerError(f"the connection `{inquiry.session.connection.name}` does not have `show_values`")
        rows = inquiry.ask(f"SELECT * FROM ({failing.sql(inquiry)}) failing LIMIT {SAMPLE}")
        return Sample(failing.query.columns, rows, failing.rows)
