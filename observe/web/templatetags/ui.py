"""The tags and filters that every page is built from."""

import json
from collections import Counter
from collections.abc import Iterable, Sized
from datetime import datetime, timedelta
from typing import Any

from django import template
from django.core.paginator import Page
from django.template import Context
from django.template.defaulttags import querystring
from django.template.loader import render_to_string
from django.utils import dateformat, timezone
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from lineage.events.labels.marks import Labelled, plain, words
from observe.common import durations
from observe.common.urls import page_path
from observe.common.wording import counted, percent, restamp
from observe.web.common import wording
from observe.web.common.charts import Chart
from observe.web.common.folds import Fold
from observe.web.common.statuses import Look, look
from observe.web.common.wording import Named

register = template.Library()
register.filter("percent", percent)
register.filter("count", counted)


@register.simple_tag
def icon(name: str) -> SafeString:
    return format_html('<svg class="icon" aria-hidden="true"><use href="#i-{}"/></svg>', name)


@register.simple_tag
def pill(tone: str, label: str) -> SafeString:
    return format_html('<span class="pill {}">{}{}</span>', tone, icon(tone), label)


@register.filter
def badge(status: str, kind: str) -> SafeString:
    return pill(*look(kind, status))


@register.filter
def as_pill(value: Look) -> SafeString:
    return pill(*value)


@register.filter
def as_mark(value: Look) -> SafeString:
    html = '<span class="mark {0}" role="img" aria-label="{1}" title="{1}">{2}</span>'
    return format_html(html, value.tone, value.label, icon(value.tone))


@register.filter
def mark(status: str, kind: str) -> SafeString:
    """Shows only the icon of a status badge, where there is no room for its word."""
    return as_mark(look(kind, status))


@register.filter
def tone(status: str, kind: str) -> str:
    return look(kind, status).tone


def _time(moment: datetime, text: str) -> SafeString:
    exact = dateformat.format(timezone.localtime(moment), "D j M Y, H:i:s T")
    return format_html('<time datetime="{}" title="{}">{}</time>', moment.isoformat(), exact, text)


@register.filter
def ago(moment: datetime | None, otherwise: str = "never") -> str:
    return _time(moment, wording.relative((timezone.now() - moment).total_seconds())) if moment else otherwise


@register.filter
def clock(moment: datetime | None, pattern: str = "j M, H:i") -> str:
    return _time(moment, dateformat.format(timezone.localtime(moment), pattern)) if moment else ""


@register.filter
def span(length: timedelta | float | None) -> str:
    if length is None or isinstance(length, str):
        return ""
    return durations.span(length.total_seconds() if isinstance(length, timedelta) else length)


@register.filter
def number(value: int | None) -> str:
    return f"{value:,}" if isinstance(value, int) else ""


@register.filter
def name(text: str) -> SafeString:
    return format_html('<span class="name"><span dir="ltr">{}<b>{}</b></span></span>', *wording.split_name(text))


@register.filter
def named(thing: Named) -> SafeString:
    """Shows a job by its label, and anything that has no label by its name. A long name loses its prefix."""
    text = getattr(thing, "label", "")
    what, _, own = text.removesuffix("`").partition("`")
    if "`" in own:
        return format_html('<span class="clip">{}</span>', prose(text))
    if not what:
        return name(thing.name)
    return format_html('<span class="ref"><span class="what">{}</span>{}</span>', what, name(own))


@register.filter
def label(thing: Labelled) -> SafeString:
    """Shows what a check asserts, or what a failure is of."""
    return prose(words(thing))


@register.filter
def plain_label(thing: Labelled) -> str:
    return plain(words(thing))


@register.filter
def shared_labels(jobs: Iterable[Labelled]) -> set[str]:
    """Finds the labels that several jobs of a list have, as a dbt model's jobs under `dbt run` and `dbt build` do."""
    counts = Counter(label for label, _ in {(job.label, job.name) for job in jobs if job.label})
    return {label for label, count in counts.items() if count > 1}


