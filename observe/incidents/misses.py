"""Missed SLAs, as failures that incidents gather."""

from collections.abc import Collection
from datetime import datetime

import msgspec
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from lineage.store.bulk import lock
from observe.incidents.failures import LOCK, make_due, unused_id
from observe.incidents.grouping import FLAP_WINDOW
from observe.incidents.lifecycle import notice
from observe.incidents.models import Failure, Incident
from observe.incidents.review import settle
from observe.incidents.silence import note_outage
from observe.quality.terms import Severity
from observe.tracing.answer import Candidate, Trace


@transaction.atomic
def record_miss(
    sla_id: int, name: str, dataset_id: int | None, started_at: datetime, candidate: Candidate, live: bool = True
) -> None:
    """Records a missed SLA. A second call with the same start reopens that miss, with the new candidate as origin."""
    lock([LOCK])
    answer = msgspec.to_builtins(Trace(started_at, [candidate]))
    values = {"name": name, "dataset_id": dataset_id, "answer": answer, "retracted": False}
    values |= {"ended_at": None, "ending": "", "ended_by": ""}
    miss = Failure.objects.filter(kind=Failure.Kind.SLA, subject=sla_id, started_at=started_at).first()
    miss = miss or Failure.objects.create(
        id=unused_id(Failure, "sla", sla_id, started_at),
        kind=Failure.Kind.SLA,
        subject=sla_id,
        severity=Severity.ERROR,
        retrace=False,
        **dict.fromkeys(("started_at", "traced_at", "last_at"), started_at),
    )
    Failure.objects.filter(id=miss.id).update(**values)
    miss.answer = answer
    _change(list({miss.id, *note_outage(miss)}), live)


@transaction.atomic
def end_miss(sla_id: int, ended_at: datetime, ending: str, by: str, live: bool = True) -> None:
    lock([LOCK])
    misses = Failure.objects.filter(kind=Failure.Kind.SLA, subject=sla_id, ended_at=None)
    _change(list(misses.values_list("id", flat=True)), live, ended_at=ended_at, ending=ending, ended_by=by)


@transaction.atomic
def retract_miss(sla_id: int, started_at: datetime, live: bool = True) -> None:
    """Retracts a miss, because a late event has shown that the SLA was met after all."""
    lock([LOCK])
    misses = Failure.objects.filter(kind=Failure.Kind.SLA, subject=sla_id, started_at=started_at)
    _change(list(misses.values_list("id", flat=True)), live, retracted=True)


@transaction.atomic
def rename_misses(sla_id: int, old: str, new: str) -> None:
    """Gives the SLA's new name to each miss whose incident can still send an alert. The rename itself sends none."""
    lock([LOCK])
    current = Q(ended_at=None) | Q(ended_at__gte=timezone.now() - FLAP_WINDOW) | Q(incident__state=Incident.State.OPEN)
    misses = list(Failure.objects.filter(current, kind=Failure.Kind.SLA, subject=sla_id))
    for miss in misses:
        trace = miss.trace
        for each in trace.candidates:
            each.evidence = [line.replace(f"The SLA `{old}`", f"The SLA `{new}`", 1) for line in each.evidence]
        miss.answer = msgspec.to_builtins(trace)
    Failure.objects.bulk_update(misses, ["answer"])
    _change([miss.id for miss in misses], live=False, name=new)


def is_excused(sla_id: int) -> bool:
    """Tells whether the SLA's open miss is put down to this server's downtime."""
    misses = Failure.objects.filter(kind=Failure.Kind.SLA, subject=sla_id, ended_at=None, retracted=False)
    return any(one.after_downtime for miss in misses for one in miss.trace.candidates)


def announce_misses(sla_ids: Collection[int]) -> None:
    """Has the alerts of these SLAs' open misses planned again, which takes them to whoever has yet to hear."""
    misses = Failure.objects.filter(kind=Failure.Kind.SLA, subject__in=sla_ids, ended_at=None)
    for incident in Incident.objects.filter(id__in=misses.values("incident"), state=Incident.State.OPEN):
        notice(incident)


def _change(ids: list[int], live: bool, **values: object) -> None:
    make_due(ids, timezone.now() if live else None, **values)
    settle(list(Failure.objects.filter(id__in=ids)))
