"""A baseline for counts that follow the hour, the weekday, the day of the month and a trend.

It works on logarithms, so that its band is a ratio. A value is expected at the current level, plus the offset that its
hour or day of the week has had in past weeks. The band is a multiple of the recent errors of that expectation.
"""

from datetime import UTC, datetime
from itertools import pairwise
from math import copysign, exp, expm1, log, log1p, sqrt
from typing import Self

from msgspec import Struct

from observe.monitors.baselines.band import DAY, HOUR, WEEK, Band, middle
from observe.monitors.baselines.clocks import on_the_latest_clock, recent_changes
from observe.monitors.baselines.months import EDGES, month_days

WEEKS = 5  # Each slot of the week remembers this many offsets.
ERRORS = 28
LEVEL_GAIN = 0.5  # The level moves by this share of each error, up to `LONGEST_STEP`.
LONGEST_STEP = 0.1
SIGMAS = 4.0
USUAL_SIGMAS = 1.7
# A count may always differ from what is expected by `SWINGS` times its largest recent error, within these two ratios.
SWINGS = 12
LEAST_WIDTHS = (log(1.05), log(1.45))
FADING = 3 * WEEK  # The largest recent error fades with this time constant.
RECORDS = (log(1.35), log(1.25))  # A value this far below or above all recent ones is unusual, whatever the noise.
SLIDE = 6  # A count that has kept falling over this many days is also judged by the level at which it began.
TREND = 2 * WEEK  # A fall is a harmless trend if it takes this long to cross the least width of the band.
HOLIDAY = (-0.2, 0.2)  # The logarithm of a holiday's count lies this close to that of the week's quietest day.
DEEPEST_HOLIDAY = log(0.12)  # A load that is smaller than this share of the usual load never passes for a holiday.
LONGEST_HOLIDAY = 2 * DAY
RECURRING = 3  # A slot that is unusual in this many weeks running has a new normal.


def to_log(value: float) -> float:
    return copysign(log1p(abs(value)), value)


def from_log(value: float) -> float:
    return copysign(expm1(min(abs(value), 300)), value)


