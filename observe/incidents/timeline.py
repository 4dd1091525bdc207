"""Keeps the lines of a timeline that follow from its failures. They are derived afresh, since late events move them."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from lineage.events.labels.marks import opening, words
from lineage.events.values import LATEST
from lineage.store.bulk import row_of, select
from lineage.store.rows import DatasetNameRow
from observe.incidents.endings import Ending, ending_sentence
from observe.incidents.models import Failure, Incident, TimelineEntry

Kind = TimelineEntry.Kind
DERIVED = [Kind.OPENED, Kind.FAILED, Kind.RECOVERED, Kind.ENDED, Kind.RESOLVED, Kind.CLOSED, Kind.REOPENED]
STARTS = {
    Failure.Kind.CHECK: "Check {} failed",
    Failure.Kind.CHECK_ERROR: "Check {} could not run",
    Failure.Kind.JOB: "Job {} failed",
    Failure.Kind.SLA: "SLA {} was missed",
    Failure.Kind.ANOMALY: "Monitor {} found an anomaly",
}


@row_of(TimelineEntry)
class EntryRow(NamedTuple):
    id: int
    at: datetime
    kind: str
    text: str


def sync_timeline(incident: Incident, members: list[Failure]) -> None:
    tables = select(DatasetNameRow, "id", {failure.dataset_id or 0 for failure in members})
    wanted = dict.fromkeys(_lines(members, {table.id: table.name for table in tables}))
    entries = select(EntryRow, "incident_id", [incident.id], "author = ''")
    stored = {(entry.at, entry.kind, entry.text): entry.id for entry in entries if entry.kind in DERIVED}
    if outdated := [key for line, key in stored.items() if line not in wanted]:
        TimelineEntry.objects.filter(id__in=outdated).delete()
    TimelineEntry.objects.bulk_create(
        TimelineEntry(incident=incident, at=at, kind=kind, text=text)
        for at, kind, text in wanted
        if (at, kind, text) not in stored
    )


def failure_ending(failure: Failure, table: str | None) -> str:
    """Says how a failure ended, and who ended it."""
    return ending_sentence(
        failure.ending or Ending.RECOVERED, failure.ended_by, failure.in_sentence, _place(failure, table)
    )


def last_of_each(members: Iterable[Failure]) -> list[Failure]:
    """Keeps the latest failure of each check, job, SLA and monitor, in the order in which they ended."""
    ordered = sorted(members, key=lambda failure: (failure.ended_at or LATEST, failure.started_at, failure.id))
    latest = {(failure.subject, failure.partition): failure for failure in ordered}
    return [failure for failure in ordered if latest[failure.subject, failure.partition] is failure]


def _place(failure: Failure, table: str | None) -> str:
    return (f" on `{table}`" if table else "") + (f" for {failure.partition}" if failure.partition else "")


def _lines(members: list[Failure], tables: dict[int | None, str]) -> list[tuple[datetime, str, str]]:
    changes = [(failure.started_at, False, failure) for failure in members]
    changes += [(failure.ended_at, True, failure) for failure in members if failure.ended_at]
    lines: list[tuple[datetime, str, str]] = []
    ongoing, recovered = 0, {}
    for at, ends, failure in sorted(changes, key=lambda change: (change[0], change[1], change[2].name)):
        table = tables.get(failure.dataset_id)
        if not ends and not ongoing:
            lines.append((at, Kind.REOPENED, "Reopened.") if lines else (at, Kind.OPENED, "Opened."))
        ongoing += -1 if ends else 1
        if ends:
            recovered[failure.subject, failure.partition] = failure.recovered
            kind, text = Kind.RECOVERED if failure.recovered else Kind.ENDED, failure_ending(failure, table)
        else:
            began = STARTS[Failure.Kind(failure.kind)].format(failure.in_sentence)
            if failure.kind == Failure.Kind.JOB and not words(failure).startswith("`"):  # Its label says what it is.
                began = f"{opening(failure)} failed"
            kind, text = Kind.FAILED, f"{began}{_place(failure, table)}."
        if not failure.effect_of_id:
            lines.append((at, kind, text))
        if not ongoing and all(recovered.values()):
            lines.append((at, Kind.RESOLVED, "Resolved: nothing in it fails any more."))
        elif not ongoing:
            lines.append((at, Kind.CLOSED, "Closed, with no sign that the data is good again."))
    return lines
