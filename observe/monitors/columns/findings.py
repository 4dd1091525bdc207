"""Finds what is unusual in one reading, which column explains the rest, and which segment holds it."""

from collections.abc import Iterator, Sequence
from math import sqrt
from typing import NamedTuple

from lineage.events.measurements import Profile
from observe.monitors.baselines.band import Band
from observe.monitors.columns.bands import Past, angle, band_of, excess, near, past_of
from observe.monitors.columns.categories import Category, independent
from observe.monitors.columns.figures import FIGURES, WHOLE, Figure, Reading, Segment, Value, base_of

LEARNING_DAYS = 7
OF_A_SEGMENT = 1.25  # A table has many segments, each of which could be unusual by chance, so their bands are wider.
LEAST_CLUMPS = 5  # A segment with fewer separate rows, or clumps of rows, is not judged.
LEAST_OTHERS = 20  # It takes this many other rows, or clumps of rows, to show that a change is only in one segment.
BUNCHED = 1  # Times that are usually within this many hours of each other only say when a batch was loaded.
HELD = 0.7  # A segment holds a change if it accounts for this share of the change,
ELSEWHERE = 0.2  # and the other rows have changed by no more than this share of the segment's own change.
CLEAR = 2  # A figure that is this many times as far out as the edge of its band is a fault in itself.
ORDER = {name: place for place, name in enumerate(FIGURES)}


class Judged(NamedTuple):
    """One figure of one column, beside its band."""

    column: str
    name: str
    value: float
    band: Band
    past: Past
    segment: Segment = WHOLE  # The figure is of these rows.

    @property
    def figure(self) -> Figure:
        return FIGURES[base_of(self.name)]

    @property
    def is_unusual(self) -> bool:
        return not self.band.holds(self.value)

    @property
    def excess(self) -> float:
        return excess(self.figure, self.value, self.band, self.past)


class Baseline:
    """The readings of the earlier days that were usual."""

    def __init__(self, readings: Sequence[Reading], least: int = LEARNING_DAYS) -> None:
        """A figure is judged once it has this many earlier values."""
        self.readings, self.least = readings, least
        self._pasts: dict[tuple[str, str, Segment], Past | None] = {}
        self._clumps: dict[str, float] = {}

    def past(self, column: str, name: str, segment: Segment = WHOLE) -> Past | None:
        if (key := (column, name, segment)) not in self._pasts:
            earlier = [value for one in self.readings if (value := one.figures(column, segment).get(name))]
            if (clump := self._clump_of(column, name, segment)) > 1:
                earlier = [independent(one, clump) for one in earlier]
            self._pasts[key] = past_of(FIGURES[base_of(name)], earlier) if len(earlier) >= self.least else None
        return self._pasts[key]

    def clump(self, column: str) -> float:
        """The rows with one value of a column come in clumps of this size, and say less than separate rows would."""
        if column not in self._clumps:
            self._clumps[column] = Category(column, self.readings[-1], self.readings).clump if self.readings else 1
        return self._clumps[column]

    def _clump_of(self, column: str, name: str, segment: Segment) -> float:
        """The length and format of a category follow its mix of values, and so move in the same clumps."""
        if segment != WHOLE:
            return self.clump(segment[0])
        return 1 if FIGURES[base_of(name)].form == "defect" else self.clump(column)

    def judge(self, reading: Reading, tolerances: dict[str, float]) -> Iterator[Judged]:
        """Yields each whole column's figures, and those of its segments and values that may be unusual.

        `tolerances` has the kinds of anomaly that are watched for.
        """
        if not self.readings:
            return
        segments = [one for one in reading.segments if reading.rows_of(one) >= LEAST_CLUMPS * self.clump(one[0])]
        for column in reading.columns:
            for segment in (WHOLE, *(one for one in segments if one[0] != column)):
                figures = reading.figures(column, segment)
                # Most of a segment's figures are much as they were on a recent day, which spares working out bands.
                for earlier in self.readings[:-5:-1] if segment != WHOLE else ():
                    then = earlier.figures(column, segment) if figures else {}
                    figures = {name: own for name, own in figures.items() if not _is_close(name, own, then.get(name))}
                for name, value in figures.items():
                    tolerance = tolerances.get(FIGURES[base_of(name)].kind)
                    if tolerance and (judged := self.judge_one(column, name, value, segment, tolerance)):
                        yield judged
            if tolerance := tolerances.get(FIGURES["mix"].kind, 0):
                for name, value, past in Category(column, reading, self.readings).figures(self.least):
                    yield Judged(
                        column, name, value.value, band_of(FIGURES[base_of(name)], past, value.rows, tolerance), past
                    )

    def judge_one(self, column: str, name: str, value: Value, segment: Segment, tolerance: float) -> Judged | None:
        if not (past := self.past(column, name, segment)) or (name == "hour" and past.spread < BUNCHED):
            return None
        # A few rows say little of their own spread, and one wild row widens the spread as much as it moves the mean.
        past = past._replace(spread=max(past.spread, value.spread))
        figure, whole = FIGURES[base_of(name)], self.past(column, name) if segment != WHOLE else None
        band = band_of(
            figure,
            past,
            value.rows / self._clump_of(column, name, segment),
            tolerance * (OF_A_SEGMENT if whole else 1),
            whole,
        )
        number = near(value.value, past.middle) if figure.form == "hour" else value.value
        return Judged(column, name, number, band, past, segment)

    def holder(self, reading: Reading, column: str, name: str) -> tuple[Segment, float] | None:
        """Finds the segment that accounts for the change in a figure, with the share of the change that it holds."""
        whole, usual, options = reading.figures(column).get(name), self.past(column, name), []
        if not (whole and usual):
            return None
        is_hour = FIGURES[base_of(name)].form == "hour"

        def change(value: Value, past: Past) -> float:
            return ((near(value.value, past.middle) if is_hour else value.value) - past.middle) * value.rows

        for segment in (one for one in reading.segments if one[0] != column):
            own = reading.figures(column, segment).get(name)
            has_others = own and whole.rows - own.rows >= LEAST_OTHERS * self.clump(segment[0])
            if own and has_others and (past := self.past(column, name, segment)):
                inside, total, others = change(own, past), change(whole, usual), whole.rows - own.rows
                here, elsewhere = inside / own.rows, (total - inside) / others
                explained = (here - elsewhere) ** 2 * own.rows * others
                if total and abs(elsewhere) <= ELSEWHERE * abs(here):
                    options.append((explained, segment, inside / total))
        return max(options)[1:] if options and max(options)[2] >= HELD else None


