"""How far a table's days have been read, and whether the next day has finished loading."""

from collections.abc import Mapping
from datetime import date, datetime, timedelta

from msgspec import Struct

from lineage.events.measurements import Day
from observe.warehouses.days.dialects import midnight
from observe.warehouses.days.plan import Plan
from observe.warehouses.days.queries import Tally

ONE_DAY = timedelta(days=1)
AFTER_MIDNIGHT = timedelta(hours=1)  # The last rows of a day get this long to arrive.
PATIENCE = timedelta(hours=3)  # A day that looks incomplete is read once its rows have stood still for this long.
RECENT_DAYS = 28
FULL = 0.9  # A day looks complete with this share of the fewest rows that its weekday has had.
EARLY_END = 3600  # A day's newest row may be this many seconds earlier than on any recent day.
MORE_CHILDLESS = 0.05  # A day looks incomplete if its share of rows with no child has risen by this much.
LATE_ROWS = 0.02  # The last day is read again if its rows have changed by this share.


class Bookmark(Struct):
    terms: int  # This is a hash of the settings with which the history was read.
    next: date  # This is the first day that has not been read.
    has_history: bool = False  # The history has been read to its end.
    is_pending: bool = True  # Something is left to read, even if the table does not change.
    schema: int = 0  # This is a hash of the columns that the plan was made for.
    plan: Plan | None = None
    most_days: int = 0  # If this is set, a query of twice as many days has timed out.
    recent: dict[date, Tally] = {}  # These are the last days that were read.
    childless: dict[str, list[float]] = {}  # These are the recent shares of rows with no child in each table.
    still: tuple[date, int, datetime] | None = None  # The newest unread day has had this many rows since this time.
    looks_ahead: bool = False  # The table has rows for the coming days, as one of bookings does.
    future: tuple[int, int] = (0, 0)  # This many rows lay in the future before the last day was read, and after.
    last: int = 0  # This is a hash of the last day's profile.
    reread_at: datetime | None = None

    @property
    def last_day(self) -> date | None:
        return max(self.recent, default=None)

    def has_late_rows(self, tallies: Mapping[date, Tally]) -> bool:
        """Tells whether the last day that was read has since gained or lost rows."""
        if not (day := self.last_day) or day not in tallies:
            return False
        return abs(tallies[day].rows - self.recent[day].rows) > LATE_ROWS * self.recent[day].rows

    def whole_days(self, tallies: Mapping[date, Tally], now: datetime, at_once: bool) -> list[date]:
        """Lists the unread days that have finished loading.

        A day must be over, and must have rows up to its usual hour unless a later day has rows. If it has fewer rows
        than usual, it waits for them. `at_once` says that a person asked, who need not wait once a later day has rows.
        """
        begun = [day for day in sorted(tallies) if self.next <= day <= now.date()]
        over = [day for day in begun if midnight(day) + ONE_DAY + AFTER_MIDNIGHT <= now]
        if not over:
            return []
        *earlier, day = over
        tally, is_followed = tallies[day], day != begun[-1]
        if not self.still or self.still[:2] != (day, tally.rows):
            self.still = (day, tally.rows, now)
        known = dict(sorted((self.recent | {one: tallies[one] for one in earlier}).items())[-RECENT_DAYS:])
        alike = [own for one, own in known.items() if one.weekday() == day.weekday()] or [*known.values()] or [tally]
        has_ended = is_followed or tally.last_second >= min(own.last_second for own in alike) - EARLY_END
        is_full = tally.rows >= FULL * min(own.rows for own in alike)
        is_whole = has_ended and (is_full or self.has_waited(day, now) or (at_once and is_followed))
        return over if is_whole else earlier

    def has_waited(self, day: date, now: datetime) -> bool:
        has_stood = self.still is not None and self.still[0] == day and self.still[2] + PATIENCE <= now
        return has_stood or midnight(day) + 2 * ONE_DAY <= now

    def lacks_children(self, day: Day) -> bool:
        return any(
            count > rows * (max(self.childless.get(name, [1])) + MORE_CHILDLESS)
            for name, (count, rows) in day.childless.items()
        )

    def note(self, day: Day, tally: Tally) -> None:
        """Moves on past a day that has been read."""
        self.next = day.date + ONE_DAY
        self.recent = dict(sorted((self.recent | {day.date: tally}).items())[-RECENT_DAYS:])
        for name, (count, rows) in day.childless.items():
            self.childless[name] = [*self.childless.get(name, [])[-2:], count / (rows or 1)]
