"""Says which failures keep their evidence in a prune. The others keep their stored traces and times instead."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from django.db.models import Q
from django.utils import timezone

from lineage.events.values import EARLIEST
from lineage.store.bulk import row_of, select
from observe.incidents.grouping import FLAP_WINDOW
from observe.incidents.models import Failure, Incident
from observe.tracing.state import INSTANT


@row_of(Failure)
class PrunedFailureRow(NamedTuple):
    subject: int
    ended_at: datetime | None
    pruned_before: datetime


def keeps_evidence(cutoff: datetime) -> Q:
    """Selects the failures that go on or wait for a trace, and those that ended after the cutoff and still matter.

    A failure matters while its incident is open, and while a repeat of it could open that incident again.
    """
    matters = Q(incident__state=Incident.State.OPEN) | Q(ended_at__gte=timezone.now() - FLAP_WINDOW)
    return Q(ended_at=None) | Q(answer__isnull=True) | (Q(ended_at__gte=cutoff) & matters)


def give_up_evidence(cutoff: datetime) -> None:
    """Marks the failures whose evidence a prune is about to delete. The caller holds the lock on incidents."""
    failures = Failure.objects.exclude(keeps_evidence(cutoff)).exclude(kind=Failure.Kind.SLA)
    failures.exclude(pruned_before__gte=cutoff).update(pruned_before=cutoff)


def after_pruned(since: Mapping[int, datetime]) -> dict[int, datetime]:
    """Moves the time of each check or job past its failures whose verdicts may have been pruned.

    The verdicts that remain of such failures would give other stretches, or none.
    """
    oldest, moved = min(since.values(), default=EARLIEST), dict(since)
    pruned = "pruned_before > %s AND started_at < pruned_before"
    for subject, ended_at, cutoff in select(PrunedFailureRow, "subject", since, pruned, oldest):
        moved[subject] = max(moved[subject], min(ended_at + INSTANT, cutoff) if ended_at else cutoff)
    return moved