def _link(page: str, thing: Named | None) -> str:
    if not thing:
        return ""
    title = f"{thing.name} in {thing.namespace}"
    return format_html('<a class="ref" href="{}" title="{}">{}</a>', page_path(page, thing.id), title, named(thing))


@register.filter
def dataset_link(dataset: Named | None) -> str:
    return _link("dataset", dataset)


@register.filter
def job_link(job: Named | None) -> str:
    return _link("job", job)


@register.filter
def prose(text: str, links: dict[str, str] | None = None) -> SafeString:
    """Shows the text between backticks as a name, and links the name if `links` has its address.

    A job's link is found by the word before its name too, so that a column of the same name gets no link.
    A stored sentence has its times in UTC, and they are shown in the reader's zone.
    """
    parts = restamp(text, timezone.get_current_timezone()).split("`")
    if len(parts) % 2 == 0:
        parts[-2:] = ["`".join(parts[-2:])]

    def piece(index: int, part: str) -> str:
        if index % 2 == 0:
            return part
        if address := links and (links.get(wording.link_key(f"{parts[index - 1]}`{part}`")) or links.get(part)):
            return format_html('<a href="{}"><code>{}</code></a>', address, part)
        return format_html("<code>{}</code>", part)

    return format_html_join("", "{}", ((piece(index, part),) for index, part in enumerate(parts)))


@register.simple_tag
def chart(chart: Chart) -> SafeString:
    return format_html(
        '<div class="chart" role="img" aria-label="{}" style="height:{}px" data-chart="{}"></div>',
        chart.label,
        chart.height,
        json.dumps(chart.figure()),
    )


@register.inclusion_tag("ui/pager.html", takes_context=True)
def pager(context: Context, page: "Page[Any]", key: str = "page", fold: str = "") -> dict[str, Any]:
    """Links to the pages before and after this one. In a fold, the links lead back to that fold, opened."""

    def link(number: int) -> str:
        if fold:
            return f"{querystring(context, None, **{key: number, 'open': fold})}#{fold}"
        return querystring(context, None, **{key: number})

    return {
        "page": page,
        "previous": page.has_previous() and link(page.number - 1),
        "next": page.has_next() and link(page.number + 1),
    }


@register.simple_block_tag
def fold(content: str, fold: Fold, is_live: bool = True) -> SafeString:
    """Wraps its content in a fold. With `is_live=False` only the summary refreshes, and a form inside is left alone."""
    return render_to_string("ui/fold.html", {"fold": fold, "content": content, "is_live": is_live})


@register.simple_tag
def and_more(things: Sized, shown: int) -> str:
    return f" and {len(things) - shown:,} more" if len(things) > shown else ""


@register.simple_tag(takes_context=True)
def sort_header(context: Context, first: str, label: str, css: str = "") -> SafeString:
    """Makes a column heading whose first click sorts by `first` ("name" or "-name"), and whose next reverses that."""
    key = first.removeprefix("-")
    current = str(context["request"].GET.get("sort") or context.get("default_sort"))
    order, following = {key: ("ascending", f"-{key}"), f"-{key}": ("descending", key)}.get(current, ("none", first))
    target = querystring(context, sort=following, page=None)
    return format_html('<th scope="col" class="{}" aria-sort="{}"><a href="{}">{}</a></th>', css, order, target, label)


@register.inclusion_tag("ui/select.html", takes_context=True)
def select(
    context: Context, key: str, label: str, options: Iterable[tuple[str, str]], blank: str = "", chosen: str = ""
) -> dict[str, Any]:
    """Makes a filter's drop-down list, and by default chooses the option that the query string names."""
    chosen = chosen or context["request"].GET.get(key)
    return {"key": key, "label": label, "options": options, "blank": blank, "chosen": chosen}