class Seasonal(Struct, array_like=True):
    anchor: float  # Slots are counted from this time, so that a job which runs near midnight keeps its slot.
    slot_seconds: int
    level: float
    offsets: dict[int, list[float]]
    errors: list[float]  # These are the sizes of the latest errors, oldest first.
    monthly: dict[str, list[float]] = {}  # These are the last two errors on each day of the month that was unusual.
    misses: dict[int, int] = {}  # This counts the unusual weeks in a row of each slot.
    levels: list[float] = []  # These are the latest usual values, less the offsets of their slots.
    drift: float = 0.0  # This is the latest error. The band widens in its direction, to follow a gradual change.
    holiday_at: float = 0.0  # This is when the latest holiday began.
    swing: float = LEAST_WIDTHS[1] / SWINGS  # This is the largest recent error, which fades over some weeks.
    marks: list[tuple[float, float]] = []  # These are the times and levels of a fall's first days and its last day.
    usual_at: float = 0.0  # This is the time of the latest value that was learned from.
    today: tuple[int, float] = (0, 0.0)  # This is the latest day, and its largest error outside the band.
    clock_scores: dict[int, float] = {}  # Recent values fit each change of the clocks better by this much.

    @classmethod
    def learned_from(cls, values: list[tuple[float, float]]) -> Self:
        gap = middle([later[0] - earlier[0] for earlier, later in pairwise(values)])
        logs, (last_at, _) = [(at, to_log(value)) for at, value in values], values[-1]
        slot_seconds = HOUR if gap < 0.75 * DAY else DAY if gap < 4 * DAY else WEEK
        # The slots of a job that runs several times an hour are the hours of the clock.
        anchor = last_at if gap > 0.75 * HOUR else HOUR / 2 - 1
        baseline = cls(anchor, slot_seconds, middle([value for _, value in logs]), {}, [], usual_at=last_at)
        previous: dict[int, float] = {}
        for at, value in on_the_latest_clock(logs, anchor) if slot_seconds == HOUR else logs:
            slot = baseline._slot(at)
            baseline._remember(slot, value - baseline.level)
            # There are no errors yet, so the change since the same time on the day before stands in for one.
            time_of_day = slot % 24 if slot_seconds == HOUR else 0
            if time_of_day in previous:
                baseline.errors.append(abs(value - previous[time_of_day]))
            previous[time_of_day] = value
        errors = baseline.errors or [abs(value - baseline.level) for _, value in logs]
        baseline.errors, baseline.swing = errors[-ERRORS:], min(max(errors), baseline.swing)
        return baseline

    def judge(self, at: float, value: float, tolerance: float, learn: bool = True) -> Band:
        """Returns the band for this value, and learns from the value if it lies inside. `tolerance` scales the band."""
        slot, seen = self._slot(at), to_log(value)
        band, expected, width = self._band(slot, seen, tolerance)
        error, is_usual = seen - expected, band.holds(value)
        if not is_usual:
            band = self._on_this_day_of_month(at, band, expected, width)
        shifts = recent_changes(int(at // DAY)) if self.slot_seconds == HOUR else {}
        for shift in () if band.holds(value) else shifts:
            # For a few days after the clocks change, the value may belong to the hour before or after.
            if self.clock_scores.get(shift, 0) > -1 and self._slot(at + shift) in self.offsets:
                shifted = self._band(self._slot(at + shift), seen, tolerance)[0]
                band = shifted if shifted.holds(value) else band
        if not learn:
            return band
        if (shifts or self.clock_scores) and self._follow_clocks(at, seen, error, width, shifts) and band.holds(value):
            return band
        self._note_day(at, 0.0 if is_usual else error)
        if is_usual:
            self._learn(at, slot, seen, error)
        else:
            self.drift = 0.0
            if not band.holds(value) and self._is_like_another_day(at, seen, expected, width):
                band = Band(min(band.low, value * 0.9), max(band.high, value * 1.1), *band[2:])
        return band

    def note_lone_anomaly(self, at: float, value: float) -> None:
        """Counts an unusual value between usual ones. A value that recurs each week becomes its slot's normal."""
        slot = self._slot(at)
        self.misses[slot] = self.misses.get(slot, 0) + 1
        if self.misses[slot] >= RECURRING:
            self.offsets[slot] = [to_log(value) - self.level]
            del self.misses[slot]

    def move_to(self, values: list[tuple[float, float]]) -> None:
        """Takes the level of these values as the new normal, and keeps the shape of the week."""
        levels = [to_log(value) - middle(self.offsets.get(self._slot(at)) or [0.0]) for at, value in values]
        steps = [abs(later - earlier) for earlier, later in pairwise(levels)]
        self.level, self.levels, self.marks, self.usual_at = middle(levels[-3:]), [], [], values[-1][0]
        self.errors, self.swing = [*self.errors, *steps][-ERRORS:], max([self.swing, *steps])

    def expected(self, at: float) -> float:
        return from_log(self.level + middle(self.offsets.get(self._slot(at)) or [0.0]))

    def when(self, at: float) -> str:
        """Names the slot that a value was compared with, such as "on a Tuesday"."""
        day = f"on a {datetime.fromtimestamp(at, UTC):%A}"
        known = self._slot(at) in self.offsets
        return {HOUR: f"at this hour {day}", DAY: day}.get(self.slot_seconds, "") if known else ""

    def _band(self, slot: int, seen: float, tolerance: float) -> tuple[Band, float, float]:
        """Gives the band of a slot, with the logarithms of its expected value and of its width."""
        own = self.offsets.get(slot)
        offsets = own or self._other_days(slot) or [0.0]
        expected = self.level + middle(offsets)
        low = high = expected
        if not own or len(own) < 3:  # So few offsets have no trustworthy median.
            low, high = self.level + min(offsets), self.level + max(offsets)
        # A small count varies at least as a Poisson process does, unless it has shown that it is steadier.
        chance = 1 / sqrt(abs(from_log(expected)) + 1)
        sigma = max(_sigma(self.errors), min(chance, max(2 * self.swing, chance / SIGMAS)))
        least = tolerance * self._least()
        margin, usual = tolerance * SIGMAS * sigma, min(USUAL_SIGMAS, tolerance * SIGMAS) * sigma
        floor = low - max(least, margin, margin - self.drift)
        ceiling = high + max(least, margin, margin + self.drift, tolerance * SIGMAS * chance)
        if len(self.levels) == ERRORS and self.slot_seconds != HOUR:
            # The errors overstate noise that keeps to one side, as on rainy days, or that has a natural bound.
            lowest, highest = min(self.levels) + expected - self.level, max(self.levels) + expected - self.level
            floor = max(floor, min(lowest - tolerance * max(RECORDS[0], SIGMAS * chance), low - least))
            ceiling = min(ceiling, max(highest + tolerance * max(RECORDS[1], 2 * chance), high + least))
        if len(self.marks) == SLIDE:
            # The level and the errors follow a count that keeps falling, so the errors from before the fall apply.
            lag, earlier = self.marks[0][1] - self.level, max(_sigma(self.errors[: ERRORS // 2]), min(chance, sigma))
            if (slid := low + lag - max(least, tolerance * SIGMAS * earlier)) > max(floor, seen):
                floor, low, high, usual = slid, low + lag, high + lag, USUAL_SIGMAS * earlier
                ceiling += lag
        edges = (floor, ceiling, max(low - usual, floor), min(high + usual, ceiling))
        return Band(*map(from_log, edges)), expected, max(least, margin)

    def _least(self) -> float:
        return max(LEAST_WIDTHS[0], min(SWINGS * self.swing, LEAST_WIDTHS[1]))

    def _learn(self, at: float, slot: int, seen: float, error: float) -> None:
        if seen or abs(error) > 1:  # A slot that is always empty says nothing of the level or the noise of the others.
            self._follow(at, error)
        self.usual_at = at
        self._remember(slot, seen - self.level)
        self.misses.pop(slot, None)

    def _follow(self, at: float, error: float) -> None:
        self.levels = [*self.levels[1 - ERRORS :], self.level + error]
        self.errors.append(abs(error))
        del self.errors[:-ERRORS]
        step, elapsed = max(-LONGEST_STEP, min(LONGEST_STEP, LEVEL_GAIN * error)), at - self.usual_at
        self.level += step
        if not self.marks or self._day(at) != self._day(self.marks[-1][0]):
            then, level = self.marks[-1] if self.marks else (at, self.level)
            is_falling = level - self.level > self._least() * (at - then) / TREND
            self.marks = [*self.marks[: SLIDE - 1 if is_falling else 0], (at, self.level)]
        # The swing grows slowly, so that a steady table which begins to shrink is still judged as a steady one.
        self.swing = max(self.swing * exp(-min(elapsed, DAY) / FADING), min(abs(error), 1.2 * self.swing + 0.0005))
        self.drift = error

    def _note_day(self, at: float, error: float) -> None:
        """Keeps each day's largest unusual error under the day's names in the month. A usual day clears those names."""
        (day, largest), now = self.today, self._day(at)
        if now != day:
            for name in month_days(day) if largest or self.monthly else ():
                earlier = self.monthly.pop(name, [])[-1:]
                if largest:
                    self.monthly[name] = [*earlier, largest]
            largest = 0.0
        self.today = (now, max(largest, error, key=abs) if self._is_brief(at) else largest)

    def _on_this_day_of_month(self, at: float, band: Band, expected: float, width: float) -> Band:
        """Widens the band for a peak or a dip of the last two months. One peak is enough at the turn of a month."""
        for name in month_days(self._day(at)) if self._is_brief(at) else ():
            errors = self.monthly.get(name, [])
            peaks = errors[-1:] if name in EDGES else errors if len(errors) == 2 else []
            if peaks and min(peaks) > 0:  # A peak may be as high on a quiet day of the week as on any other.
                peak = max(expected, self.level if self.slot_seconds == DAY else expected) + max(peaks)
                band = Band(band.low, max(band.high, from_log(peak + width)), band[2], max(band[3], from_log(peak)))
            elif len(errors) == 2 and max(errors) < 0:
                dip = expected + max(errors)
                band = Band(min(band.low, from_log(dip - width)), band.high, min(band[2], from_log(dip)), band[3])
        return band

    def _is_brief(self, at: float) -> bool:
        """Tells whether a usual value came so lately that an unusual one is not part of a lasting change."""
        return at - (self.usual_at or at) < max(5.5 * DAY, 1.5 * self.slot_seconds)

    def _follow_clocks(self, at: float, seen: float, error: float, width: float, shifts: dict[int, int]) -> bool:
        """Moves every slot by an hour once values fit that better after a change of the clocks.

        Returns whether this value seems to belong to another slot, and so must not be learned from.
        """
        scores, self.clock_scores = self.clock_scores, {}
        for shift, age in shifts.items():
            score = scores.get(shift, 0.0)
            if offsets := self.offsets.get(self._slot(at + shift)):
                score += (min(abs(error), width) - min(abs(seen - self.level - middle(offsets)), width)) / width
            if score > 1.5:
                self.anchor, self.clock_scores = self.anchor - shift, {}
                return True
            # The day of the change is known and not its hour, so that day's values do not count against it.
            self.clock_scores[shift] = score if age else max(score, 0.0)
        return max(self.clock_scores.values(), default=0) > 0.25

    def _is_like_another_day(self, at: float, seen: float, expected: float, width: float) -> bool:
        slot = self._slot(at)
        others = self._other_days(slot)
        if not others:
            return False
        if len(self.offsets.get(slot, ())) < 2 and abs(seen - self.level - middle(others)) < width:
            self.offsets[slot] = [seen - self.level]  # The slot's only earlier value was itself unusual.
            return True
        if self.slot_seconds != DAY:  # In hourly counts a holiday begins gradually, which `drift` allows for.
            return False
        # A holiday looks like the quietest day of the week, and the day after may be half as quiet. A third is unusual.
        quietest, since = self.level + min(others), at - self.holiday_at
        if 0.95 * LONGEST_HOLIDAY < since < 2 * LONGEST_HOLIDAY or abs(quietest - expected) < width / 2:
            return False
        highest = expected if since < LONGEST_HOLIDAY else quietest + HOLIDAY[1]
        if seen - expected < DEEPEST_HOLIDAY or not quietest + HOLIDAY[0] < seen < highest:
            return False
        self.holiday_at = at if since > LONGEST_HOLIDAY else self.holiday_at
        return True

    def _slot(self, at: float) -> int:
        return round((at - self.anchor) / self.slot_seconds) % (WEEK // self.slot_seconds)

    def _day(self, at: float) -> int:
        """Numbers the day of a value. A daily job that runs near midnight keeps to one side of it."""
        if self.slot_seconds == DAY:
            at = self.anchor + round((at - self.anchor) / DAY) * DAY
        return int(at // DAY)

    def _remember(self, slot: int, offset: float) -> None:
        self.offsets[slot] = [*self.offsets.get(slot, [])[1 - WEEKS :], offset]

    def _other_days(self, slot: int) -> list[float]:
        """Lists the offsets of the same time on the other days of the week."""
        per_day = DAY // self.slot_seconds
        days = range(slot % per_day, 7 * per_day, per_day) if per_day else range(0)
        return [middle(self.offsets[other]) for other in days if other != slot and other in self.offsets]


def _sigma(errors: list[float]) -> float:
    """Estimates the standard deviation from the upper quartile, and widens it while there are few errors."""
    count = len(errors)
    return sorted(errors)[(count - 1) * 3 // 4] / 1.15 * (1 + 3 / count)
