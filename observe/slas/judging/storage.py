"""Brings an SLA's stored misses and periods, and the incidents that follow from them, into line with a judgement."""

from dataclasses import dataclass, field
from datetime import datetime
from zoneinfo import ZoneInfo

from django.db.models import Q

from observe.incidents.misses import end_miss, record_miss, retract_miss
from observe.slas.judging.blockers import explain
from observe.slas.judging.rules import Gap, Score
from observe.slas.judging.versions import FOREVER, Span
from observe.slas.models import Miss, Period, Sla
from observe.tracing.answer import Candidate

MOST_EXPLAINED = 30
RECENT = 100


@dataclass
class Revision:
    """What must change among an SLA's misses. Working it out only reads."""

    kept: list[Miss] = field(default_factory=list)
    new: list[Miss] = field(default_factory=list)
    dropped: list[Miss] = field(default_factory=list)
    ended: Miss | None = None  # was open
    disproved: list[datetime] = field(default_factory=list)
    opened: tuple[Miss, Candidate] | None = None  # incidents have yet to hear of it, or of what blocks it
    current: Miss | None = None


def span_of(miss: Miss) -> Span:
    return Span(miss.started_at, miss.ended_at or FOREVER)


def revise(sla: Sla, gaps: list[Gap], start: datetime, until: datetime) -> Revision:
    """A stored miss keeps its identity while any gap overlaps it, so that a corrected time never alerts again."""
    revision, matched = Revision(), dict[Span, Miss]()
    for miss in sla.misses.filter(Q(ended_at=None) | Q(ended_at__gt=start)).order_by("-started_at"):
        stored = span_of(miss)
        over = [gap.span for gap in gaps if gap.span.start < stored.end and stored.start < gap.span.end]
        # What lies before the start was not judged again, so it stands, and only a gap from the start continues it.
        free = [span for span in over if span not in matched and (stored.start >= start or span.start == start)]
        if free:
            matched[free[-1]] = miss
            continue
        if stored.start < start:
            revision.ended = miss if miss.ended_at is None else revision.ended
            miss.ended_at = start
            revision.kept.append(miss)
        else:
            revision.dropped.append(miss)
            revision.disproved += [miss.filed_at] if miss.filed_at and not over else []

    for number, gap in enumerate(reversed(gaps)):
        is_open = gap.span.end == FOREVER
        miss = matched.get(gap.span) or Miss(sla=sla, started_at=gap.span.start, reason="", blamed=False)
        was_open = miss.pk is not None and miss.ended_at is None
        if is_open or (miss.pk is None and number < MOST_EXPLAINED):
            blocker = explain(sla, gap, until if is_open else gap.span.start)
            blamed = blocker.cause != "stale"
            # A miss stays with the failure that it joined, even while the jobs after that one catch up.
            if is_open and (not was_open or (blamed and not miss.blamed)):
                revision.opened = miss, blocker
            miss.reason, miss.blamed = blocker.summary, blamed or miss.blamed
        if is_open:
            revision.current = miss
        elif was_open:
            revision.ended = miss
        miss.started_at = miss.started_at if miss.started_at < start else gap.span.start
        miss.ended_at = None if is_open else gap.span.end
        (revision.kept if miss.pk else revision.new).append(miss)
    return revision


def store_misses(sla: Sla, revision: Revision, imported: bool) -> None:
    """A miss that was over before anyone could know of it enters the history, and opens no incident."""
    for started_at in revision.disproved:
        retract_miss(sla.id, started_at, live=not imported)
    if revision.ended and revision.ended.ended_at:
        end_miss(sla.id, revision.ended.ended_at, live=not imported)
    if revision.opened:
        miss, blocker = revision.opened
        live = not imported or miss.started_at > sla.judged_until
        miss.filed_at = miss.filed_at or miss.started_at
        table = int(blocker.path[-1].dataset.id) if blocker.path else None
        record_miss(sla.id, sla.name, table, miss.filed_at, blocker, live)
    Miss.objects.filter(id__in=[miss.id for miss in revision.dropped]).delete()
    Miss.objects.bulk_update(revision.kept, ["started_at", "ended_at", "reason", "blamed", "filed_at"])
    Miss.objects.bulk_create(revision.new)


def store_periods(sla: Sla, scores: list[Score], replacing_from: datetime | None) -> str:
    """Returns the latest verdicts, as `Sla.recent` has them."""
    zone, wanted = ZoneInfo(sla.zone), set(scores)
    earliest = min([score.at for score in scores] + [replacing_from or FOREVER])
    rows = sla.periods.filter(at__gte=earliest).values_list("id", "at", "met", "delivered_at", "run_id")
    stored = {Score(*row[1:]): row[0] for row in rows}
    keys = {(score.at, score.run_id) for score in scores}
    stale = [id for old, id in stored.items() if old not in wanted and (replacing_from or (old.at, 0) in keys)]
    fresh = [Period(sla=sla, day=each.at.astimezone(zone).date(), **each._asdict()) for each in wanted - stored.keys()]
    if not stale and not fresh:
        return sla.recent
    Period.objects.filter(id__in=stale).delete()
    Period.objects.bulk_create(fresh)
    verdicts = sla.periods.order_by("-at").values_list("met", flat=True)[:RECENT]
    return "".join("m" if met else "x" for met in reversed(list(verdicts)))
