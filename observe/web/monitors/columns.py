"""The profile of a table's columns, as the table's page and each column's monitor show it."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from django.http import HttpRequest
from django.utils.safestring import SafeString
from django.utils.text import capfirst

from lineage.core.pairs import grouped
from lineage.events.datasets import column_key
from lineage.events.measurements import Day
from lineage.events.values import LATEST
from lineage.store.bulk import latest
from lineage.store.models import Dataset
from observe.common.wording import shorten
from observe.monitors.columns.figures import FIGURES
from observe.monitors.columns.wording import figure_text
from observe.monitors.lookups import changes_before, describe
from observe.monitors.models import Anomaly, Monitor
from observe.monitors.profiles import latest_day
from observe.monitors.terms import MonitorKind
from observe.warehouses.models import MeasuredTable
from observe.web.common import params
from observe.web.monitors.charts import history_chart
from observe.web.monitors.sparklines import ChartedRow, sparkline

HISTORY = 90  # A small chart has this many values.
TELLING = ("rows", "size", "length", "mean", "hour", "distinct", "nulls")  # A usual column's chart is of the first.
MOST_VALUES = 6
MOST_CHANGES = 10


class ShownFigure(NamedTuple):
    name: str
    label: str
    text: str  # This is its latest value.
    chart: SafeString | None


class ShownColumn(NamedTuple):
    monitor: Monitor
    type: str
    anomaly: Anomaly | None  # This anomaly goes on.
    figures: list[ShownFigure]
    main: ShownFigure | None  # This figure says most about the column at present.
    values: list[tuple[str, str]]  # These common values come with their shares, if the reader may see them.
    has_nulls: bool  # The shares of the values leave the nulls out.
    reported: Monitor | None  # This monitor judges the null counts that events give for the column.


def profiles_of(request: HttpRequest, dataset: Dataset, only: Monitor | None = None) -> list[ShownColumn]:
    """Lists a table's profiled columns in their own order, each with one chart. `only` gets one for every figure."""
    rows = Monitor.objects.filter(subject=dataset.id, kind=MonitorKind.COLUMN).defer("checkpoints")
    monitors = {one.id: one for one in ([only] if only else rows)}
    if not monitors:
        return []
    found = Anomaly.objects.filter(subject=dataset.id).exclude(figure="").order_by("-at")[:500]
    anomalies = grouped((one.monitor_id, one) for one in found)
    ongoing = {key: one for key, own in anomalies.items() for one in own if not one.ended_at}
    newest = {
        key: {row.figure: row for row in own if row.at == own[0].at and row.figure in FIGURES}
        for key, own in latest(ChartedRow, "monitor_id", monitors, len(FIGURES)).items()
    }
    main = {
        key: next((name for name in (key in ongoing and ongoing[key].figure, *TELLING) if name in own), "")
        for key, own in newest.items()
    }
    drawn = grouped((name, key) for key, own in newest.items() for name in own if only or name == main[key])
    charts = {
        (key, name): _chart(own[::-1], anomalies[key])
        for name, keys in drawn.items()
        for key, own in latest(ChartedRow, "monitor_id", keys, HISTORY, f"figure = '{name}'").items()
    }
    day = latest_day(dataset.id) if _may_see_values(request, dataset) else None
    types = {column_key(column["name"]): column.get("type") or "" for column in dataset.columns}
    places = {name: place for place, name in enumerate(types)}
    of_events = Monitor.objects.filter(subject=dataset.id, kind=MonitorKind.NULLS).defer("checkpoints")
    reported = {one.column: one for one in of_events}
    profiles = []
    for key, monitor in sorted(monitors.items(), key=lambda item: (places.get(item[1].column, len(places)), item[0])):
        figures = {
            name: ShownFigure(name, figure.label, figure_text(name, newest[key][name].value), charts.get((key, name)))
            for name, figure in FIGURES.items()
            if name in newest[key]
        }
        column = monitor.column
        shown = list(figures.values()), figures.get(main[key]), _common_values(day, column)
        nulls = "nulls" in newest[key] and newest[key]["nulls"].value > 0, reported.get(column)
        profiles.append(ShownColumn(monitor, types.get(column, ""), ongoing.get(key), *shown, *nulls))
    return profiles


def column_page(request: HttpRequest, dataset: Dataset, monitor: Monitor) -> dict[str, Any]:
    """Gives every figure of one column, and a large chart of the figure that the reader chose."""
    (column,) = profiles_of(request, dataset, monitor)
    if not column.main:
        return {"column": column}
    name = params.choice(request, "figure", [figure.name for figure in column.figures], column.main.name)
    rows = list(monitor.measurements.filter(figure=name).order_by("-at")[:HISTORY])[::-1]
    unusual = _unusual([row.at for row in rows], list(monitor.anomalies.filter(subject=dataset.id)), name)
    title = capfirst(FIGURES[name].label)
    return {"column": column, "shown": name, "measures": title, "chart": history_chart(title, rows, unusual, 260)}


def _may_see_values(request: HttpRequest, dataset: Dataset) -> bool:
    allowed = MeasuredTable.objects.filter(dataset=dataset, included=True, connection__show_values=True)
    return getattr(request.user, "is_editor", False) and allowed.exists()


def _unusual(times: Sequence[datetime], anomalies: Sequence[Anomaly], figure: str) -> set[datetime]:
    """An anomaly in one segment can leave the whole column inside its band, so the anomalies say what to mark."""
    spans = [(one.at, one.last_at) for one in anomalies if one.figure in (figure, "mix")]
    return {at for at in times if any(first <= at <= last for first, last in spans)}


def _chart(rows: Sequence[ChartedRow], anomalies: Sequence[Anomaly]) -> SafeString:
    name, values = rows[0].figure, [row.value for row in rows]
    unusual = _unusual([row.at for row in rows], anomalies, name)
    label = f"{FIGURES[name].label}: from {figure_text(name, min(values))} to {figure_text(name, max(values))}"
    label += f", of which {len(unusual)} unusual" if unusual else ""
    return sparkline([(row.at, row.value) for row in rows], unusual, rows[0].unit, label)


def _common_values(day: Day | None, column: str) -> list[tuple[str, str]]:
    if not (day and (counts := day.categories.get(column)) and counts.rows > 0):
        return []
    known = sorted((-rows, day.labels[key]) for key, rows in counts.values.items() if key in day.labels)
    return [(shorten(value, 40), figure_text("mix", -rows / counts.rows)) for rows, value in known[:MOST_VALUES]]


def measured_table(request: HttpRequest, dataset: Dataset) -> Mapping[str, Any]:
    """Gives what a connection has measured of a table."""
    rows = MeasuredTable.objects.filter(dataset=dataset, included=True).exclude(seen=None, problem="")
    measured = rows.select_related("connection").order_by("problem", "id").first()
    seen = changes_before([key := (dataset.id, LATEST)])[key][:MOST_CHANGES]
    context = {
        "measured": measured,
        "columns": profiles_of(request, dataset),
        "changes": [(one.at, describe(one.changes)) for one in seen],
    }
    if measured and measured.suggested:
        name, column = (json.dumps(text, ensure_ascii=False) for text in (measured.name, measured.suggested))
        return context | {"suggestion": f"- {{name: {name}, time_column: {column}, history: 90d}}"}
    return context
