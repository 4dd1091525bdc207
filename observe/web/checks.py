"""The list of checks, and the page of each check."""

from collections.abc import Sequence

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBadRequest
from django.shortcuts import get_object_or_404, redirect, render

from lineage.graph.queries import namespaces
from lineage.store.models import Dataset
from observe.catalog import search as queries
from observe.common.urls import page_path
from observe.incidents.models import Removal
from observe.incidents.queries import earlier_origin
from observe.incidents.removals import removal_of
from observe.incidents.traces import check_trace, failure_at
from observe.pipeline.changes import checks as overrides
from observe.quality.models import Check, Override, Result
from observe.quality.queries import CHECK_STATUS_RANK
from observe.quality.rows import retired_partitions
from observe.quality.terms import CheckStatus, Dimension, Severity
from observe.quality.values import bounds, number
from observe.scope.environments.queries import in_environment
from observe.web.common import environments, params
from observe.web.common.charts import Chart, Series
from observe.web.common.paging import paginate, paginate_history, sort
from observe.web.common.roles import action_for
from observe.web.common.shortcuts import removed
from observe.web.common.statuses import TOOLS, look, options
from observe.web.incidents.failures import links_by_name

ORDERS = {"name": "label", "status": "status_rank", "checked": "checked_at", "flips": "flips"}
ALL_AT_ONCE = 10_000
HISTORY = 120  # the number of results on the chart


def check_list(request: HttpRequest) -> HttpResponse:
    rows = Check.objects.filter(queries.named_checks(params.text(request, "q")))
    rows = rows.filter(**params.filters(request, "status", "severity", "dimension", "tool"))
    if namespace := params.as_id(params.text(request, "namespace")):
        rows = rows.filter(dataset__in=Dataset.objects.filter(namespace_id=namespace))
    rows = in_environment(rows, environments.chosen(request)).alias(status_rank=CHECK_STATUS_RANK)
    # Sorting ids alone is several times quicker than sorting whole rows with their tables.
    ids = sort(request, rows, ORDERS, "-status").values_list("id", flat=True)
    # A search reads every check. Unless it finds very many, one query gives both the page and the count.
    first = list(ids[:ALL_AT_ONCE]) if params.text(request, "q") else None
    page = paginate(request, ids if first is None or len(first) == ALL_AT_ONCE else first)
    found = environments.labelled(request, Check.objects.select_related("dataset")).in_bulk(list(page))
    context = {
        "page": page,
        "checks": [found[key] for key in page if key in found],
        "default_sort": "-status",
        "namespaces": namespaces(),
        "statuses": CheckStatus.choices[::-1],
        "severities": options("severity"),
        "dimensions": Dimension.choices,
        "tools": [(key, label) for key, label in TOOLS.items() if key != "spark"],
    }
    return render(request, "checks/list.html", context)


def check(request: HttpRequest, id: int) -> HttpResponse:
    if not (found := Check.objects.select_related("dataset", "job").filter(id=id).first()):
        return removed(request, removal_of(id, Removal.Reason.CHECK))
    results = found.results.order_by("-at", "-id")
    recent = list(results[:HISTORY])
    trace = check_trace(found)
    origin = next(iter(trace.candidates), None)
    failure = failure_at(id, trace.at) if trace.at else None
    first_origin = earlier_origin(failure, origin) if failure and origin else None
    context = {
        "check": found,
        "tables": found.datasets.only("namespace", "name").distinct(),
        "override": Override.objects.filter(id=id).first(),
        "retired_partitions": sorted(retired_partitions([id])[id]),
        "failure": failure,
        "failed_at": trace.at,
        "origin": origin,
        "first_origin": first_origin,
        "links": links_by_name([each for each in (origin, first_origin) if each]),
        "partitions": paginate(
            request, found.bad_partitions.exclude(partition="").order_by("-at", "id"), 10, "partitions"
        ),
        "partitioned": any(result.partition for result in recent),
        "chart": actual_against_expected(recent[::-1]),
        "page": paginate_history(request, results, 20),
        "severities": Severity.choices,
    }
    return render(request, "checks/check.html", context)


@action_for("editor")
def act(request: HttpRequest, id: int, action: str) -> HttpResponse:
    found, by = get_object_or_404(Check, id=id), str(request.user)
    if action == "severity":
        if (severity := request.POST.get("severity", "")) not in ("", *Severity.values):
            return HttpResponseBadRequest(f"The severity must be empty or one of: {', '.join(Severity.values)}.")
        overrides.set_severity(found, severity, by)
        messages.success(request, "The severity is saved.")
    elif action in ("retire", "restore"):
        overrides.set_retired(found, action == "retire", by)
    else:
        raise Http404
    return redirect("check", id)


def actual_against_expected(results: Sequence[Result]) -> Chart | None:
    """Charts results, which are given oldest first. If no value is a number, it shows only the verdicts."""
    judged = [result for result in results if result.outcome in ("passed", "failed", "error")]
    if not judged:
        return None
    values = [number(result.actual) for result in judged]
    numeric = any(value is not None for value in values)
    times = [result.at for result in judged]
    series = []
    if numeric:
        limits = [_limit_lines(result) for result in judged]
        widest = max(map(len, limits))
        for index, name in enumerate([[], ["Expected"], ["Lowest expected", "Highest expected"]][widest]):
            line = [limit[index] if len(limit) == widest else None for limit in limits]
            series.append(Series(name, times, line, "limit", "muted", [f"Expected {r.expected[:80]}" for r in judged]))
        series.append(Series("Actual", times, values, tone="idle", hover=[_describe(result) for result in judged]))
    # A result with no number, such as NULL, is drawn at the lowest value of the chart.
    floor = min((value for line in series for value in line.y if isinstance(value, float)), default=0.0)
    for outcome in ("failed", "error", "passed"):
        tone, label = look("check", outcome)
        points = [(result, value) for result, value in zip(judged, values, strict=True) if result.outcome == outcome]
        if points:
            heights = [(floor if value is None else value) if numeric else label for _, value in points]
            hover, links = [_describe(r) for r, _ in points], [page_path("run", r.run_id) for r, _ in points]
            series.append(Series(label, [r.at for r, _ in points], heights, "dots", tone, hover, links))
    return Chart("Actual against expected, over time", series, height=240 if numeric else 150, from_zero=False)


def _limit_lines(result: Result) -> list[float]:
    limits = sorted({bound.limit for bound in bounds(result.expected, result.actual)})
    return limits if len(limits) <= 2 else []


def _describe(result: Result) -> str:
    parts = {"Actual": result.actual, "expected": result.expected, "partition": result.partition}
    return ", ".join(f"{label} {text[:80]}" for label, text in parts.items() if text) or result.get_outcome_display()
