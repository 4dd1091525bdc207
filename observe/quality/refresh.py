"""Derives the current state of checks from their results. A check belongs to its first table, or else to its job."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, time
from typing import NamedTuple

from lineage.events.facts import Definition
from lineage.events.values import EARLIEST
from lineage.store import documents
from lineage.store.bulk import delete, latest, onward, save, select, select_ids
from lineage.store.models import RefreshRequest
from lineage.store.refresh_queue import defer_refresh
from lineage.store.rows import datasets_of
from observe.quality.check_labels import tell_apart
from observe.quality.days import DayCounter
from observe.quality.models import BadPartition, Check, CheckTable
from observe.quality.partitions import update_bad_partitions
from observe.quality.retirement import Retirement, retire_checks
from observe.quality.rows import (
    VERDICTS,
    CheckIdentityRow,
    CheckTableRow,
    OverrideRow,
    ResultDetailRow,
    RetiredPartitionRow,
    VerdictRow,
    retired_partitions,
)
from observe.quality.state import CheckState, derive_states
from observe.quality.status import refresh_tables

CHUNK = 100  # The histories of this many checks are in memory at once.


class Lowering(NamedTuple):
    """A person's lowering of a check's severity to info."""

    at: datetime
    earlier_severity: str  # This is the severity that a person had set until then, or empty.
    by: str


@dataclass(slots=True)
class CheckHistory:
    """The verdicts of one check from `since` on, oldest first."""

    check_id: int
    state: CheckState | None  # This is None if later events have left the check with no result at all.
    since: datetime
    results: list[VerdictRow]
    severity: str  # This is the severity that a person set, or empty.
    live_at: datetime | None
    lowering: Lowering | None
    retirement: Retirement | None
    retired_partitions: Mapping[str, RetiredPartitionRow]


def refresh_checks(requests: Mapping[int, RefreshRequest], not_before: datetime) -> Iterator[list[CheckHistory]]:
    """Yields the checks' histories a chunk at a time. The caller must read to the end, where the states are saved.

    Daily counts and bad partitions from before the day of `not_before` are left as they are.
    """
    checks, tables = _checks_of(requests)
    days = DayCounter(requests, not_before.date())
    subject = {check.id: tables[check.id][0] if tables[check.id] else check.job_id for check in checks}
    since = {key: datetime.combine(days.since[subject[key]], time(), EARLIEST.tzinfo) for key in subject}
    entered = select(OverrideRow, "id", subject)
    overrides = {row.id: row.severity for row in entered}
    states = derive_states(checks, tables, overrides)
    retirements, retired = retire_checks(states), retired_partitions(subject)
    tell_apart(states.values())
    lowerings = {
        row.id: Lowering(row.lowered_at, row.lowered_from, row.lowered_by) for row in entered if row.lowered_at
    }

    for start in range(0, len(checks), CHUNK):
        keys = [(check.id, since[check.id]) for check in checks[start : start + CHUNK]]
        windows = onward(VerdictRow, "quality_check_id", keys, where=VERDICTS)
        histories = [
            CheckHistory(
                key,
                states.get(key),
                at,
                results,
                overrides.get(key, ""),
                requests[subject[key]].live_at,
                lowerings.get(key),
                retirements.get(key),
                retired[key],
            )
            for (key, at), results in windows.items()
        ]
        update_bad_partitions(windows, states, overrides, retired)
        for history in histories:
            if history.state:
                days.count(subject[history.check_id], history.state, history.results)
        yield histories

    save(Check, map(vars, states.values()))
    empty = subject.keys() - states.keys()
    for model, column in ((Check, "id"), (CheckTable, "quality_check_id"), (BadPartition, "quality_check_id")):
        delete(model, column, empty)
    days.store()
    refresh_tables({*requests, *(table for check in checks for table in tables[check.id])})


def _checks_of(requests: Mapping[int, RefreshRequest]) -> tuple[list[CheckIdentityRow], dict[int, list[int]]]:
    """Returns the checks that belong to these subjects, and the tables of each.

    A check on one of these tables may belong to another table. A refresh of that table is requested instead.
    """
    ids = select_ids(CheckTable, "quality_check_id", "dataset_id", requests)
    checks = select(CheckIdentityRow, "id", ids)
    checks += [row for row in select(CheckIdentityRow, "job_id", requests, "dataset_id IS NULL") if row.id not in ids]
    links = select(CheckTableRow, "quality_check_id", [check.id for check in checks])
    stale = _no_longer_tested(links)
    delete(CheckTable, "id", [link.id for link in stale])
    links = [link for link in links if link not in stale]
    dataset_of = datasets_of({link.name_id for link in links})

    tables: dict[int, list[int]] = defaultdict(list)
    moved = {link.dataset_id for link in stale}
    for link in sorted(links, key=lambda link: link.name_id):
        dataset = dataset_of.get(link.name_id, link.dataset_id)
        if dataset != link.dataset_id:  # Names were merged, or a merge was undone.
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


def _no_longer_tested(links: list[CheckTableRow]) -> set[CheckTableRow]:
    """Finds the tables that were edited out of a check, and so are missing from its latest result."""
    counts = Counter(link.quality_check_id for link in links)
    newest = latest(ResultDetailRow, "quality_check_id", [key for key, count in counts.items() if count > 1])
    last = {key: rows[0].definition_id for key, rows in newest.items() if rows}
    definitions = documents.load(Definition, last.values())
    marks = {key: definitions.get(definition, Definition()).marks for key, definition in last.items()}
    return {link for link in links if (own := marks.get(link.quality_check_id)) and link.name_id not in own}
