"""How often a job writes a table, and whether a silence was longer than usual."""

from datetime import datetime, timedelta
from itertools import pairwise

DAY, WEEK = timedelta(days=1), timedelta(weeks=1)


class Rhythm:
    def __init__(self, times: list[datetime]) -> None:
        """Takes the times of at least two earlier writes, oldest first."""
        self.times = times
        self.gaps = sorted(later - earlier for earlier, later in pairwise(times))
        self.gap = self.gaps[len(self.gaps) // 2]

    def overdue(self, last: datetime, moment: datetime) -> bool:
        """Tells whether, after a write at `last`, another should have come by this moment."""
        regular = [gap for gap in self.gaps if self.gap / 1.5 <= gap <= self.gap * 1.5]
        limit = self.gap * 1.5
        if len(regular) >= 3:  # A job that has always been punctual is late sooner.
            limit = min(limit, regular[-1] + max(regular[-1] - regular[0], self.gap / 50))
        return moment - last > limit and not self.rests(last, moment)

    def rests(self, last: datetime, moment: datetime) -> bool:
        """Tells whether the job was just as silent a week earlier, or a day earlier for a frequent job.

        A weekend or a night is then no missed run.
        """
        for shift in (WEEK, DAY) if self.gap < DAY / 2 else (WEEK,):
            start, end = last - shift + self.gap / 2, moment - shift
            if self.times[0] <= start < end < last and not any(start < time < end for time in self.times):
                return True
        return False