def filled_with_one_value(reading: Reading, column: str, share: float) -> Segment | None:
    """Finds the segment in which a column does not vary at all, and which has about this share of the rows."""
    whole, options = reading.figures(column), []
    for segment in (one for one in reading.segments if one[0] != column):
        for name, own in reading.figures(column, segment).items():
            if name in ("size", "length") and name in whole and own.spread < 0.002:
                options.append((abs(own.rows / whole[name].rows / share - 1), segment))
    day = reading.profile.day
    is_sampled = day and whole["commonest"].rows < day.rows * (1 - whole["nulls"].value) - 1
    return min(options)[1] if options and min(options)[0] < (0.15 if is_sampled else 0.02) and share < 0.95 else None


def _is_close(name: str, value: Value, earlier: Value | None) -> bool:
    if earlier is None or value.value == earlier.value:
        return earlier is not None
    if (figure := FIGURES[name]).form == "defect" and value.value < earlier.value:
        return True
    if figure.is_share:
        return abs(angle(value.value) - angle(earlier.value)) < 1 / sqrt(value.rows)
    return abs(value.value - earlier.value) < max(figure.least / 2, 2 * earlier.spread / sqrt(value.rows))


def explaining(unusual: Sequence[Judged], judged: Sequence[Judged], profile: Profile) -> Judged:
    """Picks the finding that explains the others.

    Rows that were repeated, lost or moved to another day change the figures of every column, whereas wrong values
    change only their own column. So the former come first, but they do not explain a larger defect.
    """
    keys, time_column = profile.day.layout.keys if profile.day else (), profile.time_column
    mixes = [one for one in unusual if base_of(one.name) == "mix"]
    mix = max(mixes, key=lambda one: abs(angle(one.value) - angle(one.past.middle)), default=None)

    def weight(one: Judged) -> tuple[int, float]:
        # Keys also repeat if they have been blanked or cut short.
        if one.name == "repeats" and all(own.name == "repeats" for own in unusual if own.column == one.column):
            return 4, -keys.index(one.column) if one.column in keys else 0
        if one.name == "hour" and one.column == time_column and one.segment == WHOLE:
            return 2, 0
        if one is mix:
            return 3 if one.value == 0 else 1, one.excess
        is_defect = one.figure.form == "defect" and one.name != "new"
        return -1 if one in mixes or one.name == "rows" else int(is_defect or one.excess > CLEAR), one.excess

    first = max(unusual, key=weight)
    own = [one for one in unusual if one.column == first.column]
    if first is mix:  # A value has been renamed if new values have taken its rows, even if new values often come.
        lost = first.past.middle - first.value
        own += [one for one in judged if (one.column, one.name) == (first.column, "new") and 0 < lost < 2 * one.value]
    return min(own, key=lambda one: (ORDER[base_of(one.name)], one.segment != WHOLE, one is not first, -one.excess))
