from collections import defaultdict
from typing import Any

from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from lineage.events.facts import Schema
from lineage.events.schemas import schema_changes
from lineage.graph.queries import jobs_using, namespaces
from lineage.store import documents
from lineage.store.models import Dataset, Observation, Output
from observe.incidents.queries import datasets_with_status, incidents_of_dataset, open_incidents, suspects
from observe.quality.models import Check, TableQuality
from observe.quality.queries import TABLE_STATUS_RANK, checks_of
from observe.quality.terms import Dimension
from observe.slas.queries import for_dataset
from observe.web.common import params
from observe.web.common.facets import facets_of
from observe.web.common.paging import paginate, sort
from observe.web.common.shortcuts import dataset_or_404
from observe.web.common.statuses import options
from observe.web.datasets.charts import freshness, row_counts
from observe.web.search import queries

ORDERS = {"name": "sort_name", "status": "urgency", "written": "last_written_at", "readers": "reader_count"}
HISTORY = 120  # writes on the charts
SCHEMA_HISTORY = 1000
GRID_CHECKS = 300


def dataset_list(request: HttpRequest) -> HttpResponse:
    rows = datasets_with_status().select_related("quality")
    if words := params.text(request, "q"):
        rows = rows.filter(queries.named_datasets(words))
    if namespace := params.as_id(params.text(request, "namespace")):
        rows = rows.filter(namespace_id=namespace)
    if status := params.text(request, "status"):
        rows = rows.filter(Q(suspect=True) if status == "suspect" else Q(status=status))
    rows = rows.alias(urgency=TABLE_STATUS_RANK)
    context = {
        "page": paginate(request, sort(request, rows, ORDERS, "-status", "sort_name")),
        "default_sort": "-status",
        "namespaces": namespaces(),
        "statuses": [*options("table")[::-1], ("suspect", "Suspect")],
    }
    return render(request, "datasets/list.html", context)


def dataset(request: HttpRequest, id: int) -> HttpResponse:
    found = dataset_or_404(id)
    if found.id != id:
        return redirect(f"/datasets/{found.id}/")
    tab = params.choice(request, "tab", TABS, "overview")
    context = {
        "dataset": found,
        "tab": tab,
        "quality": TableQuality.objects.filter(dataset=found).first(),
        "suspect": suspects().filter(dataset=found).select_related("incident").order_by("depth").first(),
    }
    return render(request, f"datasets/{tab}.html", context | TABS[tab](request, found))


def _overview(request: HttpRequest, dataset: Dataset) -> dict[str, Any]:
    names = list(dataset.names.order_by("spelled"))
    slas = list(for_dataset(dataset.id)[:20])
    limit = min((sla.limit for sla in slas if sla.kind == "freshness" and sla.limit), default=None)
    writes = list(Output.objects.filter(dataset=dataset, written=True).order_by("-at")[:HISTORY])[::-1]
    measured = Observation.objects.filter(dataset=dataset, measured=True)
    seen = list(measured.order_by("-at").values_list("at", "row_count")[:HISTORY])
    checks = checks_of(dataset)
    return {
        "other_names": [name for name in names if (name.namespace, name.name) != (dataset.namespace, dataset.name)],
        "slas": slas,
        "began": open_incidents().filter(dataset=dataset).first(),
        "page": paginate(request, checks, 15),
        "grid": _grid(dataset, list(checks.exclude(status="retired")[:GRID_CHECKS])),
        "dimensions": Dimension.labels,
        "row_counts": row_counts(
            [(write.at, write.row_count) for write in writes if write.row_count is not None],
            [(at, count) for at, count in seen[::-1] if count is not None],
        ),
        "freshness": freshness([write.at for write in writes], timezone.now().replace(second=0, microsecond=0), limit),
        "incidents": incidents_of_dataset(dataset)[:6],
        "writers": paginate(request, jobs_using(dataset, writes=True), 8, "writers"),
        "readers": paginate(request, jobs_using(dataset, writes=False), 8, "readers"),
    }


def _grid(dataset: Dataset, checks: list[Check]) -> list[tuple[str, list[list[Check]]]]:
    """A row for the whole table and for each column, with its checks under their dimensions."""
    cells = defaultdict(list)
    names = {"": ""} | {column["name"].lower(): column["name"] for column in dataset.columns}
    for check in checks:
        column = check.column.lower() if check.dataset_id == dataset.id else ""
        names.setdefault(column, check.column)
        cells[column, check.dimension or Dimension.VALIDITY.value].append(check)
    watched = {column for column, _ in cells}
    rows = [key for index, key in enumerate(names) if key in watched or (key and index <= 20)]
    return [(names[key], [cells[key, dimension] for dimension in Dimension.values]) for key in rows]


def _schema(request: HttpRequest, dataset: Dataset) -> dict[str, Any]:
    written = Output.objects.filter(dataset=dataset, written=True).order_by("-at").values_list("at", "schema_id")
    seen = Observation.objects.filter(dataset=dataset, schema_id__isnull=False).order_by("-at")
    versions = sorted(
        (at, key)
        for at, key in [*written[:SCHEMA_HISTORY], *seen.values_list("at", "schema_id")[:SCHEMA_HISTORY]]
        if key
    )
    schemas = documents.load(Schema, [key for _, key in versions])
    distinct = [(at, schemas[key]) for i, (at, key) in enumerate(versions) if not i or key != versions[i - 1][1]]
    return {
        "page": paginate(request, dataset.columns, 200),
        "changes": schema_changes(distinct)[:30],
        "since": versions[0][0] if versions else None,
    }


def _facets(request: HttpRequest, dataset: Dataset) -> dict[str, Any]:
    return {"facets": facets_of(dataset.names.values_list("id", flat=True))}


TABS = {"overview": _overview, "schema": _schema, "facets": _facets}
