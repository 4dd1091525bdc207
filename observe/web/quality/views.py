import csv
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from io import StringIO
from itertools import chain
from urllib.parse import urlencode

from django.db.models import OuterRef, Subquery
from django.db.models.functions import Coalesce
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import render
from django.utils import timezone

from lineage.store.models import Dataset, Job
from observe.quality import coverage, totals
from observe.quality.models import DayTotal, TableDay, TableQuality
from observe.quality.totals import FACETS, ResultCounts, ResultFilter
from observe.web.common import params
from observe.web.common.statuses import TOOLS
from observe.web.quality.charts import failures_by_day, pass_rate

RANGES = {"7": "Last 7 days", "14": "Last 14 days", "30": "Last 30 days", "90": "Last 90 days"}
LONGEST = timedelta(366)
HEAT_DAYS = 60
FLAKY = 3  # flips: one failure and its recovery make two


def _day(request: HttpRequest, key: str) -> date | None:
    try:
        day = date.fromisoformat(params.text(request, key))
    except ValueError:
        return None
    return day if 1970 <= day.year < 9000 else None


def _scope(request: HttpRequest) -> ResultFilter:
    days = params.choice(request, "days", RANGES)
    last = (None if days else _day(request, "to")) or timezone.now().date()
    first = (None if days else _day(request, "from")) or last - timedelta(int(days or 30) - 1)
    first, last = sorted((first, last))
    facets = {facet: value for facet in FACETS if (value := params.text(request, facet))}
    return ResultFilter(max(first, last - LONGEST), last, facets)


def _label(facet: str, value: str) -> str:
    return {"tool": TOOLS.get(value, value), "dimension": value.capitalize()}.get(facet, value)


def _share(request: HttpRequest, facet: str, value: str, tally: ResultCounts) -> tuple[str, str, ResultCounts]:
    return f"?{urlencode(request.GET.dict() | {facet: value})}", _label(facet, value), tally


def dashboard(request: HttpRequest) -> HttpResponse:
    scope = _scope(request)
    days = totals.by_day(scope)
    now, before = sum(days.values(), ResultCounts()), totals.total(scope.before())
    ranked, seen = totals.by_facet(scope)
    checks, heat_days = scope.checks(), scope.days[-HEAT_DAYS:]
    dated = not params.choice(request, "days", RANGES) and bool({"days", "from", "to"} & request.GET.keys())
    context = {
        "scope": scope,
        "ranges": RANGES.items(),
        "range": "" if dated else str(len(scope.days)),
        "total": now,
        "change": None if now.share is None or before.share is None else round(100 * (now.share - before.share), 1),
        "pass_rate": pass_rate(days),
        "failures": failures_by_day(days),
        "options": {
            facet: [(value, _label(facet, value)) for value in sorted(seen[facet]) if value] for facet in FACETS
        },
        "breakdowns": [
            (facet, [_share(request, facet, *row) for row in ranked[facet][:8]], len(ranked[facet])) for facet in FACETS
        ],
        "heat_days": heat_days,
        "heat": totals.heat_map(scope, heat_days),
        "flaky": checks.filter(flips__gt=0, flips__gte=FLAKY).exclude(status="retired").order_by("-flips", "id")[:8],
        "long_failing": checks.filter(status__in=("failed", "error")).order_by("failing_since", "id")[:8],
        "unchecked": coverage.unchecked(scope.facets.get("namespace", ""), scope.facets.get("owner", ""), 8),
        "tables": Dataset.objects.count(),
        "checked": TableQuality.objects.exclude(status="unchecked").count(),
    }
    return render(request, "quality/dashboard.html", context)


def export(request: HttpRequest) -> StreamingHttpResponse:
    scope = _scope(request)
    fields = ["day", "namespace", "owner", "dimension", "tool", "passed", "failed", "errored"]
    header = [*fields[:-1], "could_not_run"]
    rows: Iterable[Iterable[object]]
    if request.GET.get("by") == "table":
        names = (Subquery(model.objects.filter(id=OuterRef("subject")).values("name")) for model in (Dataset, Job))
        tables = TableDay.objects.filter(scope.filter).annotate(table=Coalesce(*names)).order_by("subject", "day")
        header, rows = ["table", *header], tables.values_list("table", *fields).iterator()
    else:
        totals = DayTotal.objects.filter(scope.filter).exclude(passed=0, failed=0, errored=0)
        rows = totals.order_by(*fields[:5]).values_list(*fields).iterator()
    name = f"quality-{scope.first}-to-{scope.last}.csv"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingHttpResponse(_lines(chain([header], rows)), content_type="text/csv; charset=utf-8", headers=headers)


def _lines(rows: Iterable[Iterable[object]]) -> Iterator[str]:
    buffer = StringIO()
    writer = csv.writer(buffer)
    for row in rows:
        writer.writerow(map(_inert, row))
        if buffer.tell() > 65_536:
            yield buffer.getvalue()
            buffer.seek(0)
            buffer.truncate()
    yield buffer.getvalue()


def _inert(cell: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
