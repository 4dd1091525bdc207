from datetime import timedelta

from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from observe.incidents.backlog import measure_backlog
from observe.quality import totals
from observe.quality.models import Check
from observe.quality.terms import TableStatus
from observe.slas.models import Sla
from observe.slas.queries import worst_first
from observe.web import plots, standing

BEHIND = timedelta(minutes=2)
QUIET = timedelta(hours=26)  # longer than a daily pipeline ever waits


def overview(request: HttpRequest) -> HttpResponse:
    log, now = measure_backlog(), timezone.now()
    incidents = list(standing.open_incidents()[:8])
    checks = dict(Check.objects.values_list("status").annotate(Count("id")))
    slas = dict(Sla.objects.values_list("state").annotate(Count("id")))
    broken = standing.datasets().filter(quality__status__in=standing.BROKEN).select_related("quality")
    by_status = standing.rank("quality__status", TableStatus.values)
    context = {
        "log": log,
        "quiet": log.last_received_at and now - log.last_received_at > QUIET,
        "behind": log.oldest_at and now - log.oldest_at > BEHIND,
        "open": standing.open_incidents().count(),
        "rows": standing.with_members(incidents),
        "tally": totals.ResultCounts(checks.get("passed", 0), checks.get("failed", 0), checks.get("error", 0)),
        "suspects": standing.suspects().values("dataset").distinct().count(),
        "sla_counts": slas,
        "sla_total": sum(slas.values()),
        "slas": worst_first()[:8],
        "pass_rate": plots.pass_rate(totals.by_day(totals.ResultFilter(now.date() - timedelta(13), now.date())), 220),
        "worst": broken.order_by(by_status.desc(), "-quality__failed", "-reader_count", "id")[:6],
    }
    return render(request, "overview.html", context)
