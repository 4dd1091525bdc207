"""The list of datasets, and the page of each dataset."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Case, Q, When
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from lineage.events.schemas import schema_changes
from lineage.graph.columns import known_columns
from lineage.graph.queries import (
    RowCount,
    jobs_using,
    namespaces,
    recent_measurements,
    recent_partitions,
    recent_writes,
)
from lineage.graph.versions import schema_versions
from lineage.store.models import Dataset, Name
from observe.catalog import search as queries
from observe.catalog.exposures.queries import reading
from observe.catalog.trust import judge_trust
from observe.common.durations import span
from observe.incidents.queries import datasets_with_status, incidents_of_dataset, suspects
from observe.monitors.queries import anomalies_at, coverage, other_than_columns
from observe.quality.models import Check, TableQuality
from observe.quality.queries import FAILING, SEVERITY_RANK, TABLE_STATUS_RANK, checks_of
from observe.quality.terms import Dimension, TableStatus
from observe.slas.queries import for_dataset
from observe.web.check_rules import checks_tab
from observe.web.common import environments, params
from observe.web.common.charts import Chart, Series, time_unit
from observe.web.common.facets import facets_of
from observe.web.common.flags import INCIDENT_ORIGIN, all_flags, with_flags
from observe.web.common.paging import paginate, sort
from observe.web.common.shortcuts import dataset_or_404
from observe.web.common.statuses import JOB_FAILED, Look, options
from observe.web.hiding import shown, standing
from observe.web.impact import impact_tab
from observe.web.monitors.charts import against_band, what_it_measures
from observe.web.monitors.columns import measured_table

ORDERS = {"name": "sort_name", "status": "status_rank", "written": "last_written_at", "readers": "reader_count"}
FLAGS = {"job_failed": JOB_FAILED.label, "origin": INCIDENT_ORIGIN}
HISTORY = 120  # the number of writes on the charts
SCHEMA_HISTORY = 1000  # the number of writes, and of observations, whose schemas are compared
GRID_CHECKS = 300  # the most checks in the grid of columns and dimensions


def dataset_list(request: HttpRequest) -> HttpResponse:
    rows = environments.filtered(request, datasets_with_status().select_related("quality"))
    if words := params.text(request, "q"):
        rows = rows.filter(queries.named_datasets(words))
    if namespace := params.as_id(params.text(request, "namespace")):
        rows = rows.filter(namespace_id=namespace)
    flags = all_flags()
    status = params.text(request, "status")
    if status in FLAGS:
        rows = rows.filter(id__in=[key for key, own in flags.items() if FLAGS[status] in {flag.label for flag in own}])
    elif status:
        rows = rows.filter(Q(suspect=True) if status == "suspect" else Q(status=status))
    rows = shown(request, rows, Q(id__in=list(flags)) | Q(quality__status__in=FAILING))
    page = paginate(request, sort(request, rows.alias(status_rank=_rank(flags)), ORDERS, "-status", "sort_name"))
    with_flags(page)
    context = {
        "page": page,
        "default_sort": "-status",
        "namespaces": namespaces(),
        "statuses": [*options("table")[::-1], *FLAGS.items(), ("suspect", "Suspect")],
    }
    return render(request, "datasets/list.html", context)


def _rank(flags: dict[int, list[Look]]) -> Case:
    """Ranks tables by status. A flagged table that is valid or unchecked ranks just above the valid ones."""
    unremarkable = Q(status__in=(TableStatus.UNCHECKED, TableStatus.VALID))
    just_above_valid = 2 * TableStatus.values.index(TableStatus.VALID) + 1
    return Case(When(unremarkable & Q(id__in=list(flags)), then=just_above_valid), default=TABLE_STATUS_RANK * 2)


def dataset(request: HttpRequest, id: int) -> HttpResponse:
    found = dataset_or_404(id)
    if found.id != id:
        return redirect("dataset", found.id)
    tab = params.choice(request, "tab", TABS, "overview")
    context = {
        "dataset": with_flags([found])[0],
        "tab": tab,
        "quality": TableQuality.objects.filter(dataset=found).first(),
        "suspect": suspects().filter(dataset=found).exists(),
    }
    return render(request, f"datasets/{tab}.html", context | standing(found) | TABS[tab](request, found))


def _overview(request: HttpRequest, dataset: Dataset) -> dict[str, Any]:
    names = list(dataset.names.order_by(*Name.PREFERENCE))
    slas = list(for_dataset(dataset.id)[:20])
    limit = min((sla.limit for sla in slas if sla.kind == "freshness" and sla.limit), default=None)
    writes = recent_writes(dataset, HISTORY)
    checks, kinds = checks_of(dataset), coverage([dataset])[dataset.id]
    volume = next((one for kind in kinds for one in kind.monitors if one.unit in ("rows", "growth")), None)
    return {
        "anomaly": anomalies_at(dataset.id, None).order_by(SEVERITY_RANK.desc(), "at", "id").first(),
        "kinds": kinds,
        "volume_monitor": volume,
        "volume": volume and against_band(volume),
        "volume_measures": volume and what_it_measures(volume),
        "other_names": [name for name in names if (name.namespace, name.name) != (dataset.namespace, dataset.name)],
        "exposures": reading([dataset.id])[:20],
        "partitions": recent_partitions(dataset, 8),
        "slas": slas,
        "trust": judge_trust(dataset),
        "page": paginate(request, checks, 15),
        "grid": _grid(dataset, list(checks.exclude(status="retired")[:GRID_CHECKS])),
        "dimensions": Dimension.labels,
        "row_counts": row_counts(writes, recent_measurements(dataset, HISTORY)),
        "freshness": freshness([at for at, _ in writes], timezone.now().replace(second=0, microsecond=0), limit),
        "incidents": environments.labelled(request, incidents_of_dataset(dataset))[:6],
        "writers": paginate(request, environments.labelled(request, jobs_using(dataset, writes=True)), 8, "writers"),
        "readers": paginate(request, environments.labelled(request, jobs_using(dataset, writes=False)), 8, "readers"),
    }


def _grid(dataset: Dataset, checks: list[Check]) -> list[tuple[str, list[list[Check]]]]:
    """Makes a row for the whole table and for each column, with its checks under their dimensions."""
    cells = defaultdict(list)
    names = {"": ""} | {column["name"].lower(): column["name"] for column in dataset.columns}
    for check in checks:
        column = check.column.lower() if check.dataset_id == dataset.id else ""
        names.setdefault(column, check.column)
        cells[column, check.dimension or Dimension.VALIDITY.value].append(check)
    checked = {column for column, _ in cells}
    rows = [key for index, key in enumerate(names) if key in checked or (key and index <= 20)]
    return [(names[key], [cells[key, dimension] for dimension in Dimension.values]) for key in rows]


def _monitors(request: HttpRequest, dataset: Dataset) -> dict[str, Any]:
    return {"page": paginate(request, other_than_columns(dataset.id)), **measured_table(request, dataset)}


def _schema(request: HttpRequest, dataset: Dataset) -> dict[str, Any]:
    versions = schema_versions(dataset, SCHEMA_HISTORY)
    return {
        "page": paginate(request, known_columns(dataset), 200),
        "changes": schema_changes(versions)[:30],
        "since": versions[0].at if versions else None,
    }


def _facets(request: HttpRequest, dataset: Dataset) -> dict[str, Any]:
    return {"facets": facets_of(dataset.names.values_list("id", flat=True))}


TABS = {
    "overview": _overview,
    "checks": checks_tab,
    "impact": impact_tab,
    "monitors": _monitors,
    "schema": _schema,
    "facets": _facets,
}


def row_counts(written: Sequence[RowCount], measured: Sequence[RowCount]) -> Chart | None:
    written, measured = ([row for row in rows if row[1] is not None] for rows in (written, measured))
    series = [
        Series(name, [at for at, _ in rows], [n for _, n in rows], "line", tone, [f"{n:,} rows" for _, n in rows])
        for name, tone, rows in (
            ("Measured", "idle" if written else "accent", measured),
            ("Written", "accent", written),
        )
        if rows
    ]
    return Chart("Row count over time", series) if series else None


def freshness(writes: Sequence[datetime], now: datetime, limit: timedelta | None) -> Chart | None:
    """Shows the age of the table at each write, and its age now. The writes are given oldest first."""
    if not writes:
        return None
    times = [*writes[1:], max(now, writes[-1])]
    ages = [(later - earlier).total_seconds() for earlier, later in zip(writes, times, strict=True)]
    size, unit = time_unit(ages)
    heights, hover = [age / size for age in ages], [f"{span(age)} old" for age in ages]
    series = [
        Series("At each write", times[:-1], heights[:-1], hover=hover[:-1]),
        Series("Now", times[-1:], heights[-1:], "dots", "text", hover[-1:]),
    ]
    if limit:
        seconds = limit.total_seconds()
        series.append(
            Series("SLA", [writes[0], times[-1]], [seconds / size] * 2, "limit", "muted", [span(seconds)] * 2)
        )
    return Chart("Age of the data over time", series, unit)
