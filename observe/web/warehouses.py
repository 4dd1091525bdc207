"""The pages of warehouse connections. They are read-only, because connections are set up on the server."""

from datetime import timedelta

from django.db.models import Count, Q, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils import timezone

from lineage.store.models import Dataset
from observe.warehouses.models import Connection, Purpose
from observe.warehouses.session import budget_of
from observe.warehouses.specs import listed_tables
from observe.web.common.paging import paginate
from observe.web.common.statuses import Look

EXAMPLE = """\
connections:
  - name: main
    namespace: {namespace}
    url_from: WAREHOUSE_URL"""


def connection_list(request: HttpRequest) -> HttpResponse:
    namespaces = Dataset.objects.values_list("namespace").annotate(tables=Count("id")).order_by("-tables", "namespace")
    rows = [(connection, _look(connection)) for connection in Connection.objects.order_by("name")]
    namespace = "" if rows else next((name for name, _ in namespaces[:1]), "postgres://db:5432")
    return render(request, "warehouses/list.html", {"rows": rows, "example": EXAMPLE.format(namespace=namespace)})


def connection(request: HttpRequest, id: int) -> HttpResponse:
    found = get_object_or_404(Connection, id=id)
    last_day = found.queries.filter(at__gt=timezone.now() - timedelta(days=1))
    problems = found.measured.exclude(problem="").select_related("dataset").order_by("name", "id")
    suggested = found.measured.exclude(suggested="").select_related("dataset").order_by("name", "id")
    context = {
        "connection": found,
        "look": _look(found),
        "last_day": last_day.aggregate(queries=Count("id"), failed=Count("id", ~Q(error="")), seconds=Sum("seconds")),
        "page": paginate(request, found.queries.order_by("-id"), 30),
        "problems": paginate(request, problems, 10, "problems"),
        "suggested": paginate(request, suggested, 10, "suggested"),
        "measured": found.measured.filter(included=True, seen__isnull=False).count(),
        "listed": listed_tables(found),
    }
    return render(request, "warehouses/connection.html", context)


def _look(connection: Connection) -> Look:
    if connection.error:
        return Look("bad", "Unavailable")
    if connection.spent_today >= connection.daily_queries:
        return Look("warn", "Budget used up")
    if connection.spent_today >= budget_of(connection, Purpose.CHECK):
        return Look("warn", "Only verifying")
    if connection.measure and connection.spent_today >= budget_of(connection, Purpose.MEASURE):
        return Look("warn", "Not measuring")
    return Look("ok", "Connected") if connection.answered_at else Look("idle", "Not used yet")
