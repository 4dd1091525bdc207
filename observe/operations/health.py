"""Measures whether the background work is being done."""

from datetime import datetime, timedelta
from typing import Any

from django.db.models import Count, Min
from django.utils import timezone

from lineage.ingest.log import last_received_at
from lineage.store.bulk import save
from lineage.store.polling import having_work
from observe.alerts.models import Message
from observe.incidents.backlog import backlog_position, measure_backlog
from observe.monitors.downtime import note_downtime
from observe.operations.models import LONGEST_SILENCE, Heartbeat
from observe.pipeline.tasks import due_steps

FIRST_BEAT_WITHIN = timedelta(seconds=30)  # A worker that starts with the server has this long to load and to beat.

_started_at: datetime | None = None


def note_start() -> None:
    global _started_at
    _started_at = timezone.now()


def note_absence() -> Heartbeat | None:
    """Records downtime if neither a heartbeat nor an event has come lately. Returns the last heartbeat."""
    if (beat := Heartbeat.objects.first()) and not beat.is_recent:
        note_downtime(max(beat.at, last_received_at() or beat.at), timezone.now())
    return beat


def is_starting() -> bool:
    """Tells whether this web process began so lately that a missing heartbeat says nothing yet."""
    return _started_at is not None and timezone.now() - _started_at < FIRST_BEAT_WITHIN


def measure() -> dict[str, Any]:
    """Gives the figures of /readyz and /metrics. `observe.api.probes` says what each one means."""
    backlog, beat = measure_backlog(), Heartbeat.objects.first()
    waiting = Message.objects.filter(state=Message.State.WAITING).aggregate(count=Count("id"), since=Min("created_at"))
    return {
        "worker_running": bool(beat and beat.is_recent),
        "worker_stuck": bool(beat and beat.is_stuck),
        "last_beat": beat.at if beat else None,
        "events": backlog.events,
        "backlog": backlog.pending,
        "backlog_age_seconds": _age(backlog.oldest_at),
        "rejected_events": backlog.rejected,
        "set_aside_events": backlog.set_aside,
        "set_aside_work": backlog.set_aside_work,
        "unsent_alerts": waiting["count"],
        "unsent_alerts_age_seconds": _age(waiting["since"]),
        "failed_alerts": Message.objects.filter(state=Message.State.FAILED).count(),
    }


def _age(moment: datetime | None) -> float:
    return max(0, round((timezone.now() - moment).total_seconds(), 1)) if moment else 0


def record_beat() -> None:
    """Records a heartbeat, and whether processing has moved on. A worker can take tasks while processing is stuck."""
    now, position = timezone.now(), backlog_position() if having_work({"sweep": due_steps}) else ""
    if not position and Heartbeat.objects.filter(at__gt=now - LONGEST_SILENCE).update(
        at=now, position="", moved_at=now
    ):
        return  # An idle server needs no more than this one statement.
    last = note_absence()
    still = last and last.is_recent and last.position == position
    save(Heartbeat, [{"id": 1, "at": now, "position": position, "moved_at": last.moved_at if last and still else now}])
