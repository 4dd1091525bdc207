"""Judges the SLAs that the clock or new events may have changed."""

import random
import time
from bisect import bisect_left
from datetime import timedelta
from functools import partial

from django.db.models import Q, QuerySet
from django.utils import timezone

from lineage.core.pairs import grouped
from lineage.store.work import Queue
from observe.incidents.backlog import caught_up
from observe.slas.judging.judge import judge
from observe.slas.models import PendingChange, Sla

JUDGING = Queue("judge", Sla, "Judging the SLA", where="NOT paused")
ROUND_SECONDS = 1
MOST_CHANGES = 20_000


def due_judgements() -> tuple[QuerySet[PendingChange], QuerySet[Sla]]:
    return _changes(), JUDGING.due("due_at")


def _changes() -> QuerySet[PendingChange]:
    return JUDGING.without_set_aside(PendingChange.objects.order_by("id"), "sla_id")


def judge_due() -> None:
    """Judges each due SLA only as far as events have been processed, so that a backlog never causes a miss."""
    while _judge_round():
        pass


def _judge_round() -> bool:
    """Judges SLAs for one round, and returns whether time ran out. Each round starts with the passed deadlines."""
    now = timezone.now()
    pending = grouped((change.sla_id, change) for change in _changes()[:MOST_CHANGES])
    active = JUDGING.rows().select_related("product").prefetch_related("product__members")
    slas = list(active.filter(Q(due_at__lte=now) | Q(id__in=pending)).defer("outlook"))
    if unwanted := pending.keys() - {sla.id for sla in slas}:
        PendingChange.objects.filter(sla_id__in=unwanted).delete()
    if not slas:
        return False

    # Among the moments that matter to an SLA, find the latest up to which every event has been processed.
    moments = {sla.id: sla.judged_until if sla.id in pending else sla.due_at or now for sla in slas}
    dues = {sla.due_at for sla in slas if sla.due_at}
    candidates = sorted(each for each in {*moments.values(), *dues, now - timedelta(seconds=2), now} if each <= now)
    if not (reached := bisect_left(candidates, True, key=lambda moment: not caught_up(moment))):
        return False
    until, stop = candidates[reached - 1], time.monotonic() + ROUND_SECONDS
    # Passed deadlines come first. Otherwise the order is random, so that workers do not race for the same SLA.
    for sla in sorted(slas, key=lambda sla: (not (sla.deadline and sla.deadline <= until), random.random())):
        if time.monotonic() > stop:
            return True
        if moments[sla.id] <= until and Sla.objects.filter(id=sla.id, revision=sla.revision).exists():
            JUDGING.run_one(sla.id, partial(judge, sla, until, pending.get(sla.id, [])))
    return False
