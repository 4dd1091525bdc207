"""Applies what a parent run and its children say about each other."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from django.db.models import Exists, OuterRef

from lineage.core.pairs import earliest, grouped
from lineage.store.bulk import row_of, select, select_ids
from lineage.store.models import Edge, Output, Run
from lineage.store.refresh_queue import defer_refresh
from lineage.store.rows import JobNameRow

DEPTH = 4  # A failure explains its ancestors' over this many levels, such as DAG, task, application and write.
AFFECTED_BY_CHILDREN = "state <> 'running' AND (state = 'failed' OR task_states IS NOT NULL OR fails_with_children)"


@row_of(Run)
class ParentRow(NamedTuple):
    id: int
    shared_id: int | None
    parent_id: int | None
    job_id: int
    state: str
    started_at: datetime
    at: datetime
    child_failed: bool
    fails_with_children: bool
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
    outputs: list[int]


def settle_families(keys: Collection[int], live_at: datetime | None) -> list[int]:
    """Corrects these runs and their children. Returns the runs that expected a retry and never got one."""
    keys = _with_ancestors(keys)
    parents = [row for column in ("id", "shared_id") for row in select(ParentRow, column, keys, AFFECTED_BY_CHILDREN)]
    families = _children({parent.shared_id or parent.id for parent in parents})
    jobs = select(JobNameRow, "id", {child.job_id for family in families.values() for child in family})
    names = {job.id: job.name for job in jobs}

    changes: list[tuple[int, datetime]] = []
    final: list[int] = []
    for parent in sorted((parent for parent in parents if parent.task_states), key=lambda parent: parent.at):
        key = parent.shared_id or parent.id
        corrected = _corrected(parent, families[key], names)
        for old, new in zip(families[key], corrected, strict=True):
            if new != old:
                final += [old.id] if old.will_retry else []
                changes += [(subject, new.started_at) for subject in _store(new)]
        families[key] = corrected

    failed_below = _failed_below(parents, families)
    for parent in parents:
        state, child_failed = parent.state, parent.id in failed_below
        if parent.fails_with_children:
            last_writes = {name: run.state for run in _in_order(_own(parent, families)) for name in run.outputs}
            child_failed = "failed" in last_writes.values()
            state = "failed" if child_failed else "completed"
        if (state, child_failed) != (parent.state, parent.child_failed):
            Run.objects.filter(id=parent.id).update(state=state, child_failed=child_failed)
            changes.append((parent.job_id, parent.started_at))
    defer_refresh(earliest(changes), live_at)
    return final


def _with_ancestors(keys: Collection[int]) -> set[int]:
    found, level = set(keys), set(keys)
    for _ in range(DEPTH - 1):
        level = select_ids(Run, "parent_id", "id", level, "parent_id IS NOT NULL") - found
        found |= level
    return found


def _children(keys: Collection[int]) -> dict[int | None, list[ChildRow]]:
    return grouped((child.parent_id, child) for child in select(ChildRow, "parent_id", keys, "step = ''"))


def _own(parent: ParentRow, families: dict[int | None, list[ChildRow]]) -> list[ChildRow]:
    if parent.shared_id is None:
        return families[parent.id]
    if parent.shared_id == parent.parent_id:  # The children under its pipeline's shared id are its siblings.
        return []
    return [child for child in families[parent.shared_id] if child.started_at <= parent.at]


def _in_order(runs: list[ChildRow]) -> list[ChildRow]:
    return sorted(runs, key=lambda run: (run.started_at, run.state == "failed", run.id))


def _failed_below(parents: list[ParentRow], families: dict[int | None, list[ChildRow]]) -> set[int]:
    """Finds the parents whose failure is explained by a descendant that has an incident of its own."""
    found = set()
    levels = {parent.id: _own(parent, families) for parent in parents if not parent.fails_with_children}
    failed = {parent.id for parent in parents if parent.state == "failed"}
    for _ in range(DEPTH):
        found |= {key for key, runs in levels.items() if _has_failure(runs)}
        levels = {key: runs for key, runs in levels.items() if key in failed and key not in found}
        below = _children({run.id for runs in levels.values() for run in runs})
        levels = {key: [child for run in runs for child in below[run.id]] for key, runs in levels.items()}
    return found


def _has_failure(runs: list[ChildRow]) -> bool:
    last_tries = {(run.job_id, run.map_index): run for run in _in_order(runs)}.values()
    ran = (run for run in last_tries if run.state != "aborted")  # A skipped run is an effect, and explains nothing.
    return any(run.explained or (run.state == "failed" and not run.will_retry) for run in ran)


def _corrected(parent: ParentRow, children: list[ChildRow], names: dict[int, str]) -> list[ChildRow]:
    """Returns the children, each corrected to the final state that the scheduler reported for its task."""
    last = {(child.job_id, child.map_index): child.id for child in _in_order(children) if child.started_at <= parent.at}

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


def _store(child: ChildRow) -> list[int]:
    """Stores a corrected run and its outputs. Returns the ids of the job and the datasets that need a refresh."""
    Run.objects.filter(id=child.id).update(
        state=child.state, will_retry=child.will_retry, at=child.at, ended_at=child.at
    )
    outputs = Output.objects.filter(run=child.id, started_at=child.started_at)
    written = child.state == "completed"
    delivers = Edge.objects.filter(job=child.job_id, name_id=OuterRef("name_id"), delivers=True)
    outputs.update(state=child.state, written=written, delivered=Exists(delivers) if written else False, at=child.at)
    return [child.job_id, *outputs.values_list("dataset", flat=True)]
