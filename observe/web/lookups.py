"""Queries that more than one page makes."""

from django.db.models import Min, Q, QuerySet
from django.http import Http404

from lineage.graph.lookup import dataset_by_id
from lineage.store.models import Dataset, Edge, Job
from observe.incidents.models import Failure, Incident
from observe.quality.models import Check, CheckTable
from observe.quality.terms import CheckStatus, Severity
from observe.web import standing


def find_dataset_or_404(dataset_id: int) -> Dataset:
    if dataset := dataset_by_id(dataset_id):
        return dataset
    raise Http404


def worst_first(checks: QuerySet[Check]) -> QuerySet[Check]:
    by_status, by_severity = standing.rank("status", CheckStatus.values), standing.rank("severity", Severity.values)
    return checks.defer("content", "message").order_by(by_status.desc(), by_severity.desc(), "name", "id")


def checks_of(dataset: Dataset) -> QuerySet[Check]:
    return worst_first(Check.objects.filter(id__in=CheckTable.objects.filter(dataset=dataset).values("quality_check")))


def incidents_of(dataset: Dataset) -> QuerySet[Incident]:
    """Those that began in it, showed in it, or make it suspect now. Open ones come first."""
    showed = Failure.objects.filter(dataset=dataset, retracted=False).values_list("incident")
    reached = standing.suspects().filter(dataset=dataset).values_list("incident")
    began = Incident.objects.filter(dataset=dataset).values_list("id")
    return standing.incidents().filter(Q(id__in=showed.union(reached, began))).order_by("state", "-opened_at")


def neighbours(dataset: Dataset, writes: bool) -> QuerySet[Job]:
    edges = Edge.objects.filter(dataset=dataset, writes=writes)
    return Job.objects.filter(id__in=edges.values("job")).order_by("sort_name", "id")


def namespaces() -> list[tuple[str, str]]:
    """The options of a namespace filter. Each value is a `namespace_id`, which covers every spelling."""
    rows = Dataset.objects.values_list("namespace_id").annotate(shown=Min("namespace")).order_by("shown")
    return [(str(key), shown) for key, shown in rows[:500]]
