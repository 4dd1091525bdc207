"""How often a job writes a table, and whether a silence was longer than usual."""

from bisect import bisect_left, bisect_right
from datetime import datetime, timedelta
from itertools import pairwise

DAY, WEEK = timedelta(days=1), timedelta(weeks=1)


class Rhythm:
    def __init__(self, times: list[datetime]) -> None:
        """Takes the times of at least two earlier writes, oldest first."""
        self.times = times
        self.gaps = sorted(later - earlier for earlier, later in pairwise(times))
        self.gap = gap = self.gaps[len(self.gaps) // 2]
        self._longest_silence = gap * 1.5
        regular = self.gaps[bisect_left(self.gaps, gap / 1.5) : bisect_right(self.gaps, self._longest_silence)]
        if len(regular) >= 3:  # A job that has always been punctual is late sooner.
            self._longest_silence = min(self._longest_silence, regular[-1] + max(regular[-1] - regular[0], gap / 50))

    def overdue(self, last: datetime, moment: datetime) -> bool:
        """Tells whether, after a write at `last`, another should have come by this moment."""
        return moment - last > self._longest_silence and not self.rests(last, moment)

    def rests(self, last: datetime, moment: datetime) -> bool:
        """Tells whether the job was just as silent a week earlier, or a day earlier for a frequent job.

        A weekend or a night is then no missed run.
        """
        for shift in (WEEK, DAY) if self.gap < DAY / 2 else (WEEK,):
            start, end = last - shift + self.gap / 2, moment - shift
            if self.times[0] <= start < end < last and not any(start < time < end for time in self.times):
                return True
        return False
