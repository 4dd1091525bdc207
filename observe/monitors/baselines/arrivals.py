"""A baseline for the rhythm of a table's writes: when the next is expected, and how late it may be."""

from bisect import bisect_left

from msgspec import Struct, field

from observe.monitors.baselines.band import DAY, HOUR, WEEK, middle
from observe.monitors.baselines.ranges import DailyRange

GAPS = 30
WEEKS = 4
LEAST_SLACK = 1.5 * HOUR  # This is more than a change of the clocks.
NEAR = 1.25 * HOUR


class Arrivals(Struct, array_like=True, tag=True):
    gaps: list[float] = []
    silences: list[tuple[float, float]] = []  # These are the end and the start of each longer gap of the last weeks.
    punctual: list[bool] = []  # These say whether each recent write came close to a time that was expected.
    lateness: DailyRange = field(default_factory=DailyRange)
    missed: list[float] = []  # The latest unusual silences began at these times.

    def expect(self, last: float, tolerance: float) -> tuple[float, float]:
        """Returns when the write after this one is expected, and when it is overdue.

        A silence at the same time in past weeks, such as a night or a weekend, is expected again.
        """
        gap = middle(self.gaps)
        expected = max([last + gap, *self._in_past_weeks(last, gap)])
        slack = max(LEAST_SLACK, min(gap / 4, 3 * DAY), 3 * max(self.lateness.highs, default=0))
        if sum(self.punctual) < 0.7 * len(self.punctual):
            slack = max(slack, max(self.gaps) * (2.5 if len(self.gaps) == GAPS else 4))
        return expected, expected + tolerance * slack

    def learn(self, last: float, at: float, has_week: bool) -> None:
        """`has_week` says that a whole week is known, so that a weekend no longer looks like lateness."""
        if self.gaps:
            gap = middle(self.gaps)
            expected = [last + gap, *self._in_past_weeks(last, gap)]
            near, second = _near(gap), expected[:2][-1]
            self.punctual = [*self.punctual[1 - GAPS :], abs(at - expected[0]) <= near or abs(at - second) <= near]
            if has_week:
                self.lateness.add(at, at - max(expected))
        self.gaps = [*self.gaps[1 - GAPS :], at - last]
        self._remember_silence(last, at)

    def note_unusual(self, last: float, at: float) -> None:
        """A silence that comes two weeks running, as when a job stops working at weekends, is expected from then on."""
        if any(abs(last - WEEK - start) <= _near(middle(self.gaps)) for start in self.missed):
            self._remember_silence(last, at)
        self.missed = [*self.missed[-13:], last]

    def _remember_silence(self, last: float, at: float) -> None:
        if at - last > NEAR:
            self.silences = [*self.silences[bisect_left(self.silences, (at - WEEKS * WEEK - DAY,)) :], (at, last)]

    def _in_past_weeks(self, last: float, gap: float) -> list[float]:
        """Lists when the next write came after this time in each past week, moved on to this week."""
        found, near = [], _near(gap)
        for shift in range(WEEK, (WEEKS + 1) * WEEK, WEEK):
            moment = last - shift + near
            if not self.silences or moment < self.silences[0][1]:
                break  # Nothing is known of this week, or of those before it.
            index = bisect_left(self.silences, (moment,))
            if index < len(self.silences) and self.silences[index][1] <= moment:
                found.append(self.silences[index][0] + shift)
        return found


def _near(gap: float) -> float:
    return max(NEAR, gap / 4)
