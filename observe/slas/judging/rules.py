"""The four kinds of SLA, each judged from `start` to `until` by event time. Nothing here reads the database.

A target is the id of a dataset or a job. A product has several, and is delivered once all of them are.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta
from itertools import groupby, pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

from observe.slas.judging.runs import JobRun
from observe.slas.judging.versions import FOREVER, Span, Version, between, join, without_backfills
from observe.slas.schedule import Schedule, Slot


class Score(NamedTuple):
    """The verdict on one period."""

    at: datetime
    met: bool
    delivered_at: datetime | None = None
    run_id: int = 0


class Lack(NamedTuple):
    """A target that has had no good write since `after`."""

    target: int
    after: datetime
    held: bool = False  # it was written, and failed checks hold it back
    rejected: bool = False  # they failed on that write, and are not just due to run again


class Gap(NamedTuple):
    span: Span
    lack: Lack


class Wait(NamedTuple):
    """The delivery that is awaited now, on time or not."""

    deadline: datetime
    lacks: list[Lack]


@dataclass
class Outcome:
    gaps: list[Gap] = field(default_factory=list)
    scores: list[Score] = field(default_factory=list)
    judged: list[Span] = field(default_factory=list)  # for the kinds that score by day
    met: bool = False
    wait: Wait | None = None
    deadline: datetime | None = None  # the next one that is still to be met
    changes_at: datetime = FOREVER
    share: float | None = None


def _settle(outcome: Outcome, gaps: Iterable[Gap], start: datetime, until: datetime) -> Outcome:
    """Joins the gaps that touch, and leaves out what lies before the start or has yet to happen."""
    for (begin, end), lack in sorted(gaps):
        outcome.changes_at = min([outcome.changes_at, *(edge for edge in (begin, end) if edge > until)])
        if begin > until or end <= start or end <= begin:
            continue
        span = Span(max(begin, start), end if end <= until else FOREVER)
        if not outcome.gaps or span.start > outcome.gaps[-1].span.end:
            outcome.gaps.append(Gap(span, lack))
        elif span.end > outcome.gaps[-1].span.end:
            outcome.gaps[-1] = Gap(Span(outcome.gaps[-1].span.start, span.end), lack)
    return outcome


def _lack(target: int, found: Sequence[Version], after: datetime, moment: datetime) -> Lack:
    count = bisect_right(found, moment, key=lambda version: version.write.since)
    held = bool(count) and found[count - 1].write.at > after and not found[count - 1].good_at(moment)
    return Lack(target, after, held, held and found[count - 1].rejected)


def _eligible(found: Sequence[Version], streams: Sequence[Version], slot: Slot, last: datetime) -> list[Version]:
    begin, end = (bisect_right(found, edge, key=lambda version: version.write.since) for edge in (slot.opens, last))
    running = [version for version in streams if version.write.since <= slot.opens < version.write.at]
    oldest = min(slot.previous, slot.opens)
    return [version for version in running + list(found[begin:end]) if (version.write.nominal or oldest) >= oldest]


def deadline(schedule: Schedule, targets: Mapping[int, list[Version]], start: datetime, until: datetime) -> Outcome:
    outcome, gaps = Outcome(), []
    streams = {key: [each for each in found if each.write.since < each.write.at] for key, found in targets.items()}
    for slot, following in pairwise(schedule.slots(start)):
        moment, arrivals, lacks = min(slot.deadline, until), [], []
        for target, every in targets.items():
            found = _eligible(every, streams[target], slot, following.deadline)
            starts = (span.start for version in found for span in version.good if span.end > moment)
            arrivals.append(arrival := max(min(starts, default=FOREVER), slot.opens))
            lack = _lack(target, found, slot.opens, min(until, following.deadline, arrival - timedelta.resolution))
            if arrival > until:
                lacks.append(lack)
                outcome.changes_at = min(outcome.changes_at, arrival)
            if slot.deadline <= until:
                gaps.append(Gap(Span(slot.deadline, min(arrival, following.deadline)), lack))
        arrival = max(arrivals)
        if slot.deadline <= until or not lacks:
            outcome.met = arrival <= slot.deadline
            in_period = arrival <= min(until, following.deadline)
            outcome.scores.append(Score(slot.deadline, outcome.met, arrival if in_period else None))
        # What is overdue is awaited until the next window opens.
        if lacks and not (outcome.wait and outcome.wait.deadline == slot.previous and until < slot.opens):
            outcome.wait = Wait(slot.deadline, lacks)
        if slot.deadline > until:
            outcome.deadline = slot.deadline if lacks else following.deadline
            outcome.changes_at = min(outcome.changes_at, slot.deadline)
            if not lacks:
                outcome.wait = Wait(following.deadline, [Lack(target, following.opens) for target in targets])
            return _settle(outcome, gaps, start, until)
    return _settle(outcome, gaps, start, until)


def freshness(
    limit: timedelta, targets: Mapping[int, list[Version]], since: datetime, start: datetime, until: datetime
) -> Outcome:
    gaps, written = [], []
    for target, every in targets.items():
        found = without_backfills(every)
        fresh = [Span(span.start, min(span.end, each.write.at + limit)) for each in found for span in each.good]
        written.append(found[0].write.since if found else FOREVER)
        if written[-1] > since:  # A table that has never been written gets one full period.
            fresh.append(Span(since, since + limit))
        for span in between(fresh, min([start, *(span.start for span in fresh)])):
            moment = min(until, span.end - timedelta.resolution)
            gaps.append(
                Gap(
                    span,
                    _lack(target, found, max(moment, span.start) - limit, moment)._replace(after=span.start - limit),
                )
            )
    outcome = _settle(Outcome(judged=[Span(max(start, *written))], met=max(written) <= until), gaps, start, until)
    coming = sorted(gap for gap in gaps if gap.span.end > until)
    if coming:
        first = coming[0].span.start
        outcome.deadline = first if first > until else None
        outcome.wait = Wait(first, [gap.lack for gap in coming if gap.span.start <= max(first, until)])
    return outcome


def duration(
    limit: timedelta, jobs: Mapping[int, list[JobRun]], since: datetime, start: datetime, until: datetime
) -> Outcome:
    """An overrun is a miss until a later run ends in time, as a failed job is until one completes."""
    outcome, gaps = Outcome(), []
    for job, runs in jobs.items():
        in_time = sorted(run.end for run in runs if run.end and run.end <= run.start + limit)
        for run in (run for run in runs if run.start + limit >= since):
            due, end = run.start + limit, run.end if run.end and run.end <= until else None
            met = end is not None and end <= due
            if met or due <= until:
                outcome.met = True
                outcome.scores += [Score(due, met, end, run.id)] if due >= start else []
            elif not outcome.wait or due < outcome.wait.deadline:
                outcome.wait, outcome.deadline = Wait(due, [Lack(job, run.start)]), due
            if run.end and not end:
                outcome.changes_at = min(outcome.changes_at, run.end)
            if not run.end or run.end > due:
                later = bisect_right(in_time, due)
                gaps.append(Gap(Span(due, *in_time[later : later + 1]), Lack(job, run.start)))
    return _settle(outcome, gaps, start, until)


def quality(
    target: float, window: timedelta, results: Iterable[tuple[datetime, int, bool]], start: datetime, until: datetime
) -> Outcome:
    """Each result is a time, a table and whether it failed. The share changes as one enters or leaves the window."""
    steps = sorted(
        step for at, table, failed in results for step in ((at, table, failed, 1), (at + window, table, failed, -1))
    )
    changes = [(at, list(group)) for at, group in groupby(steps, key=lambda step: step[0])]
    outcome, gaps, total, failures = Outcome(), [], 0, Counter[int]()
    for (at, group), (following, _) in pairwise(changes):
        for _, table, failed, count in group:
            total += count
            failures[table] += count * failed
        if not total:
            continue
        span, share = Span(at, following), 100 * (total - failures.total()) / total
        outcome.judged.append(Span(max(at, start), following))
        if span.holds(until):
            outcome.met, outcome.share = True, share
        if share < target:
            gaps.append(Gap(span, Lack(failures.most_common(1)[0][0], at - window, held=True, rejected=True)))
    outcome.judged = join(outcome.judged)
    return _settle(outcome, gaps, start, until)


def days(zone: ZoneInfo, judged: list[Span], misses: list[Span], start: datetime, until: datetime) -> list[Score]:
    """A day is met if no miss touches it. A day on which there was nothing to judge has no verdict."""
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
