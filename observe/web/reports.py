"""The report, its CSV files, and subscribing to its weekly email."""

from collections.abc import Iterator
from datetime import timedelta

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST

from observe.alerts.reports.models import Subscription
from observe.alerts.reports.report import Report
from observe.alerts.reports.weekly import subscribe
from observe.common.urls import page_url
from observe.web.common import environments, params
from observe.web.common.csv_export import csv_response
from observe.web.common.paging import paginate
from observe.web.common.roles import signed_in

Rows = Iterator[list[object]]
LONGEST = timedelta(days=36_500)  # This keeps the previous period within the dates that Python can hold.


def _report(request: HttpRequest) -> Report:
    first, last = params.day_range(request, timezone.localdate())
    first = max(first, last - LONGEST)
    owner = params.text(request, "owner")[:254]
    return Report(first, last, timezone.get_current_timezone(), environments.chosen(request), owner)


def report(request: HttpRequest) -> HttpResponse:
    found = _report(request)
    subscriptions = list(Subscription.objects.filter(user=signed_in(request)).order_by("id"))
    context = {
        "report": found,
        "ranges": params.RANGES.items(),
        "range": params.chosen_range(request),
        "owners": [(owner, owner) for owner in found.owners],
        "hit_rates": paginate(request, found.hit_rates, 10, "slas"),
        "subscriptions": subscriptions,
        "is_subscribed": any(
            (each.environment, each.owner) == (found.environment, found.owner) for each in subscriptions
        ),
    }
    return render(request, "reports/report.html", context)


@require_POST
def set_subscription(request: HttpRequest) -> HttpResponse:
    user, found = signed_in(request), _report(request)
    if stopped := params.as_id(request.POST.get("stop", "")):
        Subscription.objects.filter(user=user, id=stopped).delete()
        messages.success(request, "You no longer get that report.")
    else:
        first = timezone.localtime(subscribe(user, found.environment, found.owner).due_at)
        if user.email and settings.EMAIL_CONFIGURED:
            messages.success(request, f"The next report comes to {user.email} on Monday {first.day} {first:%B}.")
        else:
            lacking = "no mail server is set" if user.email else "your profile has no email address"
            messages.warning(request, f"You are subscribed, but nothing will reach you: {lacking}.")
    return redirect(reverse("report", query=request.GET))


def export(request: HttpRequest) -> StreamingHttpResponse:
    tables = {"incidents": _incidents, "slas": _slas, "totals": _totals}
    name, found = params.choice(request, "table", tables, "incidents"), _report(request)
    return csv_response(f"{name}-{found.first}-to-{found.last}.csv", list(tables[name](found)))


def _seconds(length: timedelta | None) -> int | None:
    return None if length is None else round(length.total_seconds())


def _incidents(report: Report) -> Rows:
    yield [
        *("opened_at", "title", "environment", "severity", "cause", "origin_namespace", "origin", "owners", "ending"),
        *("seconds_to_detect", "seconds_to_acknowledge", "seconds_to_resolve", "origin_corrected", "url"),
    ]
    for one in report.records:
        yield [
            *(one.opened_at.isoformat(), one.title.replace("`", ""), one.environment, one.severity, one.cause),
            *((one.origin.namespace, one.origin.name) if one.origin else ("", "")),
            *(", ".join(one.owners), one.ending or "open"),
            *map(_seconds, (one.to_detect, one.to_acknowledge, one.to_resolve)),
            *("yes" if one.corrected else "no", page_url("incident", one.id)),
        ]


def _slas(report: Report) -> Rows:
    yield ["sla", "promise", "met", "periods", "hit_rate"]
    for rate in report.hit_rates:
        yield [rate.sla.name, rate.sla.promise, rate.met, rate.periods, round(rate.share, 4)]


def _totals(report: Report) -> Rows:
    yield ["figure", "of", "value"]
    yield ["incidents", "", report.count]
    yield ["origins_corrected", "", report.corrected]
    for step, times in report.times.items():
        yield [f"median_seconds_to_{step}", "", _seconds(times.median)]
    yield from (["incidents_by_cause", group.key, group.incidents] for group in report.by_cause)
    yield from (["incidents_by_owner", group.key, group.incidents] for group in report.by_owner)
    yield from (["incidents_by_origin", group.key and group.key.name, group.incidents] for group in report.by_origin)
    yield from ([f"repeats_of_{cause}", origin.name, times] for origin, cause, times in report.repeats)
    yield from (["tables", key, count] for key, count in report.coverage._asdict().items())
