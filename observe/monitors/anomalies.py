"""Keeps the stored anomalies in step with the stretches that the monitors find."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from django.db.models import Q

from lineage.events.datasets import column_key
from lineage.events.labels.marks import code, opening, quoted
from lineage.store.bulk import delete, row_of, select, select_ids, select_links
from lineage.store.models import Dataset, Run
from lineage.store.rows import JobLabelRow, datasets_of
from observe.monitors.baselines.band import lower_edge
from observe.monitors.downtime import review_excuses
from observe.monitors.memories import MemoryRow
from observe.monitors.models import Anomaly, Feedback
from observe.monitors.outages import note_outages
from observe.monitors.replay import Replay
from observe.monitors.rules import MonitorSettings
from observe.monitors.series import GivenFeedback, Judging, MonitorKey, UnusualStretch
from observe.monitors.terms import COUNTING_SEVERITIES, Ending, MonitorKind
from observe.monitors.wording import sentence
from observe.quality.check_labels import CheckLabelRow
from observe.quality.models import Check
from observe.quality.status import set_monitor_statuses
from observe.quality.terms import worst

DERIVED_FIELDS = [
    field.attname for field in Anomaly._meta.concrete_fields if not field.name.startswith(("silent_", "memory_"))
]
COUNTING = Q(severity__in=COUNTING_SEVERITIES)  # An open anomaly of such a severity sets its table's status and gate.


@row_of(Anomaly)
class AnomalyRow(NamedTuple):
    id: int
    monitor_id: int
    kind: str
    at: datetime
    ended_at: datetime | None


@dataclass
class AnomalyChanges:
    changed: list[Anomaly] = field(default_factory=list)
    removed: list[Anomaly] = field(default_factory=list)  # Later events showed that these were no anomalies.
    retrace: list[int] = field(default_factory=list)  # An outage or this server's downtime bears on these anomalies.


class _Found(NamedTuple):
    """What one monitor has found since its checkpoint."""

    monitor_id: int
    key: MonitorKey
    subject_name: str
    settings: MonitorSettings
    idle: bool
    stretches: list[UnusualStretch]
    ids: set[int]  # These are the ids of the stretches, and of the stored anomalies that have been judged again.


def all_feedback() -> dict[int, GivenFeedback]:
    """Reads every mark, because a merge can move a marked anomaly to another dataset. People mark few."""
    rows = Feedback.objects.values_list("id", "ending", "last_at", "ended_at", "ongoing")
    return {row[0]: GivenFeedback(*row[1:]) for row in rows}


class AnomalyStore:
    """The anomalies of the datasets and jobs that are being refreshed."""

    def __init__(self, since: Mapping[int, datetime], now: datetime, complete_since: datetime) -> None:
        self.now, self.complete_since, self._subjects = now, complete_since, list(since)
        self._by_monitor: dict[int, list[AnomalyRow]] = defaultdict(list)
        for anomaly in select(AnomalyRow, "subject", since):
            self._by_monitor[anomaly.monitor_id].append(anomaly)
        self.known = {anomaly.id for own in self._by_monitor.values() for anomaly in own}
        self._was_overdue = any(
            one.kind == MonitorKind.FRESHNESS and not one.ended_at for own in self._by_monitor.values() for one in own
        )
        self.feedback = all_feedback()
        self._found: list[_Found] = []
        self._changed: dict[int, Anomaly] = {}
        self._unconfirmed: dict[int, Anomaly] = {}

    def note(
        self,
        monitor_id: int,
        key: MonitorKey,
        subject_name: str,
        settings: MonitorSettings,
        replay: Replay,
        judging: Judging,
        idle: bool,
    ) -> None:
        """Notes what a monitor has found since its checkpoint, for `save` to compare with what is stored."""
        if monitor_id in self._by_monitor or judging.stretches:
            own = self._by_monitor.pop(monitor_id, ())
            ids = {row.id for row in own if row.at > replay.after or not row.ended_at} | judging.stretches.keys()
            stretches = [*judging.stretches.values()]
            self._found.append(_Found(monitor_id, key, subject_name, settings, idle, stretches, ids))

    def keep(self, monitor_ids: Iterable[int]) -> None:
        """Leaves the anomalies of these monitors as they are, unless they are confirmed, doubted or ended."""
        for monitor_id in monitor_ids:
            self._by_monitor.pop(monitor_id, None)

    def confirm(self, new: Anomaly, old: Anomaly | None) -> None:
        """Takes an anomaly that a monitor has found, with the stored anomaly of the same id."""
        is_needed = new.figure and new.ending != Ending.NEW_NORMAL  # It keeps its days out of a column's baseline.
        if not (old or is_needed) and new.ended_at and new.ended_at < self.complete_since:
            return  # A prune has deleted this anomaly, or would have.
        if old:
            new.severity = old.severity if old.ended_at and new.ended_at else new.severity
            new.silent_job_id, new.silent_namespace = old.silent_job_id, old.silent_namespace
            new.job_id = new.job_id or old.job_id  # The run that named the job may have been pruned.
        if not old or any(getattr(old, name) != getattr(new, name) for name in DERIVED_FIELDS):
            self._changed[new.id] = new

    def doubt(self, anomaly: Anomaly) -> None:
        """Removes a stored anomaly, unless another monitor finds it."""
        self._unconfirmed[anomaly.id] = anomaly

    def save(self) -> AnomalyChanges:
        # A monitor that was never noted has no values any more.
        orphans = {row.id for own in self._by_monitor.values() for row in own}
        stored = Anomaly.objects.in_bulk(orphans.union(*(found.ids for found in self._found)))
        jobs, labels = _jobs(self._found), _labels(self._found)
        for found in self._found:
            self._reconcile(found, {key: copy(stored[key]) for key in sorted(found.ids) if key in stored}, jobs, labels)
        self._unconfirmed |= {key: stored[key] for key in sorted(orphans) if key in stored}
        unconfirmed = [one for one in self._unconfirmed.values() if one.id not in self._changed]
        # An anomaly that ended in pruned history cannot be disproved, so it stays.
        removed = [one for one in unconfirmed if not (one.memory_id and one.ended_at)]
        self._follow_merges([one for one in unconfirmed if one.memory_id and one.ended_at])
        changed = list(self._changed.values())
        delete(Anomaly, "id", [anomaly.id for anomaly in removed])
        Anomaly.objects.bulk_create(
            changed, 200, update_conflicts=True, unique_fields=["id"], update_fields=DERIVED_FIELDS[1:]
        )
        if self.known or changed:
            self._update_statuses()
        overdue = [one for one in changed if one.kind == MonitorKind.FRESHNESS and one.ended_at is None]
        is_overdue = overdue or self._was_overdue
        excusable = review_excuses(set(self._subjects), self.now) if is_overdue else []
        return AnomalyChanges(changed, removed, note_outages(overdue) + excusable)

    def _reconcile(
        self, found: _Found, stored: dict[int, Anomaly], jobs: Mapping[int, JobLabelRow], labels: Mapping[int, str]
    ) -> None:
        if found.idle or not found.settings.enabled:
            for anomaly in (anomaly for anomaly in stored.values() if anomaly.ended_at is None):
                self.end(anomaly, Ending.DORMANT if found.idle else Ending.SWITCHED_OFF)
            return
        for stretch in found.stretches:
            self.confirm(_anomaly(found, stretch, jobs.get(stretch.id), labels), stored.pop(stretch.id, None))
        self._unconfirmed |= stored

    def _follow_merges(self, anomalies: list[Anomaly]) -> None:
        """Moves each of these anomalies to the monitor that now has its memory."""
        memories = {row.id: row for row in select(MemoryRow, "id", {one.memory_id or 0 for one in anomalies})}
        sources = {row.source for row in memories.values()}
        owners = datasets_of(sources) | dict(select_links(Check, "dataset_id", "id", sources))
        for anomaly in anomalies:
            memory = memories.get(anomaly.memory_id or 0)
            if memory and (owner := owners.get(memory.source, anomaly.subject)) != anomaly.subject:
                anomaly.subject, anomaly.dataset_id, anomaly.monitor_id = owner, owner, memory.key(owner).id
                self._changed[anomaly.id] = anomaly

    def end(self, anomaly: Anomaly, ending: Ending) -> None:
        anomaly.ended_at, anomaly.ending = max(self.now, anomaly.last_at), ending.value
        self._changed.setdefault(anomaly.id, anomaly)  # Another monitor may have found it, after a merge.

    def _update_statuses(self) -> None:
        severities = defaultdict(list)
        for key, severity in Anomaly.objects.filter(COUNTING, ended_at=None).values_list("subject", "severity"):
            severities[key].append(severity)
        tables = select_ids(Dataset, "id", "id", self._subjects)
        set_monitor_statuses({key: worst(severities[key]) if key in severities else "" for key in tables})


def _jobs(found: list[_Found]) -> dict[int, JobLabelRow]:
    """Finds each stretch's job, by the stretch's id. An overdue write belongs to the job that made the last one."""
    stretches = [(one.key, stretch) for one in found for stretch in one.stretches]
    runs = {stretch.run_id for key, stretch in stretches if key.kind == MonitorKind.FRESHNESS and stretch.run_id}
    of_run = dict(select_links(Run, "job_id", "id", runs))
    ids = {
        stretch.id: of_run.get(stretch.run_id or 0) if key.kind == MonitorKind.FRESHNESS else key.job_id
        for key, stretch in stretches
    }
    jobs = {row.id: row for row in select(JobLabelRow, "id", set(filter(None, ids.values())))}
    return {key: jobs[job_id] for key, job_id in ids.items() if job_id in jobs}


def _labels(found: list[_Found]) -> dict[int, str]:
    """Gives the label of each check whose values are unusual, and of each job whose runs are unusually long."""
    keys = [one.key for one in found if one.stretches]
    labels = {key.check_id: code(key.name) for key in keys if key.check_id}
    labels |= {check.id: quoted(check) for check in select(CheckLabelRow, "id", list(labels))}
    slow = {key.subject for key in keys if key.kind == MonitorKind.DURATION}
    return labels | {job.id: opening(job) for job in select(JobLabelRow, "id", slow)}


def _anomaly(found: _Found, stretch: UnusualStretch, job: JobLabelRow | None, labels: Mapping[int, str]) -> Anomaly:
    key = found.key
    reporter = labels.get(key.check_id or key.subject) or (opening(job) if job else "")
    return Anomaly(
        id=stretch.id,
        monitor_id=found.monitor_id,
        subject=key.subject,
        kind=key.kind,
        name=key.name,
        dataset_id=None if key.kind == MonitorKind.DURATION else key.subject,
        job_id=job.id if job else key.job_id,
        check_id=key.check_id,
        column=column_key(stretch.columns[0].name) if stretch.columns else key.column,
        severity=found.settings.severity,
        run_id=stretch.run_id,
        good_at=stretch.good_at,
        at=stretch.at,
        last_at=stretch.last_at,
        ended_at=stretch.ended_at,
        ending=stretch.ending,
        actual=stretch.value,
        low=stretch.band and lower_edge(stretch.band.low, stretch.unit),
        high=stretch.band and stretch.band.high,
        sentence=sentence(key, stretch, found.subject_name, reporter),
        # A field that is left to the database's default would differ from the stored anomaly's at every refresh.
        **dict.fromkeys(("figure", "segment_column", "sentence_with_values", "sql", "related"), ""),
        past=False,
    )
