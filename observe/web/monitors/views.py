"""The list of anomalies, what is watched on each table, and the page of one monitor."""

from django.contrib import messages
from django.core.exceptions import BadRequest
from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from lineage.events.schemas import schema_changes
from lineage.graph.versions import schema_versions
from lineage.store.models import Dataset
from observe.catalog.search import containing, named_datasets
from observe.incidents.effects import effects_of, with_effects
from observe.incidents.models import Incident
from observe.monitors import queries
from observe.monitors.models import Anomaly, Feedback, Monitor
from observe.monitors.terms import Ending, MonitorKind, MonitorState
from observe.pipeline.changes.monitors import mark_anomalies
from observe.scope.environments.queries import in_environment
from observe.web.common import environments, params
from observe.web.common.paging import paginate
from observe.web.common.roles import action_for
from observe.web.common.shortcuts import refused
from observe.web.monitors.charts import against_band, what_it_measures
from observe.web.monitors.columns import column_page
from observe.web.monitors.groups import grouped_page
from observe.web.monitors.rules import SettingsForm

ACTIVE = [MonitorState.WATCHING, MonitorState.UNUSUAL]
SCHEMA_HISTORY = 200  # the number of writes whose schemas are compared


def anomaly_list(request: HttpRequest) -> HttpResponse:
    rows = queries.all_anomalies().filter(
        containing(params.text(request, "q"), "sentence", "name", "label", "kind", "dataset__name", "job__name")
    )
    if kind := params.choice(request, "kind", queries.ANOMALY_KINDS):
        rows = rows.filter(kind=kind)
    if state := params.choice(request, "state", ("open", "ended")):
        rows = rows.filter(ended_at__isnull=state == "open")
    context = {
        "kinds": [(kind.value, kind.label) for kind in queries.ANOMALY_KINDS],
        "states": [("open", "Going on"), ("ended", "Ended")],
    }
    return render(
        request, "monitors/anomalies.html", context | grouped_page(request, environments.filtered(request, rows))
    )


def coverage(request: HttpRequest) -> HttpResponse:
    rows = Dataset.objects.defer("columns", "column_names", "description").order_by("-reader_count", "sort_name", "id")
    if words := params.text(request, "q"):
        rows = rows.filter(named_datasets(words))
    own = Monitor.objects.filter(subject=OuterRef("id"))
    if (state := params.choice(request, "state", [*MonitorState.values, "none"])) == "none":
        rows = rows.filter(~Exists(own.filter(state__in=ACTIVE)))
    elif state:
        rows = rows.filter(Exists(own.filter(state=state)))
    page = paginate(request, environments.filtered(request, rows), 25)
    found = queries.coverage(list(page))
    context = {
        "page": page,
        "rows": [(dataset, found[dataset.id]) for dataset in page],
        "states": [("none", "Nothing watched"), *MonitorState.choices],
        "counts": _counts(request),
    }
    return render(request, "monitors/coverage.html", context)


def monitor(request: HttpRequest, id: int) -> HttpResponse:
    found = get_object_or_404(queries.all_monitors(), id=id)
    anomalies, own_rule = queries.all_anomalies().filter(subject=found.subject, monitor=found), queries.own_rule(found)
    table = found.dataset if found.kind == MonitorKind.SCHEMA else None
    changes = schema_changes(schema_versions(table, SCHEMA_HISTORY)) if table else []
    context = {
        "monitor": found,
        "reason": queries.reason(found, found.dataset),
        "current": anomalies.filter(ended_at=None).first(),
        "added": [(change.at, column) for change in changes for column in change.columns if column.before is None][:10],
        "rules": queries.rules_of(found),
        "form": SettingsForm(initial=SettingsForm.initial_for(own_rule) if own_rule else None),
    }
    if found.dataset and found.kind == MonitorKind.COLUMN:
        context |= column_page(request, found.dataset, found)
    else:
        context |= {"measures": what_it_measures(found), "chart": against_band(found, 260)}
    return render(request, "monitors/monitor.html", context | _anomaly_page(request, anomalies))


@action_for("editor")
def mark(request: HttpRequest, id: int) -> HttpResponse:
    anomaly = get_object_or_404(Anomaly, id=id)
    if problem := _mark(request, with_effects(anomaly)):
        messages.error(request, problem)
    return redirect(Monitor.objects.filter(id=anomaly.monitor_id).only("id").first() or "anomalies")


@action_for("editor")
def mark_incident(request: HttpRequest, id: int) -> HttpResponse:
    """Marks every ongoing anomaly of an incident, or takes back the marks of all its anomalies."""
    incident = get_object_or_404(Incident, id=id)
    own = Anomaly.objects.filter(failures__incident=incident)
    problem = _mark(request, list(own.filter(ended_at=None) if request.POST.get("ending") else own))
    return refused(request, incident, problem) if problem else redirect(incident)


def _mark(request: HttpRequest, anomalies: list[Anomaly]) -> str:
    """Marks the anomalies as the form says. If that cannot be done, it returns the reason."""
    if (ending := request.POST.get("ending", "")) not in ("", Ending.EXPECTED, Ending.NEW_NORMAL):
        raise BadRequest("The ending must be empty, expected or new_normal.")
    try:
        mark_anomalies(anomalies, ending or None, str(request.user))
    except ValueError as error:
        return f"{str(error).capitalize()}."
    return ""


def _anomaly_page(request: HttpRequest, rows: QuerySet[Anomaly]) -> dict[str, object]:
    page = paginate(request, rows, 25)
    ids = [anomaly.id for anomaly in page]
    feedback, effects = Feedback.objects.in_bulk(ids), effects_of(ids)
    return {"page": page, "anomalies": [(anomaly, feedback.get(anomaly.id), effects[anomaly.id]) for anomaly in page]}


def _counts(request: HttpRequest) -> dict[str, int]:
    counts = queries.count_by_state(in_environment(Monitor.objects.all(), environments.chosen(request)))
    return {"active": sum(counts[state] for state in ACTIVE), "learning": counts[MonitorState.LEARNING]}
