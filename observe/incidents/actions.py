"""What people do to an incident. Each action is a line of its timeline."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import cast, get_args

import msgspec
from django.db import transaction
from django.utils import timezone

from lineage.graph.catalog import Catalog
from lineage.secrets.redaction import UNSTORABLE
from lineage.store.bulk import lock, select_links
from lineage.store.models import Dataset
from lineage.store.rows import datasets_of
from observe.accounts.models import User
from observe.common.wording import stamp
from observe.incidents.endings import Ending
from observe.incidents.failures import LOCK
from observe.incidents.impact import refresh_impact
from observe.incidents.lifecycle import notice, update
from observe.incidents.models import Failure, Incident, TimelineEntry
from observe.incidents.outbox.models import Notice
from observe.incidents.outbox.notices import leave_notice
from observe.incidents.repair.plan import repair_plan
from observe.incidents.titles import origin_phrase
from observe.incidents.traces import question_of
from observe.incidents.verifications import ask_again, can_verify
from observe.monitors.models import Anomaly
from observe.tracing.answer import Candidate, Cause
from observe.tracing.history import History
from observe.tracing.stated import candidate_at
from observe.tracing.wording import listed

MAX_TEXT = 10_000
REPEAT = timedelta(seconds=10)  # The same line from the same person within this time is a double click or a retry.


def acknowledge(incident: Incident, by: str) -> None:
    """The first acknowledgement stands until the incident reopens."""
    with _editing(incident):
        if incident.acknowledged_at:
            return
        incident.acknowledged_at, incident.acknowledged_by = timezone.now(), by
        _record(incident, TimelineEntry.Kind.ACKNOWLEDGED, by, "Acknowledged.")
        leave_notice(Notice.Topic.ACKNOWLEDGED, incident.id, "", longest_delay=timedelta())


def assign(incident: Incident, user: User | None, by: str) -> None:
    with _editing(incident):
        incident.assignee = user
        _record(incident, TimelineEntry.Kind.ASSIGNED, by, f"Assigned to {user}." if user else "Unassigned.")


def comment(incident: Incident, text: str, by: str) -> None:
    if not text.strip():
        raise ValueError("a comment needs some text")
    with _editing(incident):
        _record(incident, TimelineEntry.Kind.COMMENT, by, _checked(text))


def mute(incident: Incident, until: datetime | None, by: str) -> None:
    if until and until <= timezone.now():
        raise ValueError("an incident can only be muted until a time in the future")
    with _editing(incident, alerts=True):
        incident.muted_until = until
        _record(incident, TimelineEntry.Kind.MUTED, by, f"Muted until {stamp(until)}." if until else "Unmuted.")


def resolve(incident: Incident, by: str) -> None:
    """Closes an incident by hand. It stays closed while its present failures go on, and a new failure reopens it."""
    with _editing(incident, alerts=True):
        if incident.state != Incident.State.OPEN:
            return
        incident.dismissed += incident.failures.filter(ended_at=None).values_list("id", flat=True)
        incident.state, incident.resolved_at = Incident.State.RESOLVED, timezone.now()
        incident.ending, incident.ended_by = Ending.BY_HAND, by
        incident.impacts.update(active=False)
        _record(incident, TimelineEntry.Kind.CLOSED, by, "Closed by hand, before everything in it had recovered.")


def reopen(incident: Incident, by: str) -> None:
    """Undoes `resolve`, as long as something in the incident still fails."""
    with _editing(incident, alerts=True):
        if incident.state == Incident.State.OPEN:
            return
        members = list(incident.failures.filter(retracted=False).order_by("started_at", "id"))
        if all(failure.ended_at for failure in members):
            raise ValueError("nothing in this incident is failing, so it cannot be reopened")
        incident.dismissed = []
        update(incident, members)
        refresh_impact(incident, Catalog())
        incident.outdate_impact()
        _record(incident, TimelineEntry.Kind.REOPENED, by, "Reopened.")


def state_origin(incident: Incident, dataset: Dataset | None, cause: str, note: str, by: str) -> None:
    """Records the origin that a person names, which overrides the trace. With no dataset, the trace counts again."""
    if not dataset and note.strip():
        raise ValueError("a note needs the dataset in which it began")
    if dataset and cause not in get_args(Cause):
        raise ValueError(f"cause must be one of {', '.join(get_args(Cause))}")
    with _editing(incident, alerts=True):
        if not dataset and not incident.stated_origin:
            return
        stated = dataset and _stated(incident, dataset, cast(Cause, cause), _checked(note), by)
        incident.stated_origin = msgspec.to_builtins(stated)
        text = " ".join(stated.evidence) if stated else "Went back to the traced origin."
        _record(incident, TimelineEntry.Kind.ORIGIN, by, text)
        if members := list(incident.failures.order_by("started_at", "id")):
            update(incident, members)
        incident.impacts.all().delete()  # Even in the same table, another cause can reach other tables.
        refresh_impact(incident, Catalog())
        incident.outdate_impact()  # A worker then brings what follows from the impact up to date.


def mark_mended(incident: Incident, dataset: Dataset | None, mended: bool, by: str) -> None:
    """Records that a table is mended although no event shows it, or takes that back. No dataset means every table."""
    with _editing(incident):
        steps = {int(step.dataset.id): step for step in repair_plan(incident).steps if step.dataset}
        if dataset and dataset.id not in steps:
            raise ValueError(f"{dataset.name} is not in the repair plan of this incident")
        chosen = [dataset.id] if dataset else list(steps)
        keys = [key for key in chosen if (not steps[key].done if mended else steps[key].done_by)]
        if not keys:
            return
        for one in (incident, *incident.absorbed.exclude(marked_mended={})):
            dataset_of = datasets_of({int(key) for key in one.marked_mended})
            kept = {key: mark for key, mark in one.marked_mended.items() if dataset_of.get(int(key)) not in keys}
            one.marked_mended = kept if dataset or mended else {}
            one.save(update_fields=["marked_mended"])
        if mended:
            incident.marked_mended |= {str(key): [timezone.now().isoformat(), by] for key in keys}
        else:  # A run that read a table which was only said to be mended has mended nothing.
            incident.impacts.update(mended_at=None)
        names = listed([f"`{ref.name}`" for key in keys if (ref := steps[key].dataset)])
        text = f"Marked {names} as mended." if mended else f"Took back the mark on {names}."
        _record(incident, TimelineEntry.Kind.MENDED, by, text)
        refresh_impact(incident, Catalog(), anew=True)
        incident.outdate_impact()


def verify(incident: Incident, by: str) -> None:
    """Has a worker ask the warehouse again. Its answer goes on the timeline."""
    if not can_verify(incident):
        raise ValueError("no connection covers the tables of this incident")
    with _editing(incident):
        ask_again(incident, by)
        _record(incident, TimelineEntry.Kind.VERIFIED, by, "Asked the warehouse again.")


def note_feedback(anomalies: Collection[Anomaly], ending: str | None, by: str) -> None:
    """Records on the incidents' timelines that a person marked these anomalies, or took the marks back."""
    mark = "as expected" if ending == Ending.EXPECTED else "as the new normal"
    for incident, what in _by_incident(anomalies):
        text = f"Marked {what} {mark}." if ending else f"Took back the mark on {what}."
        _record(incident, TimelineEntry.Kind.MARKED, by, text)


