"""How datasets and jobs are doing, now or at a past moment, in a fixed number of queries."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from django.db.models import Case, Count, Exists, IntegerField, Min, OuterRef, Q, QuerySet, Value, When
from django.db.models.functions import Coalesce

from lineage.store.bulk import latest, select
from lineage.store.models import Dataset, Job, Run
from observe.incidents.models import Failure, Impact, Incident
from observe.incidents.titles import WHAT_BROKE
from observe.quality.models import TableQuality
from observe.quality.status import statuses_at
from observe.quality.terms import Severity, TableStatus

BROKEN = [TableStatus.WARNING, TableStatus.EXECUTION_ERROR, TableStatus.ERROR, TableStatus.FATAL]


def rank(field: str, values: list[str]) -> Case:
    """Sorts a field by its place in `values`."""
    cases = [When(Q((field, value)), then=index) for index, value in enumerate(values)]
    return Case(*cases, default=0, output_field=IntegerField())


def suspects() -> QuerySet[Impact]:
    return Impact.objects.filter(active=True, has_read=True, depth__gt=0)


def datasets() -> QuerySet[Dataset]:
    """With `status` and `suspect`, and without the large fields that lists do not show."""
    return Dataset.objects.defer("columns", "column_names", "description").annotate(
        status=Coalesce("quality__status", Value(TableStatus.UNCHECKED.value), output_field=Dataset.name.field),
        suspect=Exists(suspects().filter(dataset=OuterRef("pk"))),
    )


def incidents() -> QuerySet[Incident]:
    """With `urgency`, the rank of its severity."""
    rows = Incident.objects.exclude(state=Incident.State.MERGED).select_related("assignee")
    return rows.annotate(urgency=rank("severity", Severity.values))


def open_incidents() -> QuerySet[Incident]:
    """The most urgent first."""
    return incidents().filter(state=Incident.State.OPEN).order_by("-urgency", "-impact_count", "-opened_at", "id")


def with_members(rows: Collection[Incident]) -> list[tuple[Incident, str]]:
    """Each incident, with words such as "3 checks failed, 1 SLA missed" for what it explains."""
    words: dict[int, list[str]] = {incident.id: [] for incident in rows}
    members = Failure.objects.filter(incident__in=list(words), retracted=False).values_list("incident", "kind")
    for incident_id, kind, count, name in members.annotate(Count("subject", distinct=True), Min("name")).order_by(
        "kind"
    ):
        one, several = WHAT_BROKE[kind]
        words[incident_id].append(one.format(f"`{name}`") if count == 1 else several.format(f"{count:,}"))
    return [(incident, ", ".join(words[incident.id])) for incident in rows]


def table_statuses(ids: Collection[int], at: datetime | None) -> dict[int, str]:
    if at:
        return dict(statuses_at(ids, at))
    return {row.dataset_id: row.status for row in select(TableQuality, "dataset_id status", "dataset_id", ids)}


def job_states(ids: Collection[int], at: datetime | None) -> dict[int, str]:
    if not at:
        return {row.id: row.last_state for row in select(Job, "id last_state", "id", ids)}
    runs = latest(Run, "state", "job_id", [(job_id, at) for job_id in ids], where="step = ''")
    return {job_id: rows[0].state for (job_id, _), rows in runs.items() if rows}


def incidents_at(at: datetime | None) -> QuerySet[Incident]:
    if not at:
        return Incident.objects.filter(state=Incident.State.OPEN)
    unresolved = Q(state=Incident.State.OPEN) | Q(state=Incident.State.RESOLVED, resolved_at__gt=at)
    return Incident.objects.filter(unresolved, opened_at__lte=at)


class Flags(NamedTuple):
    """Datasets, by their part in the incidents that were open."""

    origins: set[int]
    suspects: set[int]
    failing: set[int]


def flags(at: datetime | None) -> Flags:
    current = incidents_at(at)
    reached = Impact.objects.filter(incident__in=current, has_read=True, depth__gt=0) if at else suspects()
    parts = (current, reached, Failure.objects.filter(incident__in=current))
    return Flags(*({key for (key,) in rows.values_list("dataset_id") if key} for rows in parts))
