from collections import defaultdict
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from lineage.core.ids import job_id
from lineage.core.names import DatasetName, name_id
from lineage.events.values import EARLIEST, mapping, string
from lineage.fold import aliases
from lineage.ingest.warnings import refusals
from lineage.store.event_queue import queued
from lineage.store.models import Alias, Event, IngestWarning, Job, Rejection
from observe.accounts import tokens
from observe.accounts.models import Role
from observe.common.durations import roughly
from observe.incidents.backlog import measure_backlog
from observe.pipeline.tasks import wake
from observe.quality.twins import likely_twins
from observe.web.common import params
from observe.web.common.paging import paginate
from observe.web.common.roles import role_required
from observe.web.connect.forms import AliasForm, IngestTokenForm
from observe.web.connect.guides import guides

RECENT = timedelta(days=1)


def _guide(request: HttpRequest, token: str = "", form: IngestTokenForm | None = None) -> HttpResponse:
    shown = guides(settings.BASE_URL, token or "YOUR_TOKEN")
    context = {
        "token": token,
        "guides": shown,
        "local": urlsplit(settings.BASE_URL).hostname in ("127.0.0.1", "localhost", "::1"),
        "form": form,
        "tool": params.choice(request, "tool", [guide.key for guide in shown], "airflow"),
    }
    return render(request, "connect/guide.html", context | _arrivals(), status=400 if form else 200)


@never_cache
def guide(request: HttpRequest) -> HttpResponse:
    return _make_token(request) if request.method == "POST" else _guide(request)


@role_required(Role.ADMIN)
def _make_token(request: HttpRequest) -> HttpResponse:
    form = IngestTokenForm(request.POST)
    if not form.is_valid():
        return _guide(request, form=form)
    return _guide(request, tokens.create(form.cleaned_data["name"], "ingest"))


def _arrivals() -> dict[str, Any]:
    event = Event.objects.order_by("-id").first()
    job = mapping(event.content, "job") if event else {}
    name = string(job.get("name"))
    rejection = Rejection.objects.order_by("-id").first()
    return {
        "backlog": measure_backlog(),
        "event": event,
        "kind": string(event.content.get("eventType")) if event else "",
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
    }
    return render(request, "connect/problems.html", context)


def twins(request: HttpRequest) -> HttpResponse:
    # A confirmed pair stays two datasets until a worker has merged them.
    confirmed = {frozenset(pair) for pair in Alias.objects.values_list("name_id", "other_id")}
    pairs = [pair for pair in likely_twins() if {name_id(one.namespace, one.name) for one in pair} not in confirmed]
    context = {
        "twins": paginate(request, pairs, 25),
        "aliases": paginate(request, Alias.objects.order_by("-created_at", "id"), 25, "aliases"),
    }
    return render(request, "connect/twins.html", context)


@require_POST
@role_required(Role.ADMIN)
def confirm_alias(request: HttpRequest) -> HttpResponse:
    form = AliasForm(request.POST)
    if form.is_valid() and form.cleaned_data["dataset"] != form.cleaned_data["other"]:
        kept, other = (DatasetName(dataset.namespace, dataset.name) for dataset in form.cleaned_data.values())
        aliases.confirm(kept, other, str(request.user))
        wake()
        messages.success(request, f"{other.name} and {kept.name} are now one dataset.")
    else:
        messages.error(request, "Those are no longer two separate datasets.")
    return redirect("connect-twins")


@require_POST
@role_required(Role.ADMIN)
def undo_alias(request: HttpRequest, id: int) -> HttpResponse:
    alias = get_object_or_404(Alias, id=id)
    aliases.undo(alias)
    wake()
    messages.success(request, f"The alias between {alias.other_name} and {alias.name} is undone.")
    return redirect("connect-twins")
