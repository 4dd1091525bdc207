"""Applies what a parent run and its children say about each other."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from lineage.store.bulk import row_of, select
from lineage.store.models import Output, Run
from lineage.store.refresh_queue import defer_refresh
from lineage.store.rows import JobNameRow


@row_of(Run)
class ParentRow(NamedTuple):
    id: int
    job_id: int
    started_at: datetime
    at: datetime
    child_failed: bool
    task_states: dict[str, str] | None


@row_of(Run)
class ChildRow(NamedTuple):
    id: int
    job_id: int
    parent_id: int | None
    state: str
    started_at: datetime
    at: datetime
    map_index: int | None
    will_retry: bool
    explained: bool


def settle_families(keys: Collection[int], live_at: datetime | None) -> list[int]:
    """Corrects the children of these runs. Returns those that were to be retried, and turned out to be the last try."""
    parents = select(ParentRow, "id", keys, "state <> 'running' AND (state = 'failed' OR task_states IS NOT NULL)")
    families = defaultdict(list)
    for child in select(ChildRow, "parent_id", [parent.id for parent in parents], "step = ''"):
        families[child.parent_id].append(child)
    jobs = select(JobNameRow, "id", {child.job_id for family in families.values() for child in family})
    names = {job.id: job.name for job in jobs}

    since: dict[int, datetime] = {}
    final: list[int] = []
    for parent in parents:
        children = families[parent.id]
        if parent.task_states:
            corrected = _corrected(parent, children, names)
            for old, new in zip(children, corrected, strict=True):
                if new != old:
                    final += [old.id] if old.will_retry else []
                    _store(new, since)
            children = corrected
        child_failed = any(child.explained or (child.state == "failed" and not child.will_retry) for child in children)
        if child_failed != parent.child_failed:
            Run.objects.filter(id=parent.id).update(child_failed=child_failed)
            since[parent.job_id] = min(since.get(parent.job_id, parent.started_at), parent.started_at)
    defer_refresh(since, live_at)
    return final


def _corrected(parent: ParentRow, children: list[ChildRow], names: dict[int, str]) -> list[ChildRow]:
    """Returns each child as the scheduler's final state for its task says that it ended."""
    tries = sorted(children, key=lambda child: (child.started_at, child.id))
    last = {(child.job_id, child.map_index): child.id for child in tries if child.started_at <= parent.at}

    def correct(child: ChildRow) -> ChildRow:
        state = (parent.task_states or {}).get(names.get(child.job_id, ""))
        is_last = last.get((child.job_id, child.map_index)) == child.id
        if state is None or child.started_at > parent.at:
            return child
        if child.state == "running":  # It was killed before it could send its end.
            if is_last:
                return child._replace(state=state, will_retry=False, at=parent.at)
            return child._replace(state="failed", will_retry=True)
        if child.will_retry and is_last and state == "failed":  # It failed for good, although it had tries left.
            return child._replace(will_retry=False)
        if child.state == "completed" and is_last and state == "aborted" and child.map_index is None:
            return child._replace(state=state)  # The task skipped itself.
        return child

    return list(map(correct, children))


def _store(child: ChildRow, since: dict[int, datetime]) -> None:
    Run.objects.filter(id=child.id).update(
        state=child.state, will_retry=child.will_retry, at=child.at, ended_at=child.at
    )
    outputs = Output.objects.filter(run=child.id, started_at=child.started_at)
    outputs.update(state=child.state, written=child.state == "completed", at=child.at)
    for key in (child.job_id, *outputs.values_list("dataset", flat=True)):
        since[key] = min(since.get(key, child.started_at), child.started_at)
