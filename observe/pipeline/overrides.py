"""Stores a person's decisions about a check, and applies them at once."""

from django.db import transaction
from django.utils import timezone

from lineage.events.values import EARLIEST
from lineage.store.refresh_queue import request_refresh
from observe.pipeline.at_once import refresh_at_once
from observe.quality.models import Check, Override
from observe.quality.terms import Severity


def set_severity(check: Check, severity: str, by: str) -> None:
    """An empty severity goes back to the one that the check's tool sends."""
    if severity and severity not in Severity.values:
        raise ValueError(f"severity must be one of {', '.join(Severity.values)}")
    _override(check, by, severity=severity)


def set_retired(check: Check, retired: bool, by: str) -> None:
    _override(check, by, retired=retired)


@transaction.atomic
def _override(check: Check, by: str, **decision: object) -> None:
    now, subject = timezone.now(), check.dataset_id or check.job_id
    request_refresh({subject: EARLIEST}, live_at=now)
    Override.objects.update_or_create(id=check.id, defaults={**decision, "changed_by": by, "changed_at": now})
    refresh_at_once([subject])
