"""When a check that has gone quiet counts as deleted from its pipeline. Judged by event time alone."""

from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median

MISSED_INTERVALS = 3
# Its job has reported other checks on its table this many times since, over at least this long.
LEFT_OUT = ((3, timedelta(days=1)), (10, timedelta(0)))
# Or its table, or for want of one its DAG, has been active for this long since.
ABANDONED = timedelta(days=14)
ABANDONED_IF_NEW = timedelta(days=35)  # with one result, it may be a monthly check


def is_retired(own: list[datetime], siblings: list[datetime], active_at: datetime | None) -> bool:
    """`own` and `siblings` are the times of recent results, oldest first."""
    last = own[-1]
    patience = MISSED_INTERVALS * median([later - earlier for earlier, later in pairwise(own)] or [timedelta(0)])  # type: ignore[type-var]
    later = [at for at in siblings if at > last]
    if any(len(later) >= runs and later[-1] - last > max(patience, span) for runs, span in LEFT_OUT):
        return True
    return active_at is not None and active_at - last > max(patience, ABANDONED if len(own) > 1 else ABANDONED_IF_NEW)
