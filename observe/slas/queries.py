"""Finds SLAs for pages and routes."""

from datetime import datetime

from django.db.models import Count, Q, QuerySet

from lineage.store.models import Name
from observe.common.ordering import rank_by
from observe.incidents.models import Failure
from observe.slas.models import Miss, Sla
from observe.slas.products import products_of

State = Sla.State
URGENCY = [State.MISSED, State.AT_RISK, State.PENDING, State.MET, State.PAUSED]


def worst_first() -> QuerySet[Sla]:
    urgency = rank_by("state", URGENCY)
    return Sla.objects.select_related("product").defer("outlook").annotate(urgency=urgency).order_by("urgency", "name")


def for_dataset(dataset_id: int) -> QuerySet[Sla]:
    """Returns the dataset's own SLAs, and those of the products that include the dataset."""
    names = Name.objects.filter(dataset_id=dataset_id).values("id")
    return worst_first().filter(Q(subject__in=names) | Q(product__in=products_of([dataset_id])))


def for_job(job_id: int) -> QuerySet[Sla]:
    return worst_first().filter(subject=job_id)


def count_by_state(slas: QuerySet[Sla]) -> dict[str, int]:
    return dict(slas.values_list("state").annotate(Count("id")))


def latest_misses(sla: Sla, count: int) -> list[tuple[Miss, int | None]]:
    """Pairs each of the latest misses with the id of its incident, if it has one."""
    misses = list(sla.misses.order_by("-started_at")[:count])
    failures = Failure.objects.filter(kind=Failure.Kind.SLA, subject=sla.id).order_by("-started_at")
    incidents: dict[datetime | None, int | None] = dict(failures.values_list("started_at", "incident_id")[: 5 * count])
    return [(miss, incidents.get(miss.filed_at)) for miss in misses]
