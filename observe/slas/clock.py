"""Judges the SLAs that the clock or new events may have changed."""

import logging
from bisect import bisect_left
from collections import defaultdict
from datetime import timedelta

from django.db import OperationalError
from django.db.models import Q
from django.utils import timezone

from observe import pipeline
from observe.slas.judge import judge
from observe.slas.models import Sla, Touch

logger = logging.getLogger(__name__)

AFTER_A_FAULT = timedelta(minutes=1)


def sweep() -> None:
    """No SLA is judged past the events that have been processed, so our own backlog never causes a miss."""
    now, touches = timezone.now(), defaultdict[int, list[Touch]](list)
    for touch in Touch.objects.order_by("id")[:20_000]:
        touches[touch.sla_id].append(touch)
    active = Sla.objects.filter(paused=False).select_related("product").prefetch_related("product__members")
    slas = list(active.filter(Q(due_at__lte=now) | Q(id__in=touches)).defer("outlook").order_by("due_at"))
    if unwanted := touches.keys() - {sla.id for sla in slas}:
        Touch.objects.filter(sla_id__in=unwanted).delete()
    if not slas:
        return

    moments = {sla.id: sla.judged_until if sla.id in touches else sla.due_at or now for sla in slas}
    dues = {sla.due_at for sla in slas if sla.due_at}
    candidates = sorted(each for each in {*moments.values(), *dues, now - timedelta(seconds=2), now} if each <= now)
    reached = bisect_left(candidates, True, key=lambda moment: not pipeline.caught_up(moment))
    for sla in slas:
        if reached and moments[sla.id] <= candidates[reached - 1]:
            try:
                judge(sla, candidates[reached - 1], touches.get(sla.id, []))
            except OperationalError:
                raise
            except Exception:
                logger.exception("The SLA %s could not be judged", sla.name)
                Touch.objects.filter(id__in=[touch.id for touch in touches.get(sla.id, [])]).delete()
                Sla.objects.filter(id=sla.id).update(due_at=now + AFTER_A_FAULT)
