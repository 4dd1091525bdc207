"""The list of incidents, the page of each incident, and the actions on it."""

from datetime import timedelta

from django.contrib import messages
from django.db.models import Count, Q
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.utils.text import capfirst

from lineage.core.ids import run_key
from lineage.events.labels.marks import words
from lineage.store.models import Run
from observe.accounts.models import User
from observe.alerts.holds import incident_holds
from observe.catalog.exposures.queries import affected_by
from observe.common.urls import page_path
from observe.incidents import actions, queries
from observe.incidents.effects import effects_of
from observe.incidents.failing_rows import failing_rows_of
from observe.incidents.models import Failure
from observe.incidents.removals import removal_of_incident
from observe.incidents.repair.plan import RepairPlan, repair_plan
from observe.incidents.titles import CAUSES
from observe.incidents.verifications import can_verify, verification_of
from observe.monitors.models import Feedback
from observe.quality.models import Check
from observe.slas.products import products_of
from observe.web.common import environments, params
from observe.web.common.paging import paginate, sort
from observe.web.common.roles import action_for, signed_in
from observe.web.common.shortcuts import removed
from observe.web.common.statuses import options
from observe.web.common.wording import link_key
from observe.web.incidents import forms
from observe.web.incidents.diagram import draw_paths
from observe.web.incidents.failures import links_by_name
from observe.web.incidents.matching import matching_incidents
from observe.web.incidents.prevention import prevention_card

ORDERS = {"opened": "opened_at", "severity": "severity_rank", "impact": "impact_count"}
MOST_DRAWN = 60  # the most failures whose paths are drawn
MOST_REPAIRED = 40  # The page shows the repair steps of this many tables. The API gives more.


def incident_list(request: HttpRequest) -> HttpResponse:
    state = params.choice(request, "state", ("open", "resolved", "all"), "open")
    rows = queries.open_incidents() if state == "open" else queries.all_incidents().order_by("-opened_at", "id")
    rows = matching_incidents(rows, params.text(request, "q")).filter(**params.filters(request, "severity"))
    if state == "resolved":
        rows = rows.filter(state=state)
    if who := params.choice(request, "who", ("me", "nobody")):
        rows = rows.filter(assignee=signed_in(request) if who == "me" else None)
    if request.GET.get("sort"):
        rows = sort(request, rows, ORDERS, "-opened")
    page = paginate(request, environments.filtered(request, rows), 30)
    context = {
        "page": page,
        "rows": queries.with_what_broke(list(page)),
        "state": state,
        "severities": options("severity"),
        "people": [("me", "Assigned to me"), ("nobody", "Unassigned")],
        "orders": [("-opened", "Newest"), ("opened", "Oldest"), ("-severity", "Severity"), ("-impact", "Impact")],
    }
    return render(request, "incidents/list.html", context)


def incident(request: HttpRequest, id: int) -> HttpResponse:
    if not (found := queries.find(id)):
        return removed(request, removal_of_incident(id))
    if found.id != id:
        return redirect(found)
    origin = found.origin
    failures = queries.failures_of(found)
    drawn = list(failures[:MOST_DRAWN])
    page = paginate(request, failures.filter(effect_of=None).select_related("anomaly").defer("answer"), 25, "failures")
    checks = Check.objects.in_bulk([failure.subject for failure in page])
    effects = effects_of([failure.anomaly_id for failure in page if failure.anomaly_id])
    rows = failing_rows_of(list(page))
    others = queries.other_candidates(found, drawn)[:3]
    impacts, repair = queries.downstream_of(found), repair_plan(found)
    nearest_first = impacts.order_by("-has_read", "depth", "dataset__sort_name", "id")
    context = {
        "incident": found,
        "what_broke": queries.with_what_broke([found])[0][1],
        "still_failing": failures.filter(ended_at=None).exists(),
        "former_ids": found.absorbed.values_list("id", flat=True),
        "origin": origin,
        "run": Run.objects.filter(id=run_key(origin.run_id)).first() if origin.run_id else None,
        "links": _repair_links(repair) | links_by_name([origin, *others], drawn),
        "drawing": draw_paths(origin, drawn),
        "others": others,
        "repair": repair,
        "steps": repair.steps[:MOST_REPAIRED],
        "more_steps": len(repair.steps[MOST_REPAIRED:]) + repair.more_tables,
        "marked": any(step.done_by for step in repair.steps),
        "unmended": queries.unmended_tables([found])[found.id],
        "prevention": prevention_card(request, found),
        "verification": verification_of(found),
        "can_verify": can_verify(found),
        "anomalies": found.failures.filter(kind=Failure.Kind.ANOMALY).aggregate(
            ongoing=Count("id", filter=Q(ended_at=None, effect_of=None)),
            marked=Count("id", filter=Q(anomaly__in=Feedback.objects.values("id"))),
        ),
        "page": page,
        "failures": [(one, checks.get(one.subject), effects.get(one.anomaly_id), rows.get(one.id)) for one in page],
        "impacts": paginate(request, environments.labelled(request, nearest_first), 15, "impact"),
        "reach": impacts.aggregate(read=Count("id", Q(has_read=True)), waiting=Count("id", Q(has_read=False))),
        "exposures": (exposures := affected_by([found.id])[found.id]),
        "reached_exposures": [exposure for exposure, reached in exposures if reached],
        "hold": incident_holds([found], timezone.now()).get(found.id) if found.state == "open" else None,
        "products": products_of(found.impacts.exclude(dataset__dropped=True).values_list("dataset_id", flat=True))[:20],
        "entries": paginate(request, queries.timeline_of(found).reverse(), 20, "timeline"),
        "people": User.objects.filter(is_active=True).order_by("username"),
        "origin_name": forms.name_to_type(origin.dataset) if origin.dataset else "",
        "causes": CAUSES.items(),
        "mutes": forms.MUTE_HOURS,
    }
    return render(request, "incidents/incident.html", context)


def _repair_links(repair: RepairPlan) -> dict[str, str]:
    named = [(page, ref) for step in repair.steps for page, ref in (("job", step.job), ("dataset", step.dataset))]
    return {link_key(words(ref)): page_path(page, ref.id) for page, ref in named if ref}


@action_for("editor")
def act(request: HttpRequest, id: int, action: str) -> HttpResponse:
    if action not in forms.INCIDENT_ACTIONS:
        raise Http404
    if not (found := queries.find(id)):
        return removed(request, removal_of_incident(id))
    form, by = forms.INCIDENT_ACTIONS[action](request.POST), str(request.user)
    if not form.is_valid():
        return render(request, "incidents/retry.html", {"incident": found, "form": form}, status=400)
    values = form.cleaned_data
    match action:
        case "acknowledge":
            actions.acknowledge(found, by)
        case "assign":
            actions.assign(found, values["assignee"], by)
        case "comment":
            actions.comment(found, values["text"], by)
        case "mute":
            actions.mute(found, timezone.now() + timedelta(hours=values["hours"]) if values["hours"] else None, by)
        case "resolve":
            actions.resolve(found, by)
        case "reopen" | "verify":
            try:
                (actions.reopen if action == "reopen" else actions.verify)(found, by)
            except ValueError as error:
                messages.error(request, f"{capfirst(str(error))}.")
        case "mended" | "not-mended":
            try:
                actions.mark_mended(found, values["dataset"], action == "mended", by)
            except ValueError as error:
                messages.error(request, f"{error}.")
        case "traced-origin":
            actions.state_origin(found, None, "", "", by)
        case "origin":
            actions.state_origin(found, values["dataset"], values["cause"], values["note"], by)
    return redirect(found)
