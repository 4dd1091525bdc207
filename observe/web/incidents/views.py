"""The list of incidents, and the actions on one."""

from datetime import timedelta

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.utils.text import capfirst

from observe.incidents import actions, queries
from observe.incidents.removals import removal_of_incident
from observe.web.common import environments, params
from observe.web.common.paging import paginate, sort
from observe.web.common.roles import action_for, signed_in
from observe.web.common.shortcuts import refused, removed
from observe.web.common.statuses import options
from observe.web.incidents import forms
from observe.web.incidents.matching import matching_incidents

ORDERS = {"opened": "opened_at", "severity": "severity_rank", "impact": "impact_count"}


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
                return refused(request, found, f"{capfirst(str(error))}.")
        case "mended" | "not-mended":
            try:
                actions.mark_mended(found, values["dataset"], action == "mended", by)
            except ValueError as error:
                return refused(request, found, f"{error}.")
        case "traced-origin":
            actions.state_origin(found, None, "", "", by)
        case "origin":
            actions.state_origin(found, values["dataset"], values["cause"], values["note"], by)
    return redirect(found)
