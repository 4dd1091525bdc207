"""Stores a person's decisions about a check, and applies them at once."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import transaction
from django.utils import timezone

from lineage.events.values import EARLIEST
from lineage.store.refresh_queue import request_refresh
from observe.pipeline.tasks import refresh_at_once
from observe.quality.models import Check, Override
from observe.quality.terms import Severity


def set_severity(check: Check, severity: str, by: str) -> None:
    """An empty severity goes back to the one that the check's tool sends."""
    if severity and severity not in Severity.values:
        raise ValueError(f"severity must be one of {', '.join(Severity.values)}")
    with _overriding(check, by) as override:
        if severity == override.severity:
            return
        sent = check.results.order_by("-at").values_list("severity", flat=True).first()
        if (severity or sent) != Severity.INFO:
            override.lowered_at, override.lowered_from, override.lowered_by = None, "", ""
        elif (override.severity or sent) != Severity.INFO:
            override.lowered_at, override.lowered_from, override.lowered_by = timezone.now(), override.severity, by
        override.severity, override.severity_by = severity, by


def set_retired(check: Check, retired: bool, by: str) -> None:
    """Restoring a check also restores its retired partitions."""
    with _overriding(check, by) as override:
        if not retired:
            check.partition_overrides.update(retired_at=None, retired_by="")
        if retired != override.retired:
            override.retired = retired
            override.retired_at, override.retired_by = (timezone.now(), by) if retired else (None, "")


@contextmanager
def _overriding(check: Check, by: str) -> Iterator[Override]:
    now, subject = timezone.now(), check.dataset_id or check.job_id
    with transaction.atomic():
        request_refresh({subject: EARLIEST}, live_at=now)  # This takes the subject's lock.
        override = Override.objects.filter(id=check.id).first() or Override(id=check.id)
        before = (override.severity, override.retired)
        yield override
        if (override.severity, override.retired) != before:
            override.changed_by, override.changed_at = by, now
            override.save()
        refresh_at_once([subject])
