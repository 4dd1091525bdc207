"""Measures one table, and reports the measurement as an event."""

from datetime import datetime, timedelta
from typing import Any

import msgspec
from django.utils import timezone

from lineage.core.ids import make_id
from lineage.events.measurements import Day, Profile, measurement_event
from observe.warehouses.catalogue import TIME_KINDS
from observe.warehouses.categories import read_values
from observe.warehouses.days.plan import suggest_time_column
from observe.warehouses.errors import NoAnswerError, UnavailableError
from observe.warehouses.lookups import compound_key, is_lookup, look_for_changes
from observe.warehouses.models import MeasuredTable, TableVersion
from observe.warehouses.specs import TableSettings, profiled_columns, settings_of
from observe.warehouses.tables import ALL_ROWS, Table

SETTLING = timedelta(minutes=5)
MOST_WAITS = 6
RECENT = timedelta(days=3)
LOOKUP_AGAIN = timedelta(hours=25)  # A small table that its job seldom writes may be edited by hand meanwhile.


class Fingerprint(msgspec.Struct, frozen=True):
    """The facts that tell one version of a table from the next."""

    generation: str
    counter: float
    rows: int | None
    terms: int  # This is a hash of the table's settings.
    content: int | None  # This is a hash of the profile and the newest time, if there were any.
    schema: int

    def follows(self, last: "Fingerprint", by_counter: bool) -> bool:
        """Tells whether the data has changed. A counter falls when a server restarts, which changes no data."""
        pairs: list[tuple[object, object]] = [(self.generation, last.generation or None), (self.rows, last.rows)]
        pairs += [(self.content, last.content)] if self.terms == last.terms else []
        risen = by_counter and self.counter > last.counter
        return risen or any(None not in pair and pair[0] != pair[1] for pair in pairs)


def measure(state: MeasuredTable, table: Table, is_reported: bool, at_once: bool = False) -> dict[str, Any] | None:
    """Updates `state`, and returns the event. Unless `at_once` is set, a change must settle first.

    `is_reported` says whether a job reports its writes to the table. If no job does, a change that is measured here
    counts as a write.
    """
    connection, entry, now = table.session.connection, table.entry, timezone.now()
    settings, last = settings_of(connection, state.name), state.seen and msgspec.convert(state.seen, Fingerprint)
    terms, schema = make_id(repr(settings)), make_id(repr(entry.columns))
    holds_rows = settings.profile or not entry.is_view  # Counting a view's rows would run its query.
    state.next_at = now + connection.measure_every if holds_rows and (entry.is_view or not is_reported) else None
    state.problem, profile = "", Profile(tracks_changes=not is_reported and holds_rows)
    lacks_time = settings.profile and not table.has(settings.time_column, TIME_KINDS)
    state.suggested = suggest_time_column(entry) if lacks_time else ""

    # Some catalogues keep whole seconds, so a second change within the same second would not show.
    counter = 0 if entry.changed_at and entry.changed_at > now - timedelta(seconds=2) else entry.counter
    untouched = last and counter and (entry.generation, counter) == (last.generation, last.counter)
    marker, version = table.session.engine.marker, None
    if (
        last
        and untouched
        and (marker != "late" or table.size == last.rows)
        and not is_reported
        and (terms, schema) == (last.terms, last.schema)
        and (not is_lookup(table, settings, last.rows) or TableVersion.objects.filter(table=state).update(seen_at=now))
    ):
        seen, rows = last, last.rows
    else:
        rows = table.size if holds_rows else None
        newest = _add_columns(profile, state, table, settings, now)
        if profile.columns and is_lookup(table, settings, rows):
            version = _add_changes(profile, state, table)
            state.next_at = state.next_at or now + LOOKUP_AGAIN
        # An answer that is missing must not look like a change.
        content = make_id(newest, repr(profile.columns)) if newest or profile.columns else None
        seen = Fingerprint(entry.generation, counter, rows, terms, content, schema)
    profile.changed = is_reported or not last or bool(profile.changes) or seen.follows(last, marker != "eager")

    # An unreported load may still be running, so a change is measured again later, several times if rows are gone.
    shrank = bool(last and rows is not None and rows < (last.rows or 0))
    if last and profile.changed and not (is_reported or at_once) and state.waits < (MOST_WAITS if shrank else 1):
        state.waits, state.next_at = state.waits + 1, now + SETTLING
        return None
    state.waits, state.seen, state.new_version = 0, msgspec.to_builtins(seen), version
    if last and profile.changed and not is_reported:
        state.changed_at = now
    if marker == "exact":
        state.changed_at = entry.changed_at or state.changed_at
    if not profile.changed:
        rows, profile = None, Profile(tracks_changes=profile.tracks_changes)
    shown = entry.columns.values() if profile.changed or not last or last.schema != schema else ()
    columns = [(column.name, column.type) for column in shown]
    return measurement_event(connection.namespace, state.name, timezone.now(), rows, columns, profile)


def day_events(table: Table, days: list[Day]) -> list[dict[str, Any]]:
    """Gives each day an event of its own. Their times differ, so that a prune can keep some of them."""
    connection, now = table.session.connection, timezone.now()
    key = settings_of(connection, table.name).time_column
    times = (now - timedelta(microseconds=place) for place in reversed(range(len(days))))
    return [
        measurement_event(connection.namespace, table.name, at, None, [], Profile(time_column=key, day=day))
        for at, day in zip(times, days, strict=True)
    ]


def _add_changes(profile: Profile, state: MeasuredTable, table: Table) -> TableVersion | None:
    """Compares the rows of a small table with those last measured. A failure here keeps the rest of the profile."""
    try:
        version, profile.changes = look_for_changes(state, table, list(profile.columns))
    except UnavailableError:
        raise
    except NoAnswerError as error:
        state.problem = f"its rows could not be compared, because {error}"
        return None
    profile.key = compound_key(version)
    return version


def _add_columns(
    profile: Profile, state: MeasuredTable, table: Table, settings: TableSettings, now: datetime
) -> datetime | None:
    """Profiles the columns, and returns the table's newest time. A failure here keeps the count and the schema."""
    known = table.entry.columns
    keys = profiled_columns(settings, table.entry)
    if missing := [key for key in settings.columns if key not in known]:
        state.problem = f"it has no column `{missing[0]}`"
    try:
        if settings.is_by_day:  # `observe.warehouses.days` profiles the columns.
            return table.newest(settings.time_column, now, now - RECENT)
        rows = table.recent(settings.time_column, settings.window, now) if settings.time_column else ALL_ROWS
        if settings.profile and rows is not None:
            profile.rows, profile.columns = table.profile(keys, rows, distinct=True, values=True)
            profile.time_column = settings.time_column
            if table.session.connection.show_values:
                profile.values = read_values(table, rows, profile.rows, profile.columns)
    except UnavailableError:
        raise
    except NoAnswerError as error:
        state.problem = str(error)
        return None
    return rows.until if rows else None
