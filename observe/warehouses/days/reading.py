"""Reads a table's history, and from then on each day once it has finished loading."""

from collections.abc import Iterator
from datetime import date, timedelta

import msgspec
from django.utils import timezone

from lineage.core.ids import make_id
from lineage.events.measurements import Day
from lineage.store.models import Dataset
from observe.warehouses.days.bookmark import AFTER_MIDNIGHT, ONE_DAY, RECENT_DAYS, Bookmark
from observe.warehouses.days.dialects import midnight
from observe.warehouses.days.plan import Plan, make_plan
from observe.warehouses.days.profiling import profile_days
from observe.warehouses.days.queries import Span, Tally
from observe.warehouses.errors import TIMEOUT, NoAnswerError
from observe.warehouses.finder import find_tables
from observe.warehouses.models import MeasuredTable
from observe.warehouses.specs import profiled_columns, settings_of
from observe.warehouses.tables import Table

ENOUGH_FOR_A_PLAN = 500  # A plan that was made from fewer rows is made again.
MOST_SIBLINGS = 300
WEEK = timedelta(days=7)
REREAD_EVERY = timedelta(hours=1)


class Reader:
    """Reads one table's unread days. `at_once` says that a person asked for them."""

    def __init__(self, state: MeasuredTable, table: Table, at_once: bool = False) -> None:
        self.state, self.table, self.at_once, self.now = state, table, at_once, timezone.now()
        self.connection, self.today = table.session.connection, self.now.date()
        self.settings = own = settings_of(self.connection, state.name)
        terms = make_id(own.time_column, own.history_days, *own.columns, self.connection.show_values)
        stored = msgspec.convert(state.days, Bookmark) if state.days else None
        new = Bookmark(terms, self.today - timedelta(days=own.history_days))
        self.mark = stored if stored and stored.terms == terms else new
        self.tallies: dict[date, Tally] = {}
        self.next_at, self.is_unusual, self.empty_days = state.next_at, False, 0

    def begin(self, has_changed: bool) -> None:
        """Keeps the table due while there is something to read, so that an outage or a restart only delays that."""
        # A repair may not show as a change, so a day with an anomaly is read again in any case.
        self.is_unusual = Dataset.objects.filter(
            id=self.state.dataset_id or 0, anomalies__ended_at=None, anomalies__seen_at__isnull=False
        ).exists()
        self.mark.is_pending |= has_changed or self.is_unusual or self.at_once
        self.state.next_at = self.now if self.mark.is_pending else self.next_at
        self._keep()

    @property
    def done(self) -> float:
        """The share of the history that has been read, which stays below 1."""
        return max(0.99 - (self.today - self.mark.next).days / self.settings.history_days, 0)

    def read(self) -> Iterator[list[Day]]:
        """Yields days, oldest first. The caller stores each list together with the state, so it can stop anywhere."""
        mark = self.mark
        # The last day that was read is counted again, in case it has gained rows.
        start, is_last = mark.next - ONE_DAY * (mark.last_day == mark.next - ONE_DAY), not mark.is_pending
        while not is_last:
            count = min(self._days_at_a_time(), (self.today - max(start, mark.next)).days)
            end = max(start, mark.next) + timedelta(days=count)
            try:
                days = self._read(start, end if end < self.today else None)
            except NoAnswerError as error:
                if str(error) != TIMEOUT or count <= 1:
                    raise
                mark.most_days = count // 2
                self.tallies = {day: tally for day, tally in self.tallies.items() if day < start}
                continue
            finally:
                self._keep()
            start, is_last = end, end >= self.today
            yield days

    def _keep(self) -> None:
        self.state.days = msgspec.json.decode(msgspec.json.encode(self.mark))

    def _days_at_a_time(self) -> int:
        """A query reads about the connection's `most_rows` at most, but always one whole day."""
        count = self.mark.most_days or 10**6
        if self.table.is_large:
            busiest = max((tally.rows for tally in (self.mark.recent | self.tallies).values()), default=0)
            count = min(count, self.connection.most_rows // busiest if busiest else min(self.empty_days, WEEK.days))
        return max(count, 1)

    def _read(self, start: date, end: date | None) -> list[Day]:
        """Counts the rows of these days, and profiles the days that are ready. With no `end`, they are the newest."""
        mark, key, horizon = self.mark, self.settings.time_column, self.today + 3 * ONE_DAY
        self.tallies |= Span(self.table, key, start, end).tallies(horizon)
        if end and not self.tallies:  # The rows of a recent day may yet come, but those of older days will not.
            self.empty_days += (end - start).days
            mark.next = max(mark.next, min(end, self.today - WEEK))
        future = sum(tally.rows for day, tally in self.tallies.items() if day > self.today + ONE_DAY)
        if not (mark.has_history or end):
            mark.looks_ahead = horizon - ONE_DAY in self.tallies
        future = 0 if mark.looks_ahead else mark.future[1] if end else future

        wanted, again = mark.whole_days(self.tallies, self.now, self.at_once), mark.last_day
        is_due = self.at_once or not mark.reread_at or mark.reread_at + REREAD_EVERY <= self.now
        has_reason = mark.has_late_rows(self.tallies) or (not wanted and (self.is_unusual or future != mark.future[1]))
        if again in self.tallies and has_reason and (is_due or wanted):
            wanted, mark.reread_at = [again, *wanted], self.now
        days = self._accept(self._profile(wanted), future) if wanted else []
        if not end:
            mark.has_history = True
            is_short = any(count > rows / 2 for day in days[-1:] for count, rows in day.childless.values())
            self._look_again(soon=self.is_unusual or is_short or (has_reason and not is_due))
        return days

    def _profile(self, wanted: list[date]) -> list[Day]:
        tallies = {day: self.tallies[day] for day in wanted}
        span = self._span(tallies)

        def note(problem: str) -> None:
            self.state.problem = problem

        return profile_days(span, self._plan(span), tallies, self.now, note)

    def _span(self, tallies: dict[date, Tally]) -> Span:
        rows = sum(tally.rows for tally in tallies.values())
        return Span(self.table, self.settings.time_column, min(tallies), max(tallies) + ONE_DAY, rows)

    def _plan(self, span: Span) -> Plan:
        mark, schema = self.mark, make_id(repr(self.table.entry.columns))
        if mark.plan and mark.schema == schema and mark.plan.rows >= ENOUGH_FOR_A_PLAN:
            return mark.plan
        # Some earlier days are sampled too, since a single day may be small or may itself be broken.
        known = mark.recent | {day: own for day, own in self.tallies.items() if day < (span.end or day)}
        days = sorted(known)[-min(RECENT_DAYS, self._days_at_a_time()) :]
        others = self.connection.measured.filter(included=True).exclude(id=self.state.id)
        schema_name = self.state.name.rpartition(".")[0]
        names = others.filter(name__startswith=schema_name).order_by("name").values_list("name", flat=True)
        listed = [name for name in names if settings_of(self.connection, name).profile][:MOST_SIBLINGS]
        siblings = [one for one in find_tables(self.table.session, listed).values() if isinstance(one, Table)]
        keys = dict.fromkeys([self.settings.time_column, *profiled_columns(self.settings, self.table.entry)])
        mark.plan = make_plan(self._span({day: known[day] for day in days}), list(keys), siblings, self.now)
        mark.schema = schema
        return mark.plan

    def _accept(self, days: list[Day], future: int) -> list[Day]:
        """Moves the bookmark past these days, and gives those that are news. The newest may wait for its children."""
        mark, accepted = self.mark, []
        for day in days:
            is_new, is_newest = day.date >= mark.next, day is days[-1]
            if is_new and mark.lacks_children(day) and not (self.at_once or mark.has_waited(day.date, self.now)):
                break
            before = mark.future[1] if is_new else mark.future[0]
            mark.future = (before, future if is_newest else mark.future[1])
            if not mark.looks_ahead:
                more = max(mark.future[1] - before, 0)
                day.shares.setdefault(self.settings.time_column, {})["future"] = (more, day.rows + more)
            content = make_id(msgspec.json.encode(day, order="sorted").decode())
            if is_new or content != mark.last:
                accepted.append(day)
            day.past, mark.last = not mark.has_history, content
            mark.note(day, self.tallies[day.date])
        return accepted

    def _look_again(self, soon: bool) -> None:
        """A table that a job reports is otherwise looked at only after its next write."""
        unread = [day for day in self.tallies if self.mark.next <= day <= self.today]
        self.mark.is_pending, self.state.next_at = bool(unread) or soon, self.next_at
        if self.mark.is_pending:
            ready_at = midnight(unread[0]) + ONE_DAY + AFTER_MIDNIGHT if unread and not soon else self.now
            at = ready_at if ready_at > self.now else self.now + self.connection.measure_every
            self.state.next_at = min(at, self.state.next_at or at)
