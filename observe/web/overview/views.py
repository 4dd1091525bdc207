from datetime import timedelta

from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from observe.incidents.backlog import measure_backlog
from observe.incidents.queries import datasets_with_status, open_incidents, suspects, with_what_broke
from observe.quality import totals
from observe.quality.models import Check
from observe.quality.queries import failing_tables
from observe.slas.queries import count_by_state, worst_first
from observe.web.quality.charts import pass_rate

BEHIND = timedelta(minutes=2)  # processing is behind once an event has waited this long
QUIET = timedelta(hours=26)  # longer than a daily pipeline ever waits


def overview(request: HttpRequest) -> HttpResponse:
    backlog, now = measure_backlog(), timezone.now()
    incidents = list(open_incidents()[:8])
    checks = dict(Check.objects.values_list("status").annotate(Count("id")))
    slas = count_by_state()
    context = {
        "backlog": backlog,
        "quiet": backlog.last_received_at and now - backlog.last_received_at > QUIET,
        "behind": backlog.oldest_at and now - backlog.oldest_at > BEHIND,
        "open": open_incidents().count(),
        "rows": with_what_broke(incidents),
        "counts": totals.ResultCounts(checks.get("passed", 0), checks.get("failed", 0), checks.get("error", 0)),
        "suspects": suspects().values("dataset").distinct().count(),
        "sla_counts": slas,
        "sla_total": sum(slas.values()),
        "slas": worst_first()[:8],
        "pass_rate": pass_rate(totals.by_day(totals.ResultFilter(now.date() - timedelta(13), now.date())), 220),
        "worst": failing_tables(datasets_with_status())[:6],
    }
    return render(request, "overview.html", context)
