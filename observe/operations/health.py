"""Measures whether the background work is being done."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Count, Min
from django.utils import timezone

from observe.alerts.models import Message
from observe.incidents.backlog import measure_backlog
from observe.operations.models import Heartbeat

LONGEST_SILENCE = timedelta(seconds=60)


@dataclass(frozen=True)
class Health:
    worker_running: bool
    last_beat: datetime | None
    events: int
    backlog: int
    backlog_age_seconds: float
    rejected_events: int
    set_aside_events: int
    unsent_alerts: int
    unsent_alerts_age_seconds: float
    failed_alerts: int


def measure() -> Health:
    backlog, beat = measure_backlog(), last_beat()
    waiting = Message.objects.filter(state=Message.State.WAITING).aggregate(count=Count("id"), since=Min("created_at"))
    return Health(
        worker_running=is_recent(beat),
        last_beat=beat,
        events=backlog.events,
        backlog=backlog.pending,
        backlog_age_seconds=_age(backlog.oldest_at),
        rejected_events=backlog.rejected,
        set_aside_events=backlog.set_aside,
        unsent_alerts=waiting["count"],
        unsent_alerts_age_seconds=_age(waiting["since"]),
        failed_alerts=Message.objects.filter(state=Message.State.FAILED).count(),
    )


def _age(moment: datetime | None) -> float:
    return max(0, round((timezone.now() - moment).total_seconds(), 1)) if moment else 0


def last_beat() -> datetime | None:
    return Heartbeat.objects.values_list("at", flat=True).first()


def is_recent(beat: datetime | None) -> bool:
    return beat is not None and timezone.now() - beat < LONGEST_SILENCE
