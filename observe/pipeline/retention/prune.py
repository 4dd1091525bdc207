"""Deletes old history in small steps. Each step commits alone, so a prune can be stopped at any point."""

from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from functools import partial
from typing import NamedTuple
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet

from lineage.core.ids import make_id
from lineage.core.pairs import grouped
from lineage.events.event import ParsedEvent
from lineage.events.overflow import MOST_ADDING
from lineage.events.values import EARLIEST
from lineage.fold.earlier import read_stored
from lineage.fold.fold import Folded, read_alone
from lineage.fold.merging import hold_merges
from lineage.store.bulk import delete, lock, row_of, select, select_ids, select_links
from lineage.store.counts import add_to_count, rebuilding
from lineage.store.documents import DocumentBatch
from lineage.store.models import Dataset, Document, Event, Job, Observation, Output, Run
from lineage.store.rows import datasets_of
from lineage.store.turns import taking_turns
from observe.alerts.pruning import forget
from observe.incidents.failures import LOCK
from observe.incidents.models import Failure, Incident, Removal
from observe.incidents.pruning import give_up_evidence
from observe.incidents.removals import note_removed
from observe.monitors.columns.readings import needed_anomalies, needed_by_baselines
from observe.monitors.models import Anomaly, Feedback, Measurement
from observe.monitors.progress import CHUNK
from observe.monitors.pruning import remember
from observe.pipeline.rebuild import complete_since, first_whole_day, record_prune
from observe.pipeline.retention.kept import needed_by_failures, needed_by_graph, needed_by_status
from observe.quality.days import TableDayRow, replace_days
from observe.quality.models import Result, TableDay
from observe.quality.rows import CheckStatusRow, ResultKeyRow
from observe.slas.changes import note_prune

STEP = 300
MEMORIES_LOCK = make_id("lock", "memories")  # Two prunes must not write the same memory at once.

# Events are kept or deleted in units. A run's events are one unit, keyed by the run and 0. An event with no run is a
# unit by itself, keyed by its subject and its own id.
Unit = tuple[int, int]


@row_of(Event)
class EventStateRow(NamedTuple):
    id: int
    subject: int
    at: datetime
    state: int
    superseded: bool


@row_of(Event)
class EventBodyRow(NamedTuple):
    id: int
    digest: UUID
    body: bytes


def prune(cutoff: datetime, stopped: Callable[[], bool] = lambda: False) -> int:
    """Returns how many events were deleted."""
    if rebuilding() or (forgotten := _teach_monitors(cutoff, stopped)) is None:
        return 0
    needed, after, pruned = _settle_evidence(), 0, 0
    # The log has no index on event time, so it is read in order of id.
    while page := list(Event.objects.filter(id__gt=after).order_by("id").values_list("id", "subject", "at")[:STEP]):
        after = page[-1][0]
        if subjects := {subject for _, subject, at in page if at < cutoff}:
            with taking_turns(), transaction.atomic():
                if stopped() or rebuilding():
                    return pruned
                pruned += _prune_subjects(subjects, cutoff, needed)
    anomalies = partial(_prune_anomalies, forgotten)
    for step in (_prune_incidents, anomalies, _prune_measurements, _prune_days, _prune_documents):
        while not stopped():
            with taking_turns(), transaction.atomic():
                if not step(cutoff):
                    break
    return pruned


def _teach_monitors(cutoff: datetime, stopped: Callable[[], bool]) -> set[int] | None:
    """Has every monitor store what it learned before the cutoff, and only then records the prune.

    Returns the ids of the anomalies that can be deleted, or None if it was interrupted.
    """
    forgotten: set[int] = set()
    if not Event.objects.filter(at__lt=cutoff).exists():
        return forgotten
    unused = Q(failures=None) | Q(failures__incident__in=_old_incidents(cutoff))
    expired = set(Anomaly.objects.filter(unused, ended_at__lt=cutoff).values_list("id", flat=True))
    subjects = [*Dataset.objects.values_list("id", flat=True), *Job.objects.values_list("id", flat=True)]
    for start in range(0, len(subjects), CHUNK):
        ids = subjects[start : start + CHUNK]
        with taking_turns(), transaction.atomic():
            hold_merges()
            lock([MEMORIES_LOCK])
            if stopped() or rebuilding():
                return None
            forgotten |= remember(ids, complete_since(), first_whole_day(cutoff), expired) - needed_anomalies(ids)
    with taking_turns():
        record_prune(cutoff)
        note_prune(cutoff)
    return forgotten


