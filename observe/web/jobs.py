"""The list of jobs, and the page of each job."""

from collections.abc import Sequence
from statistics import median
from typing import Any

from django.core.paginator import Page
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from lineage.graph.queries import run_seconds
from lineage.graph.versions import sql_changes, sql_versions
from lineage.store.models import Dataset, Job, Run
from observe.catalog.search import containing
from observe.common.durations import span
from observe.common.ordering import rank_by
from observe.common.urls import page_path
from observe.incidents.queries import datasets_with_status, incidents_of_job
from observe.monitors.queries import monitors_of, reason
from observe.quality.queries import worst_first
from observe.slas.queries import for_job
from observe.web.common import environments, params
from observe.web.common.charts import Chart, Series, time_unit
from observe.web.common.facets import MOST_CHARACTERS, facets_of
from observe.web.common.flags import with_flags
from observe.web.common.paging import paginate, paginate_history, sort
from observe.web.common.statuses import TOOLS, look, options
from observe.web.hiding import shown, standing
from observe.web.runs.tries import stack_trace

ORDERS = {"name": "sort_name", "state": "state_rank", "ran": "last_run_at"}
# Jobs sort by the state of their latest run, in this order. A job with no run has the empty state.
STATES = ["", "completed", "aborted", "running", "failed"]
HISTORY = 100  # the number of runs on the chart
SQL_HISTORY = 50  # the number of runs whose SQL is compared


def job_list(request: HttpRequest) -> HttpResponse:
    rows = Job.objects.filter(containing(params.text(request, "q"), "name", "label", "owners", "tags"))
    rows = rows.filter(**params.filters(request, "namespace", state="last_state", tool="integration"))
    if request.GET.get("level") == "top":
        rows = rows.filter(parent=None)
    rows = shown(request, rows, Q(last_state=Run.State.FAILED))
    rows = environments.filtered(request, rows).alias(state_rank=rank_by("last_state", STATES))
    kinds = set(Job.objects.values_list("namespace", "integration").distinct()[:1000])
    context = {
        "page": paginate(request, sort(request, rows, ORDERS, "-state", "sort_name")),
        "default_sort": "-state",
        "states": options("run"),
        "namespaces": sorted({(namespace, namespace) for namespace, _ in kinds}),
        "tools": sorted({(tool, TOOLS.get(tool, tool)) for _, tool in kinds if tool}),
        "levels": [("top", "DAGs and other top-level jobs")],
    }
    return render(request, "jobs/list.html", context)


def job(request: HttpRequest, id: int) -> HttpResponse:
    found = get_object_or_404(Job, id=id)
    tab = params.choice(request, "tab", TABS, "overview")
    context = {"job": found, "parent": Job.objects.filter(id=found.parent_id or 0).first(), "tab": tab}
    return render(request, f"jobs/{tab}.html", context | standing(found) | TABS[tab](request, found))


def _overview(request: HttpRequest, job: Job) -> dict[str, Any]:
    runs = job.runs.filter(step="").order_by("-at", "-id")
    recent = list(runs[:HISTORY])
    completed = [run_seconds(run) for run in recent if run.state == Run.State.COMPLETED]
    judged = len(completed) + sum(run.state == Run.State.FAILED for run in recent)

    def tables(writes: bool) -> "Page[Dataset]":
        ends = datasets_with_status().filter(id__in=job.edges.filter(writes=writes).values("dataset"))
        ends = environments.labelled(request, ends).order_by("sort_name", "id")
        page = paginate(request, ends, 8, "outputs" if writes else "inputs")
        with_flags(page)
        return page

    return {
        "last": recent[0] if recent else None,
        "stack_trace": stack_trace(recent[0])[:MOST_CHARACTERS] if recent else "",
        "counted": judged,
        "aborted": sum(run.state == Run.State.ABORTED for run in recent),
        "success": len(completed) / judged if judged else None,
        "usual": median(completed) if completed else None,
        "chart": durations(sorted(recent, key=lambda run: run.started_at)),
        "page": paginate_history(request, runs, 15),
        "children": paginate(
            request, environments.labelled(request, job.children.order_by("sort_name", "id")), 15, "tasks"
        ),
        "inputs": tables(writes=False),
        "outputs": tables(writes=True),
        "checks": paginate(request, worst_first(job.checks.select_related("dataset")), 10, "checks"),
        "incidents": environments.labelled(request, incidents_of_job(job))[:5],
        "slas": for_job(job.id)[:20],
        "monitor": (monitor := monitors_of(job.id).first()),
        "unwatched": reason(monitor, None) if monitor else "",
    }


def _sql(request: HttpRequest, job: Job) -> dict[str, Any]:
    versions = sql_versions(job, SQL_HISTORY)
    return {"latest": versions[-1] if versions else None, "changes": sql_changes(versions), "compared": len(versions)}


def _facets(request: HttpRequest, job: Job) -> dict[str, Any]:
    return {"facets": facets_of([job.id])}


TABS = {"overview": _overview, "sql": _sql, "facets": _facets}


def durations(runs: Sequence[Run]) -> Chart | None:
    """Charts runs, which are given oldest first."""
    if not runs:
        return None
    size, unit = time_unit([run_seconds(run) for run in runs])
    times = [run.started_at for run in runs]
    series = [Series("", times, [run_seconds(run) / size for run in runs], tone="line-strong", legend=False)]
    for state in Run.State.values:
        if group := [run for run in runs if run.state == state]:
            (tone, label), lengths = look("run", state), [run_seconds(run) for run in group]
            hover, links = [f"{label}, {span(n)}" for n in lengths], [page_path("run", run.id) for run in group]
            starts = [run.started_at for run in group]
            series.append(Series(label, starts, [n / size for n in lengths], "dots", tone, hover, links))
    return Chart("Duration of each run", series, unit)
