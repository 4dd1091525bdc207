"""Sums up who and what an incident has reached."""

from collections.abc import Sequence
from typing import NamedTuple

from django.db.models import Count, Q

from lineage.store.models import Dataset, Name
from observe.catalog.exposures.queries import AffectedExposure, Exposure, affected_by
from observe.incidents import queries
from observe.incidents.models import Failure, Incident
from observe.scope.products.models import Product
from observe.slas.models import Sla
from observe.slas.products import products_of
from observe.slas.queries import worst_first


class Reach(NamedTuple):
    tables: list[Dataset]  # The nearest come first.
    downstream: int  # This counts the tables downstream, whether or not they have read the bad data.
    waiting: int  # This many of them will read it on their next run.
    exposures: list[AffectedExposure]
    products: list[Product]
    slas: list[tuple[Sla, bool]]  # Each comes with whether this incident made it miss.
    owners: list[str]

    @property
    def reached_exposures(self) -> list[Exposure]:
        return _reached(self.exposures)


def reach_of(incident: Incident) -> Reach:
    downstream = queries.downstream_of(incident)
    counts = downstream.aggregate(all=Count("id"), waiting=Count("id", Q(has_read=False)))
    failures = queries.failures_of(incident).order_by()
    datasets = Dataset.objects.filter(dropped=False).only("namespace", "name", "owners")
    if incident.dataset_id:
        within = incident.impacts.filter(has_read=True).values("dataset")
        reached = datasets.filter(id__in=within).values_list("id", flat=True)
        read = datasets.filter(impacts__incident=incident, impacts__has_read=True, impacts__depth__gt=0)
        tables = list(read.order_by("impacts__depth", "sort_name", "id"))
    else:  # An incident that began in no table, as when a producer falls silent, has reached the tables that fail.
        showing = failures.exclude(kind=Failure.Kind.CHECK_ERROR).values("dataset")
        reached = datasets.filter(id__in=showing).values_list("id", flat=True)
        tables = list(datasets.filter(id__in=showing).order_by("sort_name", "id"))
    exposures, products = affected_by([incident.id])[incident.id], list(products_of(reached))
    missed = set(failures.filter(kind=Failure.Kind.SLA).values_list("subject", flat=True))
    concerned = Q(id__in=missed)
    if incident.state == Incident.State.OPEN:
        names = Name.objects.filter(dataset_id__in=reached).values("id")
        concerned |= (Q(subject__in=names) | Q(product__in=products_of(reached))) & Q(paused=False)
    slas = sorted(((sla, sla.id in missed) for sla in worst_first().filter(concerned)), key=lambda pair: not pair[1])
    owners = [
        *(owner for exposure in _reached(exposures) for owner in exposure.owners),
        *(product.owner for product in products),
        *(sla.owner for sla, _ in slas),
        *(owner for table in tables for owner in table.owners),
    ]
    distinct_owners = [owner for owner in dict.fromkeys(owners) if owner]
    return Reach(tables, counts["all"], counts["waiting"], exposures, products, slas, distinct_owners)


def _reached(exposures: Sequence[AffectedExposure]) -> list[Exposure]:
    return [exposure for exposure, reached in exposures if reached]
