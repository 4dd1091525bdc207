"""Updates an SLA's stored misses and periods, and the incidents that follow from them, to match an evaluation."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from django.db.models import Q
from django.utils import timezone

from lineage.store.bulk import select_ids
from lineage.store.models import Name, Run
from lineage.store.rows import datasets_of
from observe.incidents.endings import Ending
from observe.incidents.misses import end_miss, is_excused, record_miss, retract_miss
from observe.monitors.models import Downtime
from observe.slas.judging.blockers import explain
from observe.slas.judging.rules import Evaluation, Score
from observe.slas.judging.versions import FOREVER, Span
from observe.slas.models import Miss, Pause, Period, Sla
from observe.tracing.answer import Candidate

MOST_EXPLAINED = 30
RECENT_PERIODS = 100
KEPT = timedelta(days=400)


@dataclass
class MissChanges:
    """What must change among an SLA's stored misses."""

    kept: list[Miss] = field(default_factory=list)
    new: list[Miss] = field(default_factory=list)
    dropped: list[Miss] = field(default_factory=list)
    ended: Miss | None = None  # This miss was open, and has now ended.
    disproved: list[datetime] = field(default_factory=list)  # Each is the `filed_at` of a disproved miss.
    opened: tuple[Miss, Candidate] | None = None  # This miss is new or has a new blocker, so incidents must hear of it.
    current: Miss | None = None  # This miss is open now.


def span_of(miss: Miss) -> Span:
    return Span(miss.started_at, miss.ended_at or FOREVER)


def plan_misses(sla: Sla, evaluation: Evaluation, start: datetime, until: datetime) -> MissChanges:
    """Compares the breaches with the stored misses, and writes nothing.

    A stored miss keeps its identity while any breach overlaps it, so that a corrected time never alerts again.
    """
    changes, matched, breaches = MissChanges(), dict[Span, Miss](), evaluation.breaches
    for miss in sla.misses.filter(Q(ended_at=None) | Q(ended_at__gt=start)).order_by("-started_at"):
        stored = span_of(miss)
        over = [breach.span for breach in breaches if breach.span.start < stored.end and stored.start < breach.span.end]
        # The part of a miss before `start` was not judged again. Only a breach at `start` continues such a miss.
        free = [span for span in over if span not in matched and (stored.start >= start or span.start == start)]
        if free:
            matched[free[-1]] = miss
            continue
        if stored.start < start:
            changes.ended = miss if miss.ended_at is None else changes.ended
            _set_end(sla, miss, start, evaluation)
            changes.kept.append(miss)
        else:
            changes.dropped.append(miss)
            changes.disproved += [miss.filed_at] if miss.filed_at and not over else []

    for number, breach in enumerate(reversed(breaches)):
        is_open = breach.span.end == FOREVER
        miss = matched.get(breach.span) or Miss(
            sla=sla, kind=sla.kind, started_at=breach.span.start, reason="", blamed=False
        )
        was_open = miss.pk is not None and miss.ended_at is None
        if is_open or (miss.pk is None and number < MOST_EXPLAINED):
            blocker = explain(sla, breach, until if is_open else breach.span.start)
            if is_open and (not was_open or _has_new_blocker(miss, blocker)):
                changes.opened, miss.blamed = (miss, blocker), False
            miss.reason, miss.blamed = blocker.summary, blocker.cause != "stale" or miss.blamed
        if is_open:
            changes.current = miss
        elif was_open:
            changes.ended = miss
        miss.started_at = miss.started_at if miss.started_at < start else breach.span.start
        _set_end(sla, miss, None if is_open else breach.span.end, evaluation)
        (changes.kept if miss.pk else changes.new).append(miss)
    return changes


def _has_new_blocker(miss: Miss, blocker: Candidate) -> bool:
    """Tells whether an open miss must be filed again, which can move it to another incident."""
    tables = set(datasets_of(miss.names).values())
    if len(tables) > 1 or not tables <= set(miss.names):
        return True  # A merge or its undoing has left the filed blocker with the wrong table.
    if miss.blamed:
        return False  # Once a miss has joined a failure's incident it stays there, even while later jobs catch up.
    if blocker.cause != "stale":
        return True
    # This server's downtime may have begun or ceased to explain why the awaited job has not started.
    return miss.reason != blocker.summary and not blocker.run_id and is_excused(miss.sla_id) != blocker.after_downtime


