"""The home page."""

from datetime import timedelta

from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from observe.incidents.backlog import measure_backlog
from observe.incidents.queries import (
    closed_but_failing,
    datasets_with_status,
    left_unmended,
    open_incidents,
    suspects,
    unmended_tables,
    with_what_broke,
)
from observe.quality import totals
from observe.quality.models import Check
from observe.quality.queries import failing_tables
from observe.scope.environments.models import PRODUCTION
from observe.scope.environments.queries import ids_by_environment, in_environment
from observe.slas.models import Sla
from observe.slas.queries import count_by_state, worst_first
from observe.web.common import environments
from observe.web.first_steps import first_steps, steps_to_offer
from observe.web.quality import pass_rate

BEHIND = timedelta(minutes=2)  # processing is behind once an event has waited this long
QUIET = timedelta(hours=26)  # a daily pipeline never goes this long without an event


def overview(request: HttpRequest) -> HttpResponse:
    backlog, now = measure_backlog(), timezone.now()
    # The overview is always of one environment, so that a developer's failure is never counted as production's.
    environment = environments.chosen(request) or (PRODUCTION if environments.offered(request) else "")
    incidents = ids_by_environment(open_incidents())
    own = incidents.pop(environment or PRODUCTION, [])
    checks = dict(in_environment(Check.objects.all(), environment).values_list("status").annotate(Count("id")))
    slas = count_by_state(in_environment(Sla.objects.all(), environment))
    fortnight = totals.ResultFilter(now.date() - timedelta(13), now.date(), environment=environment)
    closed = ids_by_environment(closed_but_failing()).get(environment or PRODUCTION, [])
    left = ids_by_environment(left_unmended()).get(environment or PRODUCTION, [])
    tables = unmended_tables(shown := list(left_unmended().filter(id__in=left[:8])))
    context = {
        "environment": environment,
        "elsewhere": [(name, len(ids)) for name, ids in sorted(incidents.items())],
        "backlog": backlog,
        "steps": steps_to_offer(request) if backlog.events else first_steps(),
        "quiet": backlog.last_received_at and now - backlog.last_received_at > QUIET,
        "behind": backlog.oldest_at and now - backlog.oldest_at > BEHIND,
        "open": len(own),
        "rows": with_what_broke(list(open_incidents().filter(id__in=own[:8]))),
        "closed": len(closed),
        "closed_rows": with_what_broke(list(closed_but_failing().filter(id__in=closed[:8]))),
        "left": len(left),
        "left_rows": [(incident, tables[incident.id]) for incident in shown],
        "counts": totals.ResultCounts(checks.get("passed", 0), checks.get("failed", 0), checks.get("error", 0)),
        "suspects": in_environment(suspects(), environment).values("dataset").distinct().count(),
        "sla_counts": slas,
        "sla_total": sum(slas.values()),
        "slas": in_environment(worst_first(), environment)[:8],
        "pass_rate": pass_rate(totals.by_day(fortnight), 220),
        "worst": failing_tables(in_environment(datasets_with_status(), environment))[:6],
    }
    return render(request, "overview.html", context)
