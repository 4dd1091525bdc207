"""Emails the report on the last week to its subscribers, on Monday morning in each one's own time zone."""

from datetime import UTC, datetime, time, timedelta
from functools import partial
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from lineage.events.labels.marks import words
from lineage.store.work import Queue
from observe.accounts.models import User
from observe.alerts.audience import ACCOUNT, Audience
from observe.alerts.channels.email import mailboxes
from observe.alerts.content import AlertContent, Line, Section
from observe.alerts.messages import Part, build_message, store_destinations
from observe.alerts.models import Message
from observe.alerts.reports.models import Subscription
from observe.alerts.reports.report import Report
from observe.common.durations import span
from observe.common.urls import page_url
from observe.common.wording import counted, percent, shorten
from observe.incidents.titles import CAUSES

SENT_AT = time(8)
MOST_LINES = 5
REPORTS = Queue("report", Subscription, "Writing the weekly report for")


def subscribe(user: User, environment: str, owner: str) -> Subscription:
    filters = {"user": user, "environment": environment, "owner": owner}
    return Subscription.objects.get_or_create(**filters, defaults={"due_at": _next_monday(user, timezone.now())})[0]


def due_reports() -> QuerySet[Subscription]:
    return REPORTS.due("due_at")


def send_due() -> None:
    for subscription in due_reports().select_related("user"):
        REPORTS.run_one(subscription.id, partial(_write, subscription))


def _write(subscription: Subscription) -> None:
    """After downtime, a subscriber gets only the report on the last whole week."""
    now, user, zone = timezone.now(), subscription.user, ZoneInfo(subscription.user.time_zone)
    following = _next_monday(user, now + timedelta(days=1) if now - subscription.due_at < timedelta(days=1) else now)
    last = following.astimezone(zone).date() - timedelta(days=8)
    report = Report(last - timedelta(days=6), last, zone, subscription.environment, subscription.owner)
    recipients = mailboxes([user.email]) if user.is_active and user.email else set()
    messages = [build_message(weekly_content(report), each, Audience(), [Part([ACCOUNT])]) for each in recipients]
    with transaction.atomic():
        if Subscription.objects.filter(id=subscription.id, due_at=subscription.due_at).update(due_at=following):
            store_destinations(recipients)
            Message.objects.bulk_create(messages)


def _next_monday(user: User, after: datetime) -> datetime:
    zone = ZoneInfo(user.time_zone)
    today = after.astimezone(zone).date()
    mondays = (today + timedelta(days=days - today.weekday()) for days in (0, 7))
    return next(at for day in mondays if (at := datetime.combine(day, SENT_AT, zone).astimezone(UTC)) > after)


def weekly_content(report: Report) -> AlertContent:
    filters = {"from": report.first, "to": report.last, "environment": report.environment, "owner": report.owner}
    coverage, about = report.coverage, f" for {shorten(report.owner, 60)}" if report.owner else ""
    facts = {
        "Environment": report.environment,
        **{
            f"Time to {step}": times.median is not None
            and f"{span(times.median.total_seconds())} (median of {times.known:,})"
            for step, times in report.times.items()
        },
        "SLAs met": report.hit_rate is not None and percent(report.hit_rate),
        "Checked or monitored": coverage.tables and f"{percent(coverage.share)} of {counted(coverage.tables, 'table')}",
        "Origins corrected": report.count and f"{report.corrected:,} of {report.count:,}",
    }
    missed = [rate for rate in report.hit_rates if rate.met < rate.periods]
    lists = {
        "By cause": [Line(CAUSES[key], counted(n, "incident")) for key, n, *_ in report.by_cause],
        "By owner": [Line(shorten(key or "No owner", 200), counted(n, "incident")) for key, n, *_ in report.by_owner],
        "Repeat offenders": [
            Line(
                f"{shorten(words(origin), 200)}: {CAUSES[cause]}", f"{times:,} times", page_url(origin.page, origin.id)
            )
            for origin, cause, times in report.repeats
        ],
        "SLAs missed": [
            Line(f"`{rate.sla.name}`", f"Met in {rate.met:,} of {rate.periods:,}", page_url("sla", rate.sla.id))
            for rate in missed
        ],
    }
    return AlertContent(
        kind=Message.Kind.REPORT,
        label="Weekly report",
        tone="idle",
        title=f"{counted(report.count, 'incident')}{about} in the week to {report.last.day} {report.last:%b %Y}",
        summary=f"The week before had {report.before.count:,}. Still open: {report.still_open:,}. "
        "You subscribed to this on the Report page, and can stop it there.",
        url=f"{page_url('report')}?{urlencode({key: value for key, value in filters.items() if value})}",
        action="Open the report",
        facts=[(label, value) for label, value in facts.items() if value],
        sections=[Section.of(key, lines, MOST_LINES) for key, lines in lists.items() if lines],
    )