def _settle_evidence() -> set[int]:
    """Marks the failures that will lose their evidence, and returns the runs that the others need."""
    if (since := complete_since()) == EARLIEST:  # No prune has found anything to delete.
        return set()
    with taking_turns(), transaction.atomic():
        lock([LOCK])
        give_up_evidence(since)
    return needed_by_failures(since)


def _prune_subjects(subjects: set[int], cutoff: datetime, needed: set[int]) -> int:
    families = _families(subjects)
    subjects |= {key for family in families for key in family}
    lock(subjects)
    events = select(EventStateRow, "subject", subjects)
    # The events of one subject may have given several runs, and the runs that remain need not have its id.
    runs = select_ids(Run, "id", "id", subjects, "shared_id IS NULL")
    runs |= select_ids(Run, "shared_id", "shared_id", subjects)
    units = _with_naming_events(grouped(((one.subject, 0 if one.subject in runs else one.id), one) for one in events))
    old = {
        unit for unit, own in units.items() if all(row.at < cutoff and row.state == Event.State.FOLDED for row in own)
    }
    kept = (units.keys() - old) | _still_needed({unit: units[unit] for unit in old}, needed, cutoff)
    kept |= {(key, 0) for family in families if any((key, 0) in kept for key in family) for key in family}
    # A parent's event may have given a child its final state, so a parent is deleted only with its last child.
    deleted_runs = {key for key, event in units.keys() - kept if not event}
    children = select_links(Run, "id", "parent_id", deleted_runs, "step = '' AND shared_id IS NULL")
    while held := deleted_runs & {parent for parent, child in children if child not in deleted_runs}:
        deleted_runs -= held
        kept |= {(key, 0) for key in held}
    _keep_documents({unit: units[unit] for unit in old & kept}, cutoff)

    gone = [
        row for unit, own in units.items() for row in own if unit not in kept or (row.superseded and row.at < cutoff)
    ]
    _delete_runs(deleted_runs)
    for row in gone:
        if row.subject not in runs:
            Observation.objects.filter(subject=row.subject, at=row.at).delete()
    _prune_progress({row.subject for row in gone if row.superseded} - deleted_runs, cutoff)
    delete(Event, "id", [row.id for row in gone])
    add_to_count("folded", -len(gone))
    return len(gone)


def _families(subjects: Collection[int]) -> list[set[int]]:
    """Groups each failed run with its children. They explain each other, so they stay or go together."""
    near = {*subjects, *select_ids(Run, "parent_id", "id", subjects)}
    families = {key: {key} for key in select_ids(Run, "id", "id", near, "state = 'failed'")}
    families |= {key: {key} for key in select_ids(Run, "shared_id", "shared_id", near, "state = 'failed'")}
    for parent, child in select_links(Run, "id", "parent_id", families, "step = '' AND shared_id IS NULL"):
        families[parent].add(child)
    return [family for family in families.values() if len(family) > 1]


def _with_naming_events(units: dict[Unit, list[EventStateRow]]) -> dict[Unit, list[EventStateRow]]:
    """Treats a superseded event as current if no other event names one of its datasets. See `MOST_ADDING`."""
    for unit, own in units.items():
        if MOST_ADDING <= sum(not row.superseded for row in own) < len(own):
            named: set[int] = set()
            units[unit] = []
            for row, event in _parsed(sorted(own, key=lambda row: (row.superseded, row.at))):
                new = {mention.id for mention in (*event.inputs, *event.outputs)} - named
                named |= new
                units[unit].append(row._replace(superseded=False) if new else row)
    return units


def _parsed(rows: list[EventStateRow]) -> Iterator[tuple[EventStateRow, ParsedEvent]]:
    for start in range(0, len(rows), STEP):
        part = rows[start : start + STEP]
        stored = {found.id: found for found in select(EventBodyRow, "id", [row.id for row in part])}
        yield from ((row, read_stored(stored[row.id].digest, stored[row.id].body)) for row in part if row.id in stored)


def _read(units: dict[Unit, list[EventStateRow]]) -> dict[Unit, Folded]:
    ids = [row.id for own in units.values() for row in own if not row.superseded]
    stored = {row.id: row for row in select(EventBodyRow, "id", ids)}
    return {
        unit: read_alone(
            {found.digest: read_stored(found.digest, found.body) for row in own if (found := stored.get(row.id))}
        )
        for unit, own in units.items()
    }