def note_switch(anomalies: Collection[Anomaly], is_on: bool, by: str) -> None:
    """Records that a rule switched these anomalies' monitors off or on. The lines of an ending go when it is undone."""
    for incident, what in _by_incident(anomalies):
        text = f"Switched the monitoring of {what} {'on again' if is_on else 'off'}."
        _record(incident, TimelineEntry.Kind.MARKED, by, text)


def _by_incident(anomalies: Collection[Anomaly]) -> Iterator[tuple[Incident, str]]:
    """Pairs each incident of these anomalies with words for those that are in it."""
    by_id, by_incident = {anomaly.id: anomaly for anomaly in anomalies}, defaultdict(list)
    for key, incident_id in select_links(Failure, "incident_id", "anomaly_id", by_id):
        by_incident[incident_id].append(by_id[key])
    for incident in Incident.objects.in_bulk(by_incident).values():
        first, *others = by_incident[incident.id]
        table = f" on `{first.dataset.name}`" if first.dataset else ""
        yield incident, f"{len(others) + 1:,} anomalies" if others else f"the `{first.name}` anomaly{table}"


def _stated(incident: Incident, dataset: Dataset, cause: Cause, note: str, by: str) -> Candidate:
    failures = list(incident.failures.order_by("started_at", "id")[:50])
    traced = (found for failure in failures for found in failure.trace.candidates)
    known = next((found for found in traced if found.dataset and int(found.dataset.id) == dataset.id), None)
    if known is None:
        history = History()
        paths = [
            candidate_at(dataset.id, cause, question_of(one, history), one.traced_at, history) for one in failures[:5]
        ]
        known = max(paths, key=lambda found: len(found.path), default=None)
        known = known or candidate_at(dataset.id, cause, None, incident.opened_at, history)
    elif known.cause != cause:  # The run and the diff belong to the cause that the person has ruled out.
        known = msgspec.structs.replace(known, run_id=None, sql_diff=None, schema_diff=[])
    stated = msgspec.structs.replace(known, cause=cause, confidence="high", share=1.0, suggestion=None)
    stated.summary = f"The real origin was {origin_phrase(stated)}."
    stated.evidence = [f"{by} says that the real origin was {origin_phrase(stated)}.", *filter(None, [note])]
    return stated


def _checked(text: str) -> str:
    if len(text) > MAX_TEXT:
        raise ValueError(f"the text may have at most {MAX_TEXT:,} characters")
    return UNSTORABLE.sub("\ufffd", text.strip())


@contextmanager
def _editing(incident: Incident, alerts: bool = False) -> Iterator[None]:
    with transaction.atomic():
        lock([LOCK])
        incident.refresh_from_db()  # A worker may have changed it since it was read.
        yield
        incident.save()
        if alerts:
            notice(incident)


def _record(incident: Incident, kind: TimelineEntry.Kind, by: str, text: str) -> None:
    now = timezone.now()
    recent = incident.entries.filter(at__gt=now - REPEAT).exclude(author="").order_by("id")
    if recent.values_list("kind", "author", "text").last() != (kind, by, text):
        incident.entries.create(at=now, kind=kind, author=by, text=text)
