"""The four kinds of SLA, each judged from `start` to `until` by event time. Nothing here reads the database.

A target is the id of a dataset or a job. A product has several targets, and is delivered once all are delivered.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta
from itertools import groupby, pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

from observe.common.schedule import Schedule, Slot
from observe.slas.judging.runs import JobRun
from observe.slas.judging.versions import FOREVER, CheckedWrite, Span, between, join, without_backfills


class Score(NamedTuple):
    """The verdict on one period."""

    at: datetime
    met: bool
    delivered_at: datetime | None = None
    run_id: int = 0


class MissingWrite(NamedTuple):
    """Says that a target has had no good write since `after`."""

    target: int
    after: datetime
    held: bool = False  # The target was written, but failed checks keep the write from counting.
    rejected: bool = False  # The checks failed on that write, and not only on an earlier write.


class Breach(NamedTuple):
    """A stretch of time in which the SLA was not met. It is stored as a `Miss`."""

    span: Span
    missing: MissingWrite
    others: frozenset[int] = frozenset()  # These further targets were missing until the end of the span too.


class AwaitedDelivery(NamedTuple):
    """The delivery that is awaited now, on time or not."""

    deadline: datetime
    missing_writes: list[MissingWrite]


@dataclass
class Evaluation:
    breaches: list[Breach] = field(default_factory=list)
    scores: list[Score] = field(default_factory=list)
    judged: list[Span] = field(default_factory=list)  # Days get a score only within these spans.
    met: bool = False
    awaited: AwaitedDelivery | None = None
    deadline: datetime | None = None  # This is the next deadline that is still to be met.
    changes_at: datetime = FOREVER  # Without a new event, the result stays the same until this time.
    share: float | None = None  # For a quality SLA, this is the percentage of checks that pass.
    crashed: bool = False  # For a duration SLA, this says that the latest run failed.
    # A quality SLA recovers at these times. A miss that ends at another time ends because old failures left the window.
    recoveries: set[datetime] | None = None


class CheckResult(NamedTuple):
    at: datetime
    table: int
    failed: bool
    check: object  # Results with the same value here come from one check or monitor.


def _add_breaches(evaluation: Evaluation, breaches: Iterable[Breach], start: datetime, until: datetime) -> Evaluation:
    """Adds the parts of the breaches that lie between `start` and `until`, and joins breaches that touch."""
    for (begin, end), missing, _ in sorted(breaches):
        evaluation.changes_at = min([evaluation.changes_at, *(edge for edge in (begin, end) if edge > until)])
        if begin > until or end <= start or end <= begin:
            continue
        span = Span(max(begin, start), end if end <= until else FOREVER)
        if not evaluation.breaches or span.start > evaluation.breaches[-1].span.end:
            evaluation.breaches.append(Breach(span, missing))
        elif span.end > evaluation.breaches[-1].span.end:
            evaluation.breaches[-1] = Breach(Span(evaluation.breaches[-1].span.start, span.end), missing)
        elif span.end == (last := evaluation.breaches[-1]).span.end and missing.target != last.missing.target:
            evaluation.breaches[-1] = last._replace(others=last.others | {missing.target})
    return evaluation


def _missing_write(target: int, found: Sequence[CheckedWrite], after: datetime, moment: datetime) -> MissingWrite:
    count = bisect_right(found, moment, key=lambda version: version.write.since)
    held = bool(count) and found[count - 1].write.at > after and not found[count - 1].good_at(moment)
    return MissingWrite(target, after, held, held and found[count - 1].rejected)


def _eligible(
    found: Sequence[CheckedWrite], streams: Sequence[CheckedWrite], slot: Slot, last: datetime
) -> list[CheckedWrite]:
    """Returns the writes from the opening of the window until `last`, without backfills of older periods."""
    begin, end = (bisect_right(found, edge, key=lambda version: version.write.since) for edge in (slot.opens, last))
    running = [version for version in streams if version.write.since <= slot.opens < version.write.at]
    oldest = min(slot.previous, slot.opens)
    return [version for version in running + list(found[begin:end]) if (version.write.nominal or oldest) >= oldest]


def deadline(
    schedule: Schedule, targets: Mapping[int, list[CheckedWrite]], first: datetime, start: datetime, until: datetime
) -> Evaluation:
    """Judges the deadlines from `first` on. `first` lies before `start` if an earlier delivery is still owed."""
    evaluation, breaches = Evaluation(), []
    streams = {key: [each for each in found if each.write.since < each.write.at] for key, found in targets.items()}
    for slot, following in pairwise(schedule.slots(first)):
        moment, arrivals, missing_writes = min(slot.deadline, until), [], []
        for target, every in targets.items():
            found = _eligible(every, streams[target], slot, following.deadline)
            starts = (span.start for version in found for span in version.good if span.end > moment)
            arrivals.append(arrival := max(min(starts, default=FOREVER), slot.opens))
            missing = _missing_write(
                target, found, slot.opens, min(until, following.deadline, arrival - timedelta.resolution)
            )
            if arrival > until:
                missing_writes.append(missing)
                evaluation.changes_at = min(evaluation.changes_at, arrival)
            if slot.deadline <= until:
                breaches.append(Breach(Span(slot.deadline, min(arrival, following.deadline)), missing))
        arrival = max(arrivals)
        if slot.deadline <= until or not missing_writes:
            evaluation.met = arrival <= slot.deadline
            in_period = arrival <= min(until, following.deadline)
            evaluation.scores.append(Score(slot.deadline, evaluation.met, arrival if in_period else None))
        # An overdue delivery is still awaited until writes begin to count towards the next deadline.
        if missing_writes and not (
            evaluation.awaited and evaluation.awaited.deadline == slot.previous and until < slot.opens
        ):
            evaluation.awaited = AwaitedDelivery(slot.deadline, missing_writes)
        if slot.deadline > until:
            evaluation.deadline = slot.deadline if missing_writes else following.deadline
            evaluation.changes_at = min(evaluation.changes_at, slot.deadline)
            if not missing_writes:
                evaluation.awaited = AwaitedDelivery(
                    following.deadline, [MissingWrite(target, following.opens) for target in targets]
                )
            return _add_breaches(evaluation, breaches, start, until)
    return _add_breaches(evaluation, breaches, start, until)


def freshness(
    limit: timedelta, targets: Mapping[int, list[CheckedWrite]], since: datetime, start: datetime, until: datetime
) -> Evaluation:
    breaches, written = [], []
    for target, every in targets.items():
        found = without_backfills(every)
        fresh = [Span(span.start, min(span.end, each.write.at + limit)) for each in found for span in each.good]
        written.append(found[0].write.since if found else FOREVER)
        if written[-1] > since:  # A table that has never been written gets one full period.
            fresh.append(Span(since, since + limit))
        for span in between(fresh, min([start, *(span.start for span in fresh)])):
            moment = min(until, span.end - timedelta.resolution)
            missing = _missing_write(target, found, max(moment, span.start) - limit, moment)
            breaches.append(Breach(span, missing._replace(after=span.start - limit)))
    evaluation = _add_breaches(
        Evaluation(judged=[Span(max(start, *written))], met=max(written) <= until), breaches, start, until
    )
    coming = sorted(breach for breach in breaches if breach.span.end > until)
    if coming:
        first = coming[0].span.start
        evaluation.deadline = first if first > until else None
        evaluation.awaited = AwaitedDelivery(
            first, [breach.missing for breach in coming if breach.span.start <= max(first, until)]
        )
    return evaluation


def duration(
    limit: timedelta,
    jobs: Mapping[int, list[JobRun]],
    since: datetime,
    start: datetime,
    until: datetime,
    terms_since: datetime,
    pauses: Sequence[Span],
) -> Evaluation:
    """A run that takes too long stays a miss until a later run completes in time.

    A run that fails within the limit misses its period, but is no breach, since the failure has its own incident.
    A run that is skipped or will be retried has no verdict. Nor has a run that ends in time or overruns during a pause,
    although one that completes in time still ends an earlier miss. Runs count from `since`, but only those that were
    not over at `terms_since` get a period.
    """
    evaluation, breaches = Evaluation(), []
    for job, runs in jobs.items():
        in_time = sorted(run.end for run in runs if run.end and run.end <= run.start + limit and not run.failed)
        last = None
        for run in (run for run in runs if max(run.start + limit, run.end or FOREVER) >= since):
            due, end = run.start + limit, run.end if run.end and run.end <= until else None
            ended_in_time = end is not None and end <= due
            if (ended_in_time and (run.aborted or run.will_retry)) or _is_paused(min(due, run.end or due), pauses):
                continue
            later = bisect_right(in_time, due)
            overrun = Span(due, *in_time[later : later + 1])
            if ended_in_time or due <= until:
                last, completed_at = run, None if run.failed else end
                score = Score(max(due, terms_since), ended_in_time and not run.failed, completed_at, run.id)
                evaluation.scores += [score] if score.at >= start and (run.end or overrun.end) > terms_since else []
            elif not evaluation.awaited or due < evaluation.awaited.deadline:
                evaluation.awaited, evaluation.deadline = AwaitedDelivery(due, [MissingWrite(job, run.start)]), due
            if run.end and not end:
                evaluation.changes_at = min(evaluation.changes_at, run.end)
            if not run.end or run.end > due:
                breaches.append(Breach(overrun, MissingWrite(job, run.start)))
        evaluation.met |= last is not None
        evaluation.crashed |= last is not None and last.failed
    evaluation.met &= not evaluation.crashed
    return _add_breaches(evaluation, breaches, start, until)


def _is_paused(moment: datetime, pauses: Sequence[Span]) -> bool:
    return any(pause.holds(moment) for pause in pauses)


def outside_pauses(results: Iterable[CheckResult], pauses: Sequence[Span]) -> list[CheckResult]:
    """Leaves out the results of paused time, except the passes that repair a check that was failing before."""
    kept, failing = [], dict[object, bool]()
    for result in sorted(results, key=lambda result: result.at):
        if not _is_paused(result.at, pauses):
            failing[result.check] = result.failed
            kept.append(result)
        elif failing.get(result.check) and not result.failed:
            kept.append(result)
    return kept


def quality(
    target: float, window: timedelta, results: Iterable[CheckResult], start: datetime, until: datetime
) -> Evaluation:
    """Judges the share of passing results, which changes whenever a result enters or leaves the SLA's window."""
    steps = sorted(
        ((at, result, count) for result in results for at, count in ((result.at, 1), (result.at + window, -1))),
        key=lambda step: (step[0], step[1].failed, step[1].table),
    )
    changes = [(at, list(group)) for at, group in groupby(steps, key=lambda step: step[0])]
    evaluation, breaches, total, failures = Evaluation(), [], 0, Counter[int]()
    evaluation.recoveries, failing = set(), dict[object, bool]()
    for (at, group), (following, _) in pairwise(changes):
        for _, result, count in group:
            total += count
            failures[result.table] += count * result.failed
        entering = {result.check: result.failed for _, result, count in group if count > 0}
        failing |= entering
        leaving = [result.check for _, result, count in group if count < 0 and result.failed]
        if not all(entering.values()) or (leaving and not any(failing[check] for check in leaving)):
            evaluation.recoveries.add(at)
        if not total:
            continue
        span, share = Span(at, following), 100 * (total - failures.total()) / total
        evaluation.judged.append(Span(max(at, start), following))
        if span.holds(until):
            evaluation.met, evaluation.share = True, share
        if share < target:
            breaches.append(
                Breach(span, MissingWrite(failures.most_common(1)[0][0], at - window, held=True, rejected=True))
            )
    evaluation.judged = join(evaluation.judged)
    return _add_breaches(evaluation, breaches, start, until)


def days(zone: ZoneInfo, judged: list[Span], misses: list[Span], start: datetime, until: datetime) -> list[Score]:
    """Scores each day as met unless a miss overlaps the day. A day with nothing to judge has no verdict."""
    first, last = (moment.astimezone(zone).date() for moment in (start, until))
    dates = [first + timedelta(days=number) for number in range((last - first).days + 2)]
    scores = []
    for begin, end in pairwise(datetime.combine(date, time(), zone).astimezone(UTC) for date in dates):
        missed, known = (
            any(span.start < end and span.start <= until and span.end > begin for span in spans)
            for spans in (misses, judged)
        )
        if missed or known:
            scores.append(Score(begin, not missed))
    return scores
