"""The figures of a column with few values: the share of each value, and of the values that no earlier day had."""

from collections import Counter
from collections.abc import Iterator, Sequence

from django.utils.functional import cached_property

from lineage.core.pairs import grouped
from lineage.events.measurements import Counts
from observe.monitors.baselines.band import middle
from observe.monitors.columns.bands import Past, angle, past_of
from observe.monitors.columns.figures import FIGURES, Reading, Value, share

COMMON = 20  # The size of a clump is estimated from this many values.
WEEK = 7
SETTLED_DAYS = 7  # In the first days every value is new, so they do not show how often new values come.


class Category:
    def __init__(self, column: str, reading: Reading, earlier: Sequence[Reading]) -> None:
        day = reading.profile.day
        self.weekday, self.today = reading.date.weekday(), day and day.categories.get(column)
        self.is_number = bool(day and day.layout.columns[column][1] == "number")
        self.earlier: list[tuple[int, Counts]] = [
            (one.date.weekday(), own.categories[column])
            for one in (earlier if day and self.today else ())
            if (own := one.profile.day) and own.salt == day.salt and column in own.categories  # type: ignore[union-attr]
            if own.categories[column].rows > 0
        ]

    @cached_property
    def clump(self) -> float:
        """How many rows tend to come with one value at a time, as the lines of one order do.

        It is the ratio of how much a typical value's count varies to how much sampling alone would make it vary.
        Once there are enough days, what the weekday explains is left out.
        """
        by_weekday = len(self.earlier) >= 2 * WEEK
        groups = grouped((weekday if by_weekday else 0, counts) for weekday, counts in self.earlier).values()
        totals, rows = Counter[str](), sum(counts.rows for _, counts in self.earlier)
        for _, counts in self.earlier:
            totals.update(counts.values)
        freedom = max(len(self.earlier) - len(groups), 1)
        ratios = [
            sum(_squares(value, days) for days in groups) / (count / rows * (1 - count / rows)) / freedom
            for value, count in totals.most_common(COMMON)
            if 0 < count < rows
        ]
        return max(middle(ratios), 1) if ratios else 1

    def figures(self, least: int) -> Iterator[tuple[str, Value, Past]]:
        today = self.today
        if not today or today.rows <= 0 or len(self.earlier) < least:
            return
        if self.is_number and all(len(counts.values) == 1 for _, counts in self.earlier):
            return  # A number that all of a day's rows share is a part of its date, or the number of its batch.
        seen, new = set[str](), []
        for counts in (*(counts for _, counts in self.earlier), today):
            new.append(share(sum(count for value, count in counts.values.items() if value not in seen), counts.rows))
            seen |= counts.values.keys() if counts is not today else set()
        new = [independent(one, self.clump) for one in new]
        yield "new", new[-1], past_of(FIGURES["new"], new[min(SETTLED_DAYS, len(self.earlier) // 2) : -1])
        last = self.earlier[-1][1]
        for value in sorted(seen):
            now = independent(share(today.values.get(value, 0), today.rows), self.clump)
            if abs(angle(now.value) - angle(last.values.get(value, 0) / last.rows)) * now.rows**0.5 > 1.25:
                yield f"mix {value}", now, past_of(FIGURES["mix"], self._shares(value))

    def new_values(self) -> dict[str, int]:
        seen = {value for _, counts in self.earlier for value in counts.values}
        return {value: count for value, count in self.today.values.items() if value not in seen} if self.today else {}

    def _shares(self, value: str) -> list[Value]:
        """Lists a value's earlier shares, but not on weekdays that always had far less, as when a shop is closed."""
        days = [(weekday, share(counts.values.get(value, 0), counts.rows)) for weekday, counts in self.earlier]
        alike = [one.value for weekday, one in days if weekday == self.weekday]
        usual = {weekday for weekday, one in days if len(alike) < 2 or one.value >= min(alike) / 2}
        kept = [one for weekday, one in days if weekday in usual]
        kept = kept if len(kept) >= SETTLED_DAYS else [one for _, one in days]
        return [independent(one, self.clump) for one in kept]


def _squares(value: str, days: list[Counts]) -> float:
    """Sums the squared distances of a value's shares from their mean, each weighted by its day's rows."""
    counts = [(day.values.get(value, 0), day.rows) for day in days]
    return sum(n * n / rows for n, rows in counts) - sum(n for n, _ in counts) ** 2 / sum(rows for _, rows in counts)


def independent(value: Value, clump: float) -> Value:
    """Counts each clump of rows as one row."""
    return Value(value.value, value.rows / clump, value.spread)
