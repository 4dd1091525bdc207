"""Derives the current state of checks from their results. A check belongs to its first table, or else to its job."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, time
from typing import Any

from lineage.events.values import EARLIEST
from lineage.store.bulk import delete, onward, save, select
from lineage.store.models import Name, RefreshRequest
from lineage.store.refresh_queue import defer_refresh
from observe.quality.days import DayCounter
from observe.quality.models import BadPartition, Check, CheckTable, Result
from observe.quality.partitions import update_bad_partitions
from observe.quality.state import VERDICTS, derive_states
from observe.quality.status import refresh_tables

CHECK_COLUMNS = "id name column tool inferred passes_silently job_id dataset_id"
CHUNK = 100  # checks whose history is in memory at once


@dataclass(slots=True)
class CheckHistory:
    """The verdicts of one check from `since` on, oldest first."""

    check_id: int
    state: dict[str, Any] | None  # its row; None where later events left it with no result at all
    since: datetime
    results: list[Any]
    severity: str  # as a person set it, or empty
    live_at: datetime | None


def refresh_checks(requests: Mapping[int, RefreshRequest]) -> Iterator[list[CheckHistory]]:
    """Yields histories a chunk at a time, and is done only once it has been read to the end."""
    checks, tables = _checks_of(requests)
    days = DayCounter(requests)
    subject = {check.id: tables[check.id][0] if tables[check.id] else check.job_id for check in checks}
    since = {key: datetime.combine(days.since[subject[key]], time(), EARLIEST.tzinfo) for key in subject}
    states, overrides = derive_states(checks, tables)

    for start in range(0, len(checks), CHUNK):
        keys = [(check.id, since[check.id]) for check in checks[start : start + CHUNK]]
        windows = onward(Result, "at outcome partition severity will_retry", "quality_check_id", keys, where=VERDICTS)
        histories = [
            CheckHistory(key, states.get(key), at, results, overrides.get(key, ""), requests[subject[key]].live_at)
            for (key, at), results in windows.items()
        ]
        update_bad_partitions(windows, states, overrides)
        for history in histories:
            if history.state:
                days.count(subject[history.check_id], history.state, history.results)
        yield histories

    save(Check, states.values())
    empty = subject.keys() - states.keys()
    for model, column in ((Check, "id"), (CheckTable, "quality_check_id"), (BadPartition, "quality_check_id")):
        delete(model, column, empty)
    days.store()
    refresh_tables({*requests, *(table for check in checks for table in tables[check.id])})


def _checks_of(requests: Mapping[int, RefreshRequest]) -> tuple[list[Any], dict[int, list[int]]]:
    """The checks that belong to these subjects, and their tables. Any other on them has its own subject marked."""
    ids = {row.quality_check_id for row in select(CheckTable, "quality_check_id", "dataset_id", requests)}
    checks = select(Check, CHECK_COLUMNS, "id", ids)
    checks += [
        row for row in select(Check, CHECK_COLUMNS, "job_id", requests, "dataset_id IS NULL") if row.id not in ids
    ]
    links = select(
        CheckTable, "id quality_check_id dataset_id name_id", "quality_check_id", [check.id for check in checks]
    )
    dataset_of = dict(select(Name, "id dataset_id", "id", {link.name_id for link in links}))

    tables: dict[int, list[int]] = defaultdict(list)
    moved = set()
    for link in sorted(links, key=lambda link: link.name_id):
        dataset = dataset_of.get(link.name_id, link.dataset_id)
        if dataset != link.dataset_id:  # names were merged or parted
            CheckTable.objects.filter(id=link.id).update(dataset=dataset)
            moved |= {dataset, link.dataset_id}
        if dataset not in tables[link.quality_check_id]:
            tables[link.quality_check_id].append(dataset)

    own = []
    others: dict[int, list[RefreshRequest]] = defaultdict(list)
    for check in sorted(checks):
        first = tables[check.id][0] if tables[check.id] else None
        if check.dataset_id not in (None, first):
            moved |= {check.dataset_id, first or check.job_id}
        if first is None or first in requests:
            own.append(check)
        else:
            others[first] += [requests[table] for table in tables[check.id] if table in requests]
    for first, causes in others.items():
        for cause in causes:
            defer_refresh({first: cause.since}, cause.live_at)
    for key in moved & requests.keys():
        requests[key].since = EARLIEST
    defer_refresh(dict.fromkeys(moved - requests.keys(), EARLIEST))
    return own, tables
