"""Whether the background work is being done."""

from datetime import datetime, timedelta
from typing import Any

from django.http import HttpRequest
from django.utils import timezone
from django.utils.functional import SimpleLazyObject

from observe.operations.models import Pulse

SILENCE = timedelta(seconds=60)


def last_beat() -> datetime | None:
    return Pulse.objects.values_list("at", flat=True).first()


def is_recent(beat: datetime | None) -> bool:
    return beat is not None and timezone.now() - beat < SILENCE


def worker_warning(request: HttpRequest) -> dict[str, Any]:
    """Context processor: `worker_warning` is a sentence to show, or empty. It costs a query only where it is used."""

    def warning() -> str:
        if is_recent(last_beat()):
            return ""
        return (
            "No worker is running. Events are stored, but these pages are not updated and no alerts are sent. "
            "Check that observe worker, observe beat and Redis are running."
        )

    return {"worker_warning": SimpleLazyObject(warning)}
