"""Judges the SLAs that the clock or new events may have changed."""

import logging
import random
import time
from bisect import bisect_left
from collections import defaultdict
from datetime import datetime, timedelta

from django.db import OperationalError
from django.db.models import Q
from django.utils import timezone

from observe.incidents.backlog import caught_up
from observe.slas.judging.judge import judge
from observe.slas.models import PendingChange, Sla

logger = logging.getLogger(__name__)

AFTER_A_FAULT = timedelta(minutes=1)
ROUND_SECONDS = 1


def judge_due() -> None:
    """No SLA is judged past the events that have been processed, so our own backlog never causes a miss."""
    while _round():
        pass


def _round() -> bool:
    """Returns whether it broke off, to look again for deadlines that have passed meanwhile."""
    now, touches = timezone.now(), defaultdict[int, list[PendingChange]](list)
    for touch in PendingChange.objects.order_by("id")[:20_000]:
        touches[touch.sla_id].append(touch)
    active = Sla.objects.filter(paused=False).select_related("product").prefetch_related("product__members")
    slas = list(active.filter(Q(due_at__lte=now) | Q(id__in=touches)).defer("outlook"))
    if unwanted := touches.keys() - {sla.id for sla in slas}:
        PendingChange.objects.filter(sla_id__in=unwanted).delete()
    if not slas:
        return False

    moments = {sla.id: sla.judged_until if sla.id in touches else sla.due_at or now for sla in slas}
    dues = {sla.due_at for sla in slas if sla.due_at}
    candidates = sorted(each for each in {*moments.values(), *dues, now - timedelta(seconds=2), now} if each <= now)
    if not (reached := bisect_left(candidates, True, key=lambda moment: not caught_up(moment))):
        return False
    until, stop = candidates[reached - 1], time.monotonic() + ROUND_SECONDS
    # Unmet deadlines first. Beyond that the order is random, so that workers share the SLAs instead of racing for each.
    for sla in sorted(slas, key=lambda sla: (not (sla.deadline and sla.deadline <= until), random.random())):
        if time.monotonic() > stop:
            return True
        if moments[sla.id] <= until and Sla.objects.filter(id=sla.id, revision=sla.revision).exists():
            _judge(sla, until, touches.get(sla.id, []))
    return False


def _judge(sla: Sla, until: datetime, touches: list[PendingChange]) -> None:
    try:
        judge(sla, until, touches)
    except OperationalError:
        raise
    except Exception:
        logger.exception("The SLA %s could not be judged", sla.name)
        PendingChange.objects.filter(id__in=[touch.id for touch in touches]).delete()
        Sla.objects.filter(id=sla.id).update(due_at=timezone.now() + AFTER_A_FAULT)
