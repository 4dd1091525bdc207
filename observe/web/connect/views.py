"""The pages that show how to connect a pipeline or an assistant, and what goes wrong with events."""

import json
from collections import defaultdict
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

from django import forms
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.cache import never_cache

from lineage.core.ids import job_id
from lineage.events.values import EARLIEST, mapping, string
from lineage.ingest.warnings import refusals
from lineage.secrets.redaction import redact_text
from lineage.store.event_queue import queued
from lineage.store.models import Event, IngestWarning, Job, Rejection, SetAside
from observe.accounts import tokens
from observe.accounts.models import FirstStepsHidden
from observe.common.durations import roughly
from observe.common.extras import require_extra
from observe.common.urls import page_url
from observe.incidents.backlog import measure_backlog
from observe.web.accounts.shown_once import redirect_showing, render_showing, secret_for, to_show
from observe.web.common import params
from observe.web.common.paging import paginate
from observe.web.common.roles import require_role
from observe.web.connect.guides import guides

RECENT = timedelta(days=1)


class TokenNameForm(forms.Form):
    name = forms.CharField(max_length=100)


def _token_form(request: HttpRequest) -> TokenNameForm:
    if request.method != "POST":
        return TokenNameForm()
    require_role(request, "admin")
    return TokenNameForm(request.POST)


def _make_token(request: HttpRequest, form: TokenNameForm, scope: str) -> HttpResponse:
    name = form.cleaned_data["name"]
    return redirect_showing(request, request.path, token=tokens.create(name, scope, secret_for(request, name)))


@never_cache
def guide(request: HttpRequest) -> HttpResponse:
    if (form := _token_form(request)).is_valid():
        return _make_token(request, form, "ingest")
    token = to_show(request).get("token", "")
    shown = guides(settings.BASE_URL, token or "YOUR_TOKEN")
    context = {
        "token": token,
        "guides": shown,
        "local": urlsplit(settings.BASE_URL).hostname in ("127.0.0.1", "localhost", "::1"),
        "form": form,
        "steps_are_hidden": FirstStepsHidden.objects.exists(),
        "tool": params.choice(request, "tool", [guide.key for guide in shown], "airflow"),
    }
    return render_showing(request, "connect/guide.html", context | _arrivals(), status=400 if form.is_bound else 200)


def _arrivals() -> dict[str, Any]:
    event = Event.objects.filter(own=None).order_by("-id").first()
    content = event.content if event else {}
    job = mapping(content, "job")
    name = redact_text(string(job.get("name")), "name")
    rejection = Rejection.objects.order_by("-id").first()
    return {
        "backlog": measure_backlog(),
        "event": event,
        "kind": string(content.get("eventType")),
        "job_name": name,
        "job": Job.objects.filter(id=job_id(string(job.get("namespace")), name)).first(),
        "rejection": rejection if rejection and (not event or rejection.received_at > event.received_at) else None,
        "warnings": _warnings(timezone.now() - RECENT),
    }


def _warnings(since: datetime = EARLIEST) -> dict[str, list[dict[str, Any]]]:
    """Returns the warnings of each kind, latest first."""
    refusals.write()
    found = defaultdict(list)
    for row in IngestWarning.objects.filter(last_at__gte=since).order_by("-last_at", "id").values():
        found[row["kind"]].append({**row, "ahead": roughly(timedelta(seconds=row["seconds_ahead"]))})
    return dict(found)


def problems(request: HttpRequest) -> HttpResponse:
    set_aside = queued(Event.State.SET_ASIDE).defer("body").order_by("-id")
    context = {
        "backlog": measure_backlog(),
        "warnings": _warnings(),
        "rejections": paginate(request, Rejection.objects.order_by("-id"), 20),
        "set_aside": paginate(request, set_aside, 20, "aside"),
        "failed_work": paginate(request, SetAside.objects.order_by("since", "id"), 20, "work"),
    }
    return render(request, "connect/problems.html", context)


@never_cache
def assistants(request: HttpRequest) -> HttpResponse:
    """Shows the text that connects a coding assistant to the MCP server."""
    if (form := _token_form(request)).is_valid():
        return _make_token(request, form, "read")
    token = to_show(request).get("token", "")
    server = {"type": "http", "url": page_url("mcp"), "headers": {"Authorization": f"Bearer {token or 'YOUR_TOKEN'}"}}
    files = {key: json.dumps({key: {"lineage-observe": server}}, indent=2) for key in ("mcpServers", "servers")}
    context = {"form": form, "token": token, **files}
    try:
        require_extra("mcp", "mcp", "The MCP server")
    except ImproperlyConfigured as error:
        context["missing"] = str(error)
    return render_showing(request, "connect/assistants.html", context)
