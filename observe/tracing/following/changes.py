"""Gathers how a source has changed since the data was good: from its measurements, and from a look at it now."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from lineage.events.facts import Column, Schema
from lineage.events.measurements import Profile
from lineage.events.row_changes import RowChanges
from lineage.events.schemas import ColumnChange, compare
from lineage.store.bulk import latest
from observe.monitors.lookups import changes_before
from observe.monitors.profiles import ProfileRow, profiles_before
from observe.tracing.evidence.lookups import is_unusual, overlaps
from observe.tracing.following.inquiry import Inquiry
from observe.tracing.state import HORIZON, TableState
from observe.warehouses.lookups import Checksums, changes_since_measured


class Change(NamedTuple):
    """Some rows that were touched in one way."""

    rows: int
    keys: set[int]  # These are the checksums of their keys. A measurement names only the first few hundred.
    is_unusual: bool


@dataclass
class Changes:
    present: Checksums
    since_good: list[RowChanges]  # These are newest first.
    is_complete: bool  # The rows were being compared already when the data was good, so no change is missing.
    earlier: list[RowChanges] = field(default_factory=list)

    def _change(self, count: Callable[[RowChanges], int], keys: Callable[[RowChanges], list[int]]) -> Change:
        total = sum(map(count, self.since_good))
        named = {key for one in self.since_good for key in keys(one)}
        unusual = any(is_unusual(count(one), list(map(count, self.earlier))) for one in self.since_good)
        return Change(total, named, unusual)

    @property
    def added(self) -> Change:
        return self._change(lambda one: one.added, lambda one: one.rows.get("added", []))

    @property
    def repeated(self) -> Change:
        keys = [key for key in self.added.keys if self.present.groups.get(key, [0])[0] > 1]
        return self._change(lambda one: one.repeated, lambda one: keys)

    @property
    def removed(self) -> Change:
        return self._change(lambda one: one.removed, lambda one: [])

    @property
    def replaced(self) -> list[str]:
        return sorted({column for one in self.since_good for column in one.replaced})

    def changed(self, column: str) -> Change:
        return self._change(lambda one: one.columns.get(column, 0), lambda one: one.changed_in(column))

    @property
    def usually_grows(self) -> bool:
        return any(one.added for one in self.earlier)


def row_changes(state: TableState, inquiry: Inquiry) -> Changes | None:
    """Gives None unless the table's rows have been compared by checksum since the data was good."""
    key, good, read = state.dataset_id, state.window.good, state.window.last
    if not (good and (now := changes_since_measured(key, inquiry.tables[key]))):
        return None
    present, latest_change = now
    is_complete = present.compared_since is not None and present.compared_since <= _good_until(state)
    changes, until = Changes(present, [latest_change], is_complete), latest_change.since + HORIZON
    recorded = [(at, one) for at, _, one in changes_before([(key, until)])[key, until]]
    if present.last_change and all(one.since != present.last_change[1].since for _, one in recorded):
        recorded.insert(0, present.last_change)
    for at, one in recorded:
        is_new = one.since >= good.start or overlaps(one.since, at, good.start, read.end)
        (changes.since_good if is_new else changes.earlier).append(one)
    return changes


def good_profile(state: TableState) -> Profile | None:
    """Finds the last profile of the whole table from when the data was good."""
    profiles = profiles_before(state.dataset_id, _good_until(state)) if state.window.good else []
    return next((one for one in profiles[:1] if not one.time_column), None)


def column_changes(state: TableState, inquiry: Inquiry) -> list[ColumnChange]:
    """Lists the columns that have gone, come or changed their type since the data was good."""
    if not state.window.good:
        return []
    key, catalog = (state.dataset_id, _good_until(state)), inquiry.history.catalog
    rows = latest(ProfileRow, "dataset_id", [key], 8, "schema_id IS NOT NULL")[key]
    catalog.load_schemas(row.schema_id for row in rows)
    for row in sorted(rows, key=lambda row: row.profile is None):
        if (before := catalog.schemas.get(row.schema_id or 0)) and not before.partial:
            # Only a connection's own measurement is sure to spell each type as the catalogue does.
            columns = inquiry.tables[state.dataset_id].entry.columns.values()
            return compare(before, Schema(tuple(Column(one.name, one.type * bool(row.profile)) for one in columns)))
    return []


def _good_until(state: TableState) -> datetime:
    """A table that jobs write stays good until its next write. Any other may have changed just after it was read."""
    assert state.window.good
    return state.window.good.end if state.live or not state.new_writes else state.new_writes[0].started_at
