"""What pages, routes and alerts ask about exposures. Each exposure is put together from its statements."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet, Value

from lineage.core.pairs import grouped
from lineage.store.bulk import exists, row_of, select, select_ids
from lineage.store.models import Name
from lineage.store.rows import datasets_of
from observe.catalog.exposures.models import Statement
from observe.common.urls import page_path
from observe.incidents.models import Failure, Impact, Incident
from observe.incidents.queries import open_incidents
from observe.scope.environments.models import Assignment

DETAILS = ("name", "project", "kind", "url", "description", "owners")
IS_OPEN = Q(incident__state=Incident.State.OPEN)


@row_of(Statement)
class StatementRow(NamedTuple):
    source: int
    at: datetime
    subject: int
    exposure_id: int
    name_id: int | None
    project: str
    name: str
    kind: str
    url: str
    description: str
    owners: list[str]


@dataclass
class Exposure:
    id: int
    name: str = ""
    project: str = ""
    kind: str = ""
    url: str = ""  # This is the address of the dashboard itself. It may have come from an event.
    description: str = ""
    owners: list[str] = field(default_factory=list)
    dataset_ids: set[int] = field(default_factory=set)
    unseen: int = 0  # This counts the tables that it reads and that no event has named.
    sources: set[int] = field(default_factory=set)

    @property
    def path(self) -> str:
        return page_path("exposure", self.id)


class AffectedExposure(NamedTuple):
    exposure: Exposure
    reached: bool  # The exposure reads a table that has the bad data. Otherwise the data is still on its way.


def load(ids: Collection[int]) -> list[Exposure]:
    """Lists these exposures by name, with dashboards first."""
    rows = sorted(select(StatementRow, "exposure_id", ids), key=lambda row: row[:3])
    name_ids = {row.name_id for row in rows if row.name_id}
    dataset_of, elsewhere = datasets_of(name_ids), select_ids(Assignment, "id", "id", name_ids)
    found: dict[int, Exposure] = {}
    for row in _not_outdated(rows, {key: own for key, own in dataset_of.items() if key not in elsewhere}):
        if row.name_id in elsewhere and row.source != Statement.Source.PERSON:
            continue  # A developer's copy of a model lists the same exposures, and no dashboard reads it.
        exposure = found.setdefault(row.exposure_id, Exposure(row.exposure_id))
        vars(exposure).update({key: value for key in DETAILS if (value := getattr(row, key))})
        exposure.sources.add(row.source)
        if row.name_id in dataset_of:
            exposure.dataset_ids.add(dataset_of[row.name_id or 0])
        elif row.name_id:
            exposure.unseen += 1
    return sorted(found.values(), key=lambda each: (each.kind != "dashboard", each.name.lower(), each.id))


def _not_outdated(rows: list[StatementRow], dataset_of: dict[int, int]) -> list[StatementRow]:
    """Drops what runs have said of a table, where a later manifest no longer lists that table for the exposure.

    No run can say that, because a renamed model's old table is never built again. A manifest that names a table which
    production lacks may be of another target, and drops nothing.
    """
    listed, sent_at = defaultdict[int, set[int | None]](set), {}
    for row in rows:
        if row.source == Statement.Source.MANIFEST and row.name_id:
            listed[row.exposure_id].add(dataset_of.get(row.name_id))
            sent_at[row.exposure_id] = row.at
    complete = {key: at for key, at in sent_at.items() if None not in listed[key]}
    return [
        row
        for row in rows
        if row.source != Statement.Source.RUN
        or row.at >= complete.get(row.exposure_id, row.at)
        or dataset_of.get(row.name_id or 0) in listed[row.exposure_id]
    ]


def find(id: int) -> Exposure | None:
    return next(iter(load([id])), None)


def matching(condition: Q) -> QuerySet[Statement, int]:
    """Lists the ids of the exposures that have a statement which meets the condition, and which `load` will find."""
    elsewhere = Exists(Assignment.objects.filter(id=OuterRef("name_id"))) & ~Q(source=Statement.Source.PERSON)
    return Statement.objects.filter(condition, ~elsewhere).values_list("exposure_id", flat=True).distinct()


def reading(dataset_ids: Collection[int]) -> list[Exposure]:
    """Lists the exposures that read any of these datasets directly."""
    if not exists(Statement):
        return []
    ids = select_ids(Statement, "exposure_id", "name_id", select_ids(Name, "id", "dataset_id", dataset_ids))
    return [each for each in load(ids) if any(key in dataset_ids for key in each.dataset_ids)]


def affected_by(incident_ids: Collection[int]) -> dict[int, list[AffectedExposure]]:
    """Gives each incident's exposures. Those that its bad data has reached come first."""
    found: dict[int, list[AffectedExposure]] = defaultdict(list)
    if not exists(Statement):
        return found
    by_table = grouped((table, (key, has_read)) for key, table, has_read in _touched(Q(incident__in=incident_ids)))
    for exposure in reading(by_table):
        # True sorts last and so stands: an incident has reached an exposure if it has reached any of its tables.
        pairs = dict(sorted(pair for table in exposure.dataset_ids for pair in by_table.get(table, ())))
        for incident, reached in pairs.items():
            found[incident].append(AffectedExposure(exposure, reached))
    for own in found.values():
        own.sort(key=lambda each: not each.reached)
    return found


def troubled(exposures: Collection[Exposure]) -> set[int]:
    """Finds the exposures that read a table in which an open incident began, or which an open incident has reached."""
    reached = {table for _, table, has_read in _touched(IS_OPEN) if has_read} if exposures else set()
    return {each.id for each in exposures if not reached.isdisjoint(each.dataset_ids)}


def incidents_reaching(exposure: Exposure) -> QuerySet[Incident]:
    """Lists the open incidents that make an exposure `troubled`, the most urgent first."""
    touched = _touched(IS_OPEN & Q(dataset__in=exposure.dataset_ids))
    return open_incidents().filter(id__in={incident for incident, _, has_read in touched if has_read})


def _touched(condition: Q) -> list[tuple[int, int, bool]]:
    """Lists each incident with each table in its impact that an exposure reads, and whether it has the bad data.

    An incident that began in no table, as when a producer falls silent, has no impact. Its failing tables count.
    """
    exposed = condition & Q(dataset__dropped=False, dataset__names__in=Statement.objects.values("name_id"))
    failures = Failure.objects.filter(exposed, incident__dataset=None, retracted=False)
    failing = failures.exclude(kind=Failure.Kind.CHECK_ERROR).values_list("incident", "dataset", Value(True))
    return [*Impact.objects.filter(exposed).values_list("incident", "dataset", "has_read"), *failing]
