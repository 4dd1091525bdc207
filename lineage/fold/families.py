"""What a parent run and its children say about each other."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import Any

from lineage.store.bulk import select
from lineage.store.models import Job, Output, Run
from lineage.store.refresh_queue import defer_refresh

PARENT_COLUMNS = "id job_id state started_at at child_failed task_states"
CHILD_COLUMNS = "id job_id parent_id state started_at at map_index will_retry explained"


def settle_families(keys: Collection[int], live_at: datetime | None) -> list[int]:
    """Returns the runs that were to be retried, and have turned out to be the last try."""
    parents = select(
        Run, PARENT_COLUMNS, "id", keys, "state <> 'running' AND (state = 'failed' OR task_states IS NOT NULL)"
    )
    families = defaultdict(list)
    for child in select(Run, CHILD_COLUMNS, "parent_id", [parent.id for parent in parents], "step = ''"):
        families[child.parent_id].append(child)
    names = dict(select(Job, "id name", "id", {child.job_id for family in families.values() for child in family}))

    since: dict[int, datetime] = {}
    final: list[int] = []
    for parent in parents:
        children = families[parent.id]
        if parent.task_states:
            words = _last_words(parent, children, names)
            final += [child.id for child, changes in words if child.will_retry and changes]
            children = [_close(child, changes, since) for child, changes in words]
        child_failed = any(child.explained or (child.state == "failed" and not child.will_retry) for child in children)
        if child_failed != parent.child_failed:
            Run.objects.filter(id=parent.id).update(child_failed=child_failed)
            since[parent.job_id] = min(since.get(parent.job_id, parent.started_at), parent.started_at)
    defer_refresh(since, live_at)
    return final


def _last_words(parent: Any, children: list[Any], names: dict[int, str]) -> list[tuple[Any, dict[str, Any]]]:
    """Each child, with the changes that the scheduler's final state for its task calls for."""
    tries = sorted(children, key=lambda child: (child.started_at, child.id))
    last = {(child.job_id, child.map_index): child.id for child in tries if child.started_at <= parent.at}
    found = []
    for child in children:
        word = parent.task_states.get(names.get(child.job_id))
        is_last = last.get((child.job_id, child.map_index)) == child.id
        changes: dict[str, Any] = {}
        if word is None or child.started_at > parent.at:
            pass
        elif child.state == "running":  # killed before it could say so
            changes = {"state": word if is_last else "failed", "will_retry": not is_last, "at": parent.at}
            if not is_last:
                changes["at"] = child.at
        elif child.will_retry and is_last and word == "failed":  # failed for good with tries left
            changes = {"will_retry": False}
        elif child.state == "completed" and is_last and word == "aborted" and child.map_index is None:  # skipped itself
            changes = {"state": word}
        found.append((child, changes))
    return found


def _close(child: Any, changes: dict[str, Any], since: dict[int, datetime]) -> Any:
    if not changes:
        return child
    closed = child._replace(**changes)
    Run.objects.filter(id=child.id).update(**changes, ended_at=closed.at)
    outputs = Output.objects.filter(run=child.id, started_at=child.started_at)
    outputs.update(state=closed.state, written=closed.state == "completed", at=closed.at)
    for key in (child.job_id, *outputs.values_list("dataset", flat=True)):
        since[key] = min(since.get(key, child.started_at), child.started_at)
    return closed
