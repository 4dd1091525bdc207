"""Keeps the lines of a timeline that follow from its failures. They are derived afresh, since late events move them."""

from datetime import datetime

from lineage.store.bulk import select
from lineage.store.rows import DatasetNameRow
from observe.incidents.models import Failure, Incident, TimelineEntry
from observe.monitors.terms import Ending

DERIVED = [
    TimelineEntry.Kind.OPENED,
    TimelineEntry.Kind.FAILED,
    TimelineEntry.Kind.RECOVERED,
    TimelineEntry.Kind.RESOLVED,
    TimelineEntry.Kind.REOPENED,
]
STARTS = {
    Failure.Kind.CHECK: "Check `{}` failed",
    Failure.Kind.CHECK_ERROR: "Check `{}` could not run",
    Failure.Kind.JOB: "Job `{}` failed",
    Failure.Kind.SLA: "SLA `{}` was missed",
    Failure.Kind.ANOMALY: "Monitor `{}` found an anomaly",
}


def sync_timeline(incident: Incident, members: list[Failure]) -> None:
    tables = select(DatasetNameRow, "id", {failure.dataset_id or 0 for failure in members})
    wanted = dict.fromkeys(_lines(members, {table.id: table.name for table in tables}))
    stored = {
        (entry.at, entry.kind, entry.text): entry.id for entry in incident.entries.filter(author="", kind__in=DERIVED)
    }
    if outdated := [key for line, key in stored.items() if line not in wanted]:
        TimelineEntry.objects.filter(id__in=outdated).delete()
    TimelineEntry.objects.bulk_create(
        TimelineEntry(incident=incident, at=at, kind=kind, text=text)
        for at, kind, text in wanted
        if (at, kind, text) not in stored
    )


def ending_sentence(failure: Failure, place: str) -> str:
    if failure.ending in ("", Ending.RECOVERED):
        return f"`{failure.name}` recovered{place}."
    return f"The `{failure.name}` anomaly{place} {Ending(failure.ending).label}."


def _lines(members: list[Failure], tables: dict[int | None, str]) -> list[tuple[datetime, str, str]]:
    changes = [(failure.started_at, False, failure) for failure in members]
    changes += [(failure.ended_at, True, failure) for failure in members if failure.ended_at]
    lines: list[tuple[datetime, str, str]] = []
    ongoing = 0
    for at, ends, failure in sorted(changes, key=lambda change: (change[0], change[1], change[2].name)):
        place = f" on `{tables[failure.dataset_id]}`" if failure.dataset_id in tables else ""
        place += f" for {failure.partition}" if failure.partition else ""
        if not ends and not ongoing:
            lines.append(
                (at, TimelineEntry.Kind.REOPENED, "Reopened.") if lines else (at, TimelineEntry.Kind.OPENED, "Opened.")
            )
        ongoing += -1 if ends else 1
        if ends:
            lines.append((at, TimelineEntry.Kind.RECOVERED, ending_sentence(failure, place)))
        else:
            lines.append(
                (at, TimelineEntry.Kind.FAILED, STARTS[Failure.Kind(failure.kind)].format(failure.name) + f"{place}.")
            )
        if not ongoing:
            lines.append((at, TimelineEntry.Kind.RESOLVED, "Resolved: nothing in it fails any more."))
    return lines
