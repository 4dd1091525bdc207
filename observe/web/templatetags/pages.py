"""Tags and filters for checks, runs, traces and watches."""

from datetime import date, datetime
from functools import lru_cache
from textwrap import dedent
from typing import Any

from django import template
from django.template import Context
from django.utils import dateformat, timezone
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from lineage.graph.queries import run_seconds
from lineage.store.models import Dataset, Job, Run
from observe.alerts.watching import watches
from observe.common import durations
from observe.common.urls import page_path
from observe.common.wording import counted
from observe.incidents.titles import CAUSES
from observe.quality.models import Check, TableQuality
from observe.quality.totals import ResultCounts
from observe.scope.products.models import Product
from observe.web.common.shortcuts import column_path
from observe.web.common.statuses import TOOLS, Look, look
from observe.web.common.wording import outcomes
from observe.web.first_steps import steps_to_offer
from observe.web.incidents import failures

register = template.Library()
register.filter("anomaly_look", failures.anomaly_look)
register.filter("failure_look", failures.failure_look)
register.filter("finding_look", failures.finding_look)
register.filter("failure_path", failures.failure_path)
register.filter("column_path", column_path)


@register.filter
def cause(key: str) -> str:
    return CAUSES.get(key, key)


@register.filter
def tool(key: str) -> str:
    return TOOLS.get(key, key)


@register.filter
def kind(job: Job) -> str:
    return f"{tool(job.integration)} {'DAG' if job.kind == 'dag' else job.kind or 'job'}".strip()


@register.filter
def check_look(check: Check) -> Look:
    """A failed check takes the colour of its severity."""
    if check.status == "failed" and check.severity != "error":
        tone, label = look("severity", check.severity)
        return Look(tone, "Failed (info)" if check.severity == "info" else label)
    return look("check", check.status)


@register.filter
def not_passing(quality: TableQuality) -> str:
    """Counts a table's checks that do not pass. If there are none, the table's status comes from a monitor."""
    if quality.failed:
        errored = f" and {quality.errored:,} could not run" if quality.errored else ""
        return f"{counted(quality.failed, 'check')} failed{errored}"
    return f"{counted(quality.errored, 'check')} could not run" if quality.errored else "A monitor finds it unusual"


@register.filter
def checks_sentence(quality: TableQuality | None) -> str:
    """Says how many of a table's checks passed, failed or could not run."""
    counts = ResultCounts(quality.passed, quality.failed, quality.errored) if quality else ResultCounts()
    if not counts.total:
        return "No check has given a verdict on it."
    if counts.total == 1:
        return f"Its one check {'passes' if counts.passed else 'failed' if counts.failed else 'could not run'}."
    if counts.passed == counts.total:
        return f"All {counts.total:,} checks pass."
    if not counts.failed:
        return f"{counts.errored:,} of its {counts.total:,} checks could not run."
    errored = f", and {counts.errored:,} could not run" if counts.errored else ""
    return f"{counts.failed:,} of its {counts.total:,} checks failed{errored}."


@register.filter
def verdicts(recent: str) -> SafeString:
    """Draws a check's latest results as a strip, oldest first. A failure differs in height as well as colour."""
    tones = {"p": "ok", "f": "bad", "e": "warn"}
    label = outcomes(ResultCounts(*map(recent.count, "pfe")), "the last ")
    ticks = format_html_join("", '<i class="{}"></i>', ((tones[verdict],) for verdict in recent))
    return format_html('<span class="strip" role="img" aria-label="{0}" title="{0}">{1}</span>', label, ticks)


def _heat(counts: ResultCounts) -> str:
    if counts.failed:
        return "bad deep" if counts.failed * 4 >= counts.total else "bad"
    return "warn" if counts.errored else "ok" if counts.passed else "none"


@register.filter
def heat_cell(counts: ResultCounts, day: date) -> SafeString:
    words = outcomes(counts) if counts.total else "no results"
    return format_html('<i class="{}" role="img" title="{}: {}"></i>', _heat(counts), _day_label(day), words)


@lru_cache(maxsize=128)
def _day_label(day: date) -> str:
    """Formats a day. The result is cached, because every row of a heat map repeats the same days."""
    return dateformat.format(day, "j M Y")


@register.filter
def age(moment: datetime | None) -> str:
    if not moment:
        return ""
    seconds = (timezone.now() - moment).total_seconds()
    return durations.span(seconds, parts=1) if seconds >= 60 else "under a minute"


@register.filter
def duration(run: Run) -> str:
    return durations.span(run_seconds(run)) if run.ended_at else "running"


@register.filter
def tidy(sql: str) -> str:
    return dedent(sql).strip("\n")


@register.filter
def diff(unified: str) -> SafeString:
    styles = {"+": "added", "-": "removed", "@": "hunk"}
    lines = unified.splitlines()
    if len(lines) > 1 and lines[0].startswith("---") and lines[1].startswith("+++"):
        del lines[:2]
    rows = format_html_join("", '<span class="{}">{}\n</span>', ((styles.get(line[:1], ""), line) for line in lines))
    return format_html('<pre class="diff" tabindex="0"><code>{}</code></pre>', rows)


@register.filter
def web_address(url: str) -> str:
    """Keeps only an HTTP or HTTPS address, since a link with any other scheme could run a script."""
    return url if url.lower().startswith(("http://", "https://")) else ""


@register.inclusion_tag("alerts/watch.html", takes_context=True)
def watch_button(context: Context, thing: Dataset | Product) -> dict[str, Any]:
    """Makes the button with which a user starts or stops watching a dataset or a data product."""
    return {
        "action": page_path("watch-product" if isinstance(thing, Product) else "watch-dataset", thing.id),
        "watching": watches(context["user"], thing).exists(),
    }


@register.inclusion_tag("first_steps/progress.html", takes_context=True)
def first_steps_progress(context: Context) -> dict[str, Any]:
    """Says which of the first steps comes next, on a page where one of them is taken."""
    return {"steps": steps_to_offer(context["request"])}
