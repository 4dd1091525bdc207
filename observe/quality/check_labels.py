"""Keeps the labels of one table's checks apart, and finds the label that a check had at an earlier time."""

from collections.abc import Callable, Collection, Iterable
from datetime import datetime
from typing import NamedTuple

from lineage.core.pairs import grouped
from lineage.events.facts import Definition
from lineage.events.labels.checks import check_label
from lineage.events.labels.marks import code, words
from lineage.store import documents
from lineage.store.bulk import latest, row_of, select, select_ids
from lineage.store.refresh_queue import revisit
from lineage.store.rows import JobLabelRow
from observe.quality.models import Check
from observe.quality.rows import VERDICTS, ResultDetailRow
from observe.quality.state import CheckState
from observe.quality.terms import CheckStatus


@row_of(Check)
class CheckLabelRow(NamedTuple):
    id: int
    name: str
    column: str
    tool: str
    label: str


def tell_apart(checks: Iterable[CheckState]) -> None:
    """Adds, in brackets, what differs between checks that have the same table and the same label.

    A retired check does not lengthen the label of a current check.
    """
    alike = grouped(((check.dataset_id, check.label), check) for check in sorted(checks, key=lambda check: check.id))
    clashes = [group for group in alike.values() if len(group) > 1]
    if not clashes:
        return
    jobs = {job.id: words(job) for job in select(JobLabelRow, "id", {one.job_id for own in clashes for one in own})}
    marks: list[Callable[[CheckState], str]] = [
        lambda check: code(check.column) if check.column else "whole table",
        lambda check: jobs.get(check.job_id, ""),
        lambda check: code(check.name),
    ]
    for group in clashes:
        current = [check for check in group if check.status != CheckStatus.RETIRED]
        _mark(current, marks, [])
        _mark([check for check in group if check.status == CheckStatus.RETIRED], marks, ["retired"] if current else [])


def follow_jobs(relabelled: Collection[int], refreshing: Collection[int]) -> None:
    """Asks for a refresh of the other tables whose checks may be told apart by the label of one of these jobs."""
    revisit(select_ids(Check, "dataset_id", "job_id", relabelled, "label LIKE %s", "%)").difference(refreshing))


def _mark(checks: list[CheckState], marks: list[Callable[[CheckState], str]], shared: list[str]) -> None:
    """Uses the first mark that differs for all the checks. Where there is none, the checks are numbered."""
    mark = next((mark for mark in marks if len(set(map(mark, checks))) == len(checks)), None)
    for number, check in enumerate(checks, 1):
        own = [] if len(checks) == 1 else [mark(check) if mark else f"{number} of {len(checks)}"]
        if shared or own:
            check.label += f" ({', '.join(shared + own)})"


def labels_at(moments: Collection[tuple[int, datetime]]) -> dict[tuple[int, datetime], str]:
    """Gives the label that each check had at a time, so that an edit does not change what an old failure says."""
    checks = {row.id: row for row in select(CheckLabelRow, "id", {key for key, _ in moments})}
    then = latest(ResultDetailRow, "quality_check_id", [one for one in moments if one[0] in checks], 1, VERDICTS)
    now = latest(ResultDetailRow, "quality_check_id", list(checks), 1, VERDICTS)
    results = [result for rows in (*then.values(), *now.values()) for result in rows]
    definitions = documents.load(Definition, (result.definition_id for result in results))

    def label(check: CheckLabelRow, result: ResultDetailRow) -> str:
        definition = definitions.get(result.definition_id, Definition())
        return check_label(check.tool, check.name, check.column, definition, result.expected)

    labels = {}
    for (key, at), rows in then.items():
        if rows:
            own = label(checks[key], rows[0])
            labels[key, at] = (checks[key].label or own) if own == label(checks[key], now[key][0]) else own
    return labels
