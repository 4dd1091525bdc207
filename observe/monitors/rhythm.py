"""The rhythm of a list of past times, for traces and SLAs. It answers from the model that freshness monitors use."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise

from django.utils.functional import cached_property

from observe.monitors.baselines.arrivals import GAPS, Arrivals, Tolerance
from observe.monitors.baselines.band import middle


class Rhythm:
    def __init__(self, times: Sequence[datetime]) -> None:
        """Takes the times of at least two writes or runs, oldest first."""
        self._times = times
        gaps = [(later - earlier).total_seconds() for earlier, later in pairwise(times[-1 - GAPS :])]
        self.gap = timedelta(seconds=middle(gaps))  # This is the usual gap.

    @cached_property
    def gaps(self) -> list[timedelta]:
        return sorted(later - earlier for earlier, later in pairwise(self._times))

    @cached_property
    def _arrivals(self) -> Arrivals:
        return Arrivals.learned_from([time.timestamp() for time in self._times])

    def overdue(self, last: datetime, moment: datetime, tolerance: Tolerance) -> bool:
        """Tells whether, after a write at `last`, another write should have come by this moment."""
        if moment - last <= self.gap:  # No write is expected sooner, so most tables need no model.
            return False
        return moment.timestamp() > self._arrivals.expect(last.timestamp(), tolerance)[1]

    def rests(self, last: datetime, moment: datetime, tolerance: Tolerance) -> bool:
        """Tells whether a silence from `last` to this moment is a habit of the job, such as a weekend or a night."""
        return any(end >= moment.timestamp() for end in self._arrivals.habitual_ends(last.timestamp(), tolerance))


def usual_phase(offsets: Sequence[timedelta], period: timedelta) -> tuple[timedelta, list[timedelta]]:
    """Finds the offset that is most typical of a repeating period, and how far each offset lies after that one.

    Distances take the shorter way round the period, so 00:10 is 20 minutes after 23:50.
    """

    def distances(origin: timedelta) -> list[timedelta]:
        return [(offset - origin + period / 2) % period - period / 2 for offset in offsets]

    usual = min(offsets, key=lambda origin: sum(map(abs, distances(origin)), timedelta()))
    return usual, distances(usual)