def _set_end(sla: Sla, miss: Miss, at: datetime | None, evaluation: Evaluation) -> None:
    miss.ended_at, miss.ending, miss.ended_by = at, "", ""
    if at == sla.since:
        miss.ending, miss.ended_by = Ending.EDITED, sla.changed_by
    elif at and evaluation.recoveries is not None and at not in evaluation.recoveries:
        miss.ending = Ending.AGED_OUT


def store_misses(sla: Sla, changes: MissChanges, imported: bool) -> None:
    """Stores the changes. A miss that had already ended when it was found opens no incident."""
    for started_at in changes.disproved:
        retract_miss(sla.id, started_at, live=not imported)
    if changes.ended and changes.ended.ended_at:
        end_miss(sla.id, changes.ended.ended_at, changes.ended.ending, changes.ended.ended_by, live=not imported)
    if changes.opened:
        miss, blocker = changes.opened
        live = not imported or miss.started_at > sla.judged_until
        miss.filed_at = miss.filed_at or miss.started_at
        table = int(blocker.path[-1].dataset.id) if blocker.path else None
        late = table or (blocker.dataset and int(blocker.dataset.id))  # A table that no job writes has no path.
        miss.names = sorted({late, *select_ids(Name, "id", "dataset_id", [late])}) if late else []
        record_miss(sla.id, sla.name, table, miss.filed_at, blocker, live)
    Miss.objects.filter(id__in=[miss.id for miss in changes.dropped]).delete()
    Miss.objects.bulk_update(
        changes.kept, ["started_at", "ended_at", "ending", "ended_by", "reason", "blamed", "filed_at", "names"]
    )
    Miss.objects.bulk_create(changes.new)


def store_periods(sla: Sla, scores: list[Score], replacing_from: datetime | None) -> str:
    """Stores the scores, and deletes any other period since `replacing_from`. Returns the new `Sla.recent`."""
    zone = ZoneInfo(sla.zone)
    earliest = min([score.at for score in scores] + [replacing_from or FOREVER])
    rows = sla.periods.filter(kind=sla.kind, at__gte=earliest).values_list("id", "at", "met", "delivered_at", "run_id")
    stored = {Score(*row[1:]): row[0] for row in rows}
    wanted = set(scores)
    if sla.kind == Sla.Kind.DURATION and (final := _judged_before(sla, wanted ^ stored.keys())):
        wanted = {score for score in wanted if score.run_id not in final}
        stored = {score: id for score, id in stored.items() if score.run_id not in final}
    keys = {(score.at, score.run_id) for score in scores}
    stale = [id for old, id in stored.items() if old not in wanted and (replacing_from or (old.at, 0) in keys)]
    fresh = [
        Period(sla=sla, kind=sla.kind, day=each.at.astimezone(zone).date(), **each._asdict())
        for each in wanted - stored.keys()
    ]
    if not stale and not fresh:
        return sla.recent
    Period.objects.filter(id__in=stale).delete()
    Period.objects.bulk_create(fresh)
    return recent_verdicts(sla)


def _judged_before(sla: Sla, scores: set[Score]) -> set[int]:
    """Finds the runs among these that had their verdict under earlier terms, because they had ended or overrun."""
    ids = {score.run_id for score in scores}
    found = select_ids(Run, "id", "id", ids, "ended_at <= %s", sla.since)
    if under_way := select_ids(Run, "id", "id", ids - found, "started_at < %s", sla.since):
        overruns = sla.periods.filter(kind=sla.kind, at__lt=sla.since, run_id__in=under_way)
        found.update(overruns.values_list("run_id", flat=True))
    return found


def note_late_delivery(sla: Sla, score: Score) -> None:
    """Records the time of delivery on a period that was missed under earlier terms, and keeps its verdict."""
    if score.delivered_at and not score.met:
        owed = sla.periods.filter(kind=sla.kind, at=score.at, met=False, delivered_at=None)
        owed.update(delivered_at=score.delivered_at)


def recent_verdicts(sla: Sla) -> str:
    verdicts = sla.periods.filter(kind=sla.kind).order_by("-at").values_list("met", flat=True)[:RECENT_PERIODS]
    return "".join("m" if met else "x" for met in reversed(list(verdicts)))


def prune_periods() -> None:
    Period.objects.filter(at__lt=timezone.now() - KEPT).delete()
    Miss.objects.filter(ended_at__lt=timezone.now() - KEPT).delete()
    Pause.objects.filter(ended_at__lt=timezone.now() - KEPT).delete()
    Downtime.objects.filter(ended_at__lt=timezone.now() - KEPT).delete()