def _still_needed(old: dict[Unit, list[EventStateRow]], needed: set[int], cutoff: datetime) -> set[Unit]:
    subjects = {key for key, _ in old}
    shared = select_links(Run, "id", "shared_id", subjects)
    wanted = needed | needed_by_status(subjects | {key for _, key in shared}, cutoff)
    wanted |= {subject for subject, key in shared if key in wanted}
    profiles = needed_by_baselines(set(datasets_of(subjects).values()), cutoff)
    kept = {unit for unit, own in old.items() if unit[0] in wanted or (unit[0], own[0].at) in profiles}
    return kept | needed_by_graph(_read({unit: own for unit, own in old.items() if unit not in kept}))


def _keep_documents(kept: dict[Unit, list[EventStateRow]], cutoff: datetime) -> None:
    """Records that the documents of the old events that stay are still in use."""
    documents = DocumentBatch()
    for folded in _read(kept).values():
        documents.bodies |= folded.batch.documents.bodies
        for _, run in folded.attempts:
            for result in run.results:
                documents.put(result.definition)
    documents.store(cutoff)


def _delete_runs(subjects: set[int]) -> None:
    keys = subjects | select_ids(Run, "id", "shared_id", subjects)
    delete(Result, "run_id", keys)
    delete(Output, "run_id", keys)
    delete(Observation, "subject", keys)
    delete(Run, "parent_id", keys, "step <> ''")
    delete(Run, "id", keys)


def _prune_progress(streams: set[int], cutoff: datetime) -> None:
    """Deletes the old results of runs that are still going, except the latest result of each check."""
    results = select(ResultKeyRow, "run_id", streams, "interim AND at < %s", cutoff)
    checks = select(CheckStatusRow, "id", {row.quality_check_id for row in results})
    checked_at = {check.id: check.checked_at for check in checks}
    delete(Result, "id", [row.id for row in results if row.at != checked_at.get(row.quality_check_id)])


def _old_incidents(cutoff: datetime) -> QuerySet[Incident]:
    """Lists the incidents that ended before the cutoff. An incident closed by hand stays while its failures go on."""
    return Incident.objects.filter(state=Incident.State.RESOLVED, resolved_at__lt=cutoff).exclude(
        id__in=Failure.objects.exclude(ended_at__lt=cutoff).exclude(incident=None).values("incident")
    )


def _prune_incidents(cutoff: datetime) -> bool:
    lock([LOCK])
    ids = list(_old_incidents(cutoff).values_list("id", flat=True)[: STEP // 10])
    ids += Incident.objects.filter(merged_into__in=ids).values_list("id", flat=True)
    forget(ids)
    Failure.objects.filter(incident__in=ids).delete()
    Incident.objects.filter(id__in=ids).delete()
    note_removed(Removal.Reason.PRUNED, ids)
    return bool(ids)


def _prune_anomalies(forgotten: set[int], cutoff: datetime) -> bool:
    """Takes one batch of ids out of `forgotten`, and deletes those anomalies unless an incident still shows them."""
    step = [forgotten.pop() for _ in range(min(STEP, len(forgotten)))]
    ids = list(Anomaly.objects.filter(id__in=step, ended_at__lt=cutoff, failures=None).values_list("id", flat=True))
    delete(Feedback, "id", ids)
    delete(Anomaly, "id", ids)
    return bool(forgotten)


def _prune_measurements(cutoff: datetime) -> bool:
    ids = list(Measurement.objects.filter(at__lt=cutoff).values_list("id", flat=True)[: STEP * 10])
    delete(Measurement, "id", ids)
    return bool(ids)


def _prune_days(cutoff: datetime) -> bool:
    old = TableDay.objects.filter(day__lt=cutoff.date()).select_for_update()
    rows = [TableDayRow(*row) for row in old.values_list(*TableDayRow._fields)[: STEP * 10]]
    replace_days(rows)
    return bool(rows)


def _prune_documents(cutoff: datetime) -> bool:
    unused = Document.objects.filter(used_on__lt=cutoff.date())
    return bool(unused.filter(id__in=list(unused.values_list("id", flat=True)[:STEP])).delete()[0])
