"""Loads monitors as they stood before a change, and has them judge the values that have come since."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from lineage.events.facts import Schema
from lineage.events.values import EARLIEST, LATEST
from lineage.store import documents
from lineage.store.bulk import row_of, select, select_ids
from lineage.store.models import Dataset, Job
from lineage.store.rows import JobNameRow
from observe.monitors.memories import MemoryRow, memories_of, recall
from observe.monitors.models import Monitor
from observe.monitors.reloads import Reloads
from observe.monitors.replay import Replay
from observe.monitors.rules import MonitorSettings, Rules
from observe.monitors.schedules import Schedules
from observe.monitors.series import GivenFeedback, Judging, MonitorKey, Point
from observe.monitors.sources import dataset_points, job_points
from observe.monitors.terms import TOLERANCES
from observe.scope.maintenance.coverage import windows_of

CHUNK = 100  # The values of this many datasets and jobs are loaded at once.


@row_of(Monitor)
class MonitorRow(NamedTuple):
    id: int
    subject: int
    kind: str
    measure: str
    name: str
    column: str
    job_id: int | None
    check_id: int | None
    dataset_id: int | None
    unit: str
    state: str
    sensitivity: str
    severity: str
    values: int
    first_at: datetime
    last_at: datetime
    due_at: datetime | None
    checkpoints: bytes


@row_of(Dataset)
class WatchedDatasetRow(NamedTuple):
    id: int
    name: str
    is_view: bool
    dropped: bool


@dataclass(slots=True)
class Progress:
    """One monitor at a checkpoint, with the values that follow the checkpoint."""

    key: MonitorKey
    replay: Replay = field(default_factory=Replay)
    stored: MonitorRow | None = None
    points: list[Point] = field(default_factory=list)
    memories: list[MemoryRow] = field(default_factory=list)  # These are loaded only if it has no usable checkpoint.


class Subjects:
    """Some datasets and jobs whose monitors are judged together."""

    def __init__(self, ids: Collection[int], complete_since: datetime) -> None:
        """History from before `complete_since` may have been pruned."""
        self.complete_since = complete_since
        self.datasets = {row.id: row for row in select(WatchedDatasetRow, "id", ids)}
        jobs = {row.id: row.name for row in select(JobNameRow, "id", set(ids) - self.datasets.keys())}
        self.names = jobs | {row.id: row.name for row in self.datasets.values()}
        # A job that has tasks is slow because one of them is, so only the tasks are watched.
        self._parents = select_ids(Job, "parent_id", "parent_id", jobs)
        self._windows = windows_of(ids)

    def load(self, since: Mapping[int, datetime], before: datetime = LATEST) -> dict[int, Progress]:
        """Takes each monitor back to its last checkpoint before its subject's time, and reads its later values."""
        monitors, read_from = {}, dict(since)
        for stored in select(MonitorRow, "subject", since, "kind <> 'column'"):
            changed_at = EARLIEST if stored.subject in self._parents else since[stored.subject]
            replay = Replay(stored.checkpoints, changed_at)
            changed_at = replay.after if replay.rewound else changed_at
            if changed_at < self.complete_since:  # The values after the checkpoint may have been pruned.
                replay = Replay(stored.checkpoints, EARLIEST)
            read_from[stored.subject] = min(read_from[stored.subject], changed_at)
            monitors[stored.id] = Progress(MonitorKey(*stored[1:8]), replay, stored)
        read_from = {key: at for key, at in read_from.items() if key in self.names and key not in self._parents}
        if self.complete_since > EARLIEST:
            self._add_memories(monitors, read_from)

        found = dataset_points({key: at for key, at in read_from.items() if key in self.datasets}, before)
        found |= job_points({key: at for key, at in read_from.items() if key not in self.datasets}, before)
        for key, points in found.items():
            progress = monitors.get(monitor_id := key.id) or monitors.setdefault(monitor_id, Progress(key))
            progress.key, progress.points = key, points
        for progress in monitors.values():
            if self.complete_since > EARLIEST and progress.replay.series is None:
                progress.replay, progress.points = recall(progress.memories, progress.points, self.complete_since)
        return monitors

    def _add_memories(self, monitors: dict[int, Progress], read_from: dict[int, datetime]) -> None:
        """Gives their memories to the monitors that have no checkpoint, and reads on from where the memories end."""
        ready = {progress.key.subject for progress in monitors.values()}
        ready -= {progress.key.subject for progress in monitors.values() if progress.replay.series is None}
        starting = read_from.keys() - ready
        read_from |= {key: max(read_from[key], self.complete_since) for key in starting}
        for key, memory in memories_of(starting):
            progress = monitors.setdefault(key.id, Progress(key))
            if progress.replay.series is None:
                progress.memories.append(memory)
                read_from[key.subject] = min(read_from[key.subject], memory.at)

    def judge(
        self,
        monitors: Iterable[Progress],
        rules: Rules,
        feedback: Mapping[int, GivenFeedback],
    ) -> Iterator[tuple[Progress, MonitorSettings, Judging]]:
        """Runs each monitor over its values. A monitor whose dataset or job is gone is left out."""
        monitors = [progress for progress in monitors if progress.key.subject in self.names]
        details = defaultdict[str, set[int]](set)
        for progress in (one for one in monitors if one.key.kind in ("schema", "freshness")):
            details[progress.key.kind] |= progress.replay.details(progress.points)
        schemas, schedules = documents.load(Schema, details["schema"]), Schedules(details["freshness"])
        written = [one for one in monitors if one.key.kind == "volume" and one.key.job_id]
        reloads = Reloads(
            [one.points for one in written] + [[one.replay.series.last] for one in written if one.replay.series]
        )
        for progress in monitors:
            key = progress.key
            settings = rules.settings(key.subject, key.kind)
            tolerance, windows = TOLERANCES[settings.sensitivity], self._windows.get(key.subject, [])
            judging = Judging(key[1:3], tolerance, feedback, schemas, schedules.after, windows, reloads.replaces)
            progress.replay.run(progress.points, judging)
            yield progress, settings, judging
