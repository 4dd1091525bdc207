"""A baseline for row counts. Where the count is the size of a table that grows, it judges the growth."""

from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from typing import Self

from msgspec import Struct

from observe.monitors.baselines.band import DAY, WEEK, Band, middle
from observe.monitors.baselines.seasonal import RECURRING, Seasonal

SHRUNK = 0.9  # A growing table that falls below this share of its size stays unusual until it regains that share.
FEWEST_COUNTS = 6  # Fewer counts than this may all rise by chance.
RERUN = 0.5  # A value that follows another within this share of the usual gap is a rerun.
HISTORY = 4  # One of a table's first two days loads its history if it brings this many times the rows of any later day.


class Volume(Struct, array_like=True, tag=True):
    seasonal: Seasonal
    grows: bool
    gap: float  # This is the usual time between two values.
    last_at: float
    last: float
    good: float  # This is the latest usual count.
    fell_at: float  # The count has not fallen since this time.
    surplus: tuple[float, float]  # This is when growth was last unusual, and by how many rows it was above usual.
    largest_gain: tuple[float, float] = (0, 0)  # This is the time and size of the week's largest surplus in the band.
    steps: int = 0  # These count the values since `fell_at`, and the rises among them.
    rises: int = 0
    load_at: float = 0.0  # This is the time of the latest value that was no rerun.
    loaded: list[float] = []  # These are the rows of that value and its reruns. A count that repeats is listed once.
    fault: int = 0  # This is -1 after too few rows and 1 after too many, until a value shows that the fault is over.
    thin_reruns: int = 0  # This many reruns in a row have replaced the table with fewer rows than usual.
    falls: float = 0.0  # The count fell in about this many of its last ten values.

    @classmethod
    def learned_from(cls, values: list[tuple[float, float]]) -> Self:
        grows, (at, count) = is_growing([count for _, count in values]), values[-1]
        steps = [(at, value - earlier) for (_, earlier), (at, value) in pairwise(values)]
        loads = _without_history(steps if grows else values)
        gap = middle([later[0] - earlier[0] for earlier, later in pairwise(loads)])
        typical = middle([rows for _, rows in loads])
        surplus = max(((when, rows - typical) for when, rows in loads), key=lambda one: abs(one[1]))
        thin = sum(later[0] - earlier[0] < RERUN * gap and later[1] < typical for earlier, later in pairwise(loads))
        seasonal = Seasonal.learned_from(loads)
        return cls(seasonal, grows, gap, at, count, count, at, surplus, load_at=at, thin_reruns=thin)

    def judge(self, at: float, count: float, tolerance: float, is_whole: Callable[[], bool]) -> tuple[float, Band]:
        """Returns the count or the growth, whichever is judged, with its band.

        `is_whole` tells whether the count is of the whole table, and not of the rows that were added to it.
        """
        value, periods = count - self.last if self.grows else count, (at - self.last_at) / max(self.gap, 1)
        is_rerun = periods < RERUN and at - (self.load_at or self.last_at) < 0.9 * self.gap
        band = self.seasonal.judge(at, value, tolerance, learn=not is_rerun)
        if is_rerun:
            band, mends = self._for_rerun(value, band, periods, is_whole)
        else:
            if periods > 1.5:  # A run may catch up on those that were missed.
                band = band._replace(high=max(band.high, band.high * periods))
            # An hour or a day that is always empty does not show that missing rows have begun to come again.
            self.load_at, self.loaded, mends = at, [value], bool(value) or self.fault > 0
        if self.grows:
            mends |= value < 0
            value, band = self._for_growth(at, count, value, band)
        if not band.holds(value):
            self.fault = -1 if value < band.low else 1
        else:
            self.good, self.fault = count, 0 if mends else self.fault
        if count < self.last:
            self.fell_at, self.steps, self.rises = at, 0, 0
        self.falls = 0.9 * self.falls + (count < self.last)
        self.steps, self.rises = self.steps + 1, self.rises + (count > self.last)
        self.last_at, self.last = at, count
        return value, band

    def adopt(self, values: list[tuple[float, float]]) -> None:
        """Takes these unusual values as the new normal. A table that has shrunk keeps its usual growth."""
        if usable := [(at, value) for at, value in values if value >= 0]:
            self.seasonal.move_to(usable)
        self.good, self.fault = self.last, 0

    @property
    def was_rerun(self) -> bool:
        return self.load_at != self.last_at

    @property
    def has_changed_kind(self) -> bool:
        """Tells whether a count has begun to grow, or one that seemed to grow now often falls."""
        has_not_fallen = self.last_at - self.fell_at > 2 * WEEK and self.steps > 13
        return self.falls > 3.5 if self.grows else has_not_fallen and _mostly(self.rises, self.steps)

    def _for_rerun(self, value: float, band: Band, periods: float, is_whole: Callable[[], bool]) -> tuple[Band, bool]:
        """Gives the band of a rerun, and whether the rerun has left the period with its usual rows."""
        earlier = 0 if value in self.loaded else sum(self.loaded)
        self.loaded = [*self.loaded[-9:], value] if earlier else self.loaded or [value]
        if band.holds(value) and value and (self.fault or not self.grows):
            self.thin_reruns = 0
            return band, True
        if not self.grows and is_whole():
            self.thin_reruns += not self.fault
            if self.thin_reruns <= RECURRING:  # Otherwise the job replaces the table with just the newest rows.
                return band, False
        elif self.fault * value < 0:  # The rerun may bring the rest of the rows, or remove the extra ones.
            return band._replace(low=band.low - earlier), True
        # A rerun may find nothing new, and should not add a whole period's rows again.
        share = min(1, 3 * periods + 0.25) if self.grows else 1
        return band._replace(low=min(band.low, 0), high=band.high * share), False

    def _for_growth(self, at: float, count: float, growth: float, band: Band) -> tuple[float, Band]:
        """Gives the growth that is judged and its band, in the light of the table's size and its last week."""
        # However uneven its growth, a table that seldom shrinks may not lose much of its size.
        floor = max(band.low, min(3 * self.seasonal.expected(at), 0) - (1 - SHRUNK) * self.good - 3)
        band = band._replace(low=floor, usual_low=max(band.usual_low, floor))
        if not band.holds(growth):
            return growth, self._allow_for_repair(at, growth, band)
        if count < self.good * SHRUNK:
            return count - self.good, band
        if growth - band.usual_low > self.largest_gain[1] or at - self.largest_gain[0] > WEEK:
            self.largest_gain = (at, growth - band.usual_low)
        return growth, band

    def _allow_for_repair(self, at: float, growth: float, band: Band) -> Band:
        """Widens the band for growth that offsets the last week's unusual growth, as a backfill or a clean-up does."""
        earlier = self.surplus[1] if at - self.surplus[0] < WEEK else 0
        gains = [rows for when, rows in (self.surplus, self.largest_gain) if at - when < WEEK]
        if any(abs(growth + rows) < -growth / 4 for rows in gains):
            # Some or all of the extra rows may have come within the band, so a clean-up need not match them exactly.
            earlier = (band.usual_low + band.usual_high) / 2 - growth
        if band.holds(growth + earlier):
            self.surplus = (0, 0)
            return band._replace(low=min(band.low, band.low - earlier), high=max(band.high, band.high - earlier))
        self.surplus = (at, earlier + growth - (band.usual_low + band.usual_high) / 2)
        return band


def is_growing(counts: list[float]) -> bool:
    """Tells whether these counts, oldest first, mostly rise and seldom fall, as the size of a growing table does."""
    steps = [later - earlier for earlier, later in pairwise(counts)]
    falls, rises = sum(step < 0 for step in steps), sum(step > 0 for step in steps)
    return len(counts) >= FEWEST_COUNTS and 10 * falls < len(steps) and _mostly(rises, len(steps))


def _mostly(rises: int, steps: int) -> bool:
    return 2 * rises >= steps


def _without_history(loads: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """Leaves out a table's first day or two if they loaded its history, in one run or in many."""
    days = [int((at - loads[0][0]) / DAY + 0.1) for at, _ in loads]
    totals = Counter[int]()
    for day, (_, rows) in zip(days, loads, strict=True):
        totals[day] += round(rows)
    later = max((rows for day, rows in totals.items() if day > 1), default=0)
    last = max((day for day in (0, 1) if totals[day] > HISTORY * later > 0), default=-1)
    kept = [load for day, load in zip(days, loads, strict=True) if day > last]
    return kept if len(kept) > 2 else loads
