"""Records when this server was down, and tells whether that can explain why a job seems not to have run."""

from datetime import UTC, datetime, timedelta

from lineage.events.values import EARLIEST
from observe.common.wording import stamp
from observe.monitors.baselines.arrivals import TRACING, Arrivals
from observe.slas.judging import history
from observe.slas.judging.runs import ended
from observe.slas.judging.upstream import RUNS_PER_JOB
from observe.slas.judging.versions import Span
from observe.slas.models import Downtime

SHORTEST = timedelta(seconds=60)  # Producers' retries outlast a shorter gap, and heartbeats cannot show one.
MOST_TURNS = 10_000


def note_downtime(alive_at: datetime, now: datetime) -> None:
    """Records the time since the last sign of life, unless it is short or another process has recorded it."""
    recorded = Downtime.objects.order_by("-started_at").values_list("ended_at", flat=True).first()
    if now - (since := max(alive_at, recorded or EARLIEST)) >= SHORTEST:
        Downtime.objects.bulk_create([Downtime(started_at=since, ended_at=now)], ignore_conflicts=True)


def downtime_hiding(job_id: int, overdue_at: datetime, moment: datetime) -> Span | None:
    """Finds the downtime in which the job's missing events would have come.

    There is none if the job has also missed a turn while this server was up, since the fault is then the job's.
    """
    if not Downtime.objects.exists() or not (runs := history.recent_runs([job_id], moment, RUNS_PER_JOB)[job_id]):
        return None
    last = runs[-1]
    rows = Downtime.objects.filter(ended_at__gt=ended(last), started_at__lt=overdue_at).order_by("started_at")
    if not (downtimes := [Span(*row) for row in rows.values_list("started_at", "ended_at")]):
        return None
    if not last.end:
        longest = max((run.end - run.start for run in runs if run.end), default=overdue_at - last.start)
        return downtimes[0] if downtimes[0].start <= last.start + longest else None
    if len(runs) < 2:  # With no known rhythm, the downtime must cover the due time or most of the silence.
        half = (overdue_at - last.end) / 2
        return next((one for one in downtimes if one.holds(overdue_at) or one.end - one.start > half), None)

    arrivals = Arrivals.learned_from(sorted(ended(run).timestamp() for run in runs))
    found, previous = None, last.end.timestamp()
    for _ in range(MOST_TURNS):
        expected, overdue = arrivals.expect(previous, TRACING)
        begin, end = (datetime.fromtimestamp(each, UTC) for each in (expected, overdue))
        if found and end > moment:
            break
        begin -= end - begin
        if not (during := next((one for one in downtimes if one.start <= end and begin < one.end), None)):
            return None
        found, previous = found or during, expected
    return found


def downtime_sentence(downtime: Span) -> str:
    return f"This server was down from {stamp(downtime.start)} to {stamp(downtime.end)}, so events may have been lost."
