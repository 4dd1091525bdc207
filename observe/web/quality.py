"""The quality dashboard and its CSV export."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date, timedelta
from itertools import chain
from urllib.parse import urlencode

from django.db.models import Q
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils import timezone

from lineage.core.names import namespace_id
from observe.common.wording import percent
from observe.monitors.counting import DIMENSIONS
from observe.monitors.models import Monitor
from observe.monitors.terms import COUNTING_SEVERITIES, MonitorState
from observe.quality import coverage, totals
from observe.quality.days import MONITOR_TOOL
from observe.quality.totals import GROUPINGS, ResultCounts, ResultFilter
from observe.scope.hiding.queries import visible
from observe.web.common import environments, params
from observe.web.common.charts import Chart, Series
from observe.web.common.csv_export import csv_response
from observe.web.common.statuses import TOOLS
from observe.web.common.wording import outcomes

MOST_DAYS = 1830  # Five years fit on the page. An export has no limit.
HEAT_DAYS = 60


def _selection(request: HttpRequest) -> ResultFilter:
    first, last = params.day_range(request, timezone.now().date())
    return ResultFilter(first, last, params.filters(request, *GROUPINGS), environments.chosen(request))


def _label(grouping: str, value: str) -> str:
    tools = TOOLS | {MONITOR_TOOL: "Monitors"}
    return {"tool": tools.get(value, value), "dimension": value.capitalize()}.get(grouping, value)


def _breakdown(request: HttpRequest, grouping: str, value: str, counts: ResultCounts) -> tuple[str, str, ResultCounts]:
    return f"?{urlencode(request.GET.dict() | {grouping: value})}", _label(grouping, value), counts


def _checked(selection: ResultFilter) -> Q:
    if selection.chosen.get("tool") != MONITOR_TOOL:
        return totals.checked_tables(selection)
    kinds = [kind for kind, own in DIMENSIONS.items() if selection.chosen.get("dimension", own) == own]
    counting = Monitor.objects.filter(kind__in=kinds, severity__in=COUNTING_SEVERITIES).exclude(state=MonitorState.OFF)
    return Q(id__in=counting.values("subject"))


def _unchecked_path(selection: ResultFilter) -> str:
    namespace = selection.chosen.get("namespace")
    query = {
        "status": "unchecked",
        "namespace": namespace and namespace_id(namespace),
        "q": selection.chosen.get("owner"),
        "environment": selection.environment,
    }
    return reverse("datasets", query={key: value for key, value in query.items() if value})


def dashboard(request: HttpRequest) -> HttpResponse:
    asked = _selection(request)
    selection = replace(asked, first=max(asked.first, asked.last - timedelta(MOST_DAYS - 1)))
    days = totals.by_day(selection)
    now, before = sum(days.values(), ResultCounts()), totals.total(selection.before())
    ranked, seen = totals.by_grouping(selection)
    heat_days = selection.days[-HEAT_DAYS:]
    current = visible(environments.filtered(request, selection.tables()).filter(dropped=False))
    all_tables, checked = current.count(), current.filter(_checked(selection)).count()
    namespace = selection.chosen.get("namespace")
    context = {
        "selection": selection,
        "asked": asked,
        "namespace": namespace and selection.spellings[namespace],
        "ranges": params.RANGES.items(),
        "range": params.chosen_range(request),
        "total": now,
        "change": None if now.share is None or before.share is None else round(100 * (now.share - before.share), 1),
        "pass_rate": pass_rate(days),
        "failures": failures_by_day(days),
        "options": {
            grouping: [(value, _label(grouping, value)) for value in sorted(seen[grouping]) if value]
            for grouping in GROUPINGS
        },
        "breakdowns": [
            (grouping, [_breakdown(request, grouping, *row) for row in ranked[grouping][:8]], len(ranked[grouping]))
            for grouping in GROUPINGS
        ],
        "heat_days": heat_days,
        "heat": totals.heat_map(selection, heat_days, current),
        "flaky": environments.filtered(request, totals.flaky_checks(selection))[:8],
        "long_failing": environments.filtered(request, totals.longest_failing(selection))[:8],
        "unchecked": coverage.unchecked(current, 8),
        "unchecked_path": _unchecked_path(selection),
        "tables": all_tables,
        "checked": checked,
        "checked_share": checked / all_tables if all_tables else None,
    }
    return render(request, "quality/dashboard.html", context)


def export(request: HttpRequest) -> StreamingHttpResponse:
    selection = _selection(request)
    header = [*totals.DAY_FIELDS[:-1], "could_not_run"]
    if request.GET.get("by") == "table":
        header, rows = ["table", *header], totals.table_day_rows(selection)
    else:
        rows = totals.day_rows(selection)
    return csv_response(f"quality-{selection.first}-to-{selection.last}.csv", chain([header], rows))


def pass_rate(days: Mapping[date, ResultCounts], height: int = 200) -> Chart | None:
    if not any(counts.total for counts in days.values()):
        return None
    shares = [None if counts.share is None else 100 * counts.share for counts in days.values()]
    hover = [f"{percent(counts.share)}: {outcomes(counts)}" for counts in days.values()]
    lowest = min(share for share in shares if share is not None)
    room = max(100 - lowest, 2)
    axis = {"range": [max(lowest - room * 0.3, 0), 100 + room * 0.04]}
    series = Series("Passed", list(days), shares, hover=hover)
    return Chart("Share of check results that passed, by day", [series], "%", height, from_zero=False, yaxis=axis)


def failures_by_day(days: Mapping[date, ResultCounts]) -> Chart:
    series = [
        Series("Failed", list(days), [counts.failed for counts in days.values()], "bar", "bad"),
        Series("Could not run", list(days), [counts.errored for counts in days.values()], "bar", "warn"),
    ]
    few = max(counts.failed + counts.errored for counts in days.values()) < 5
    return Chart("Results that did not pass, by day", series, yaxis={"dtick": 1, "range": [0, 4.2]} if few else {})
