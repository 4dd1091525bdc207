"""Groups the list of anomalies by incident, and gives each group a small chart."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from django.core.paginator import Page
from django.db.models import Case, Count, F, Max, Q, QuerySet, Value, When, Window
from django.db.models.functions import Coalesce, RowNumber
from django.http import HttpRequest
from django.utils import timezone
from django.utils.safestring import SafeString

from lineage.core.pairs import grouped
from lineage.store.bulk import latest, onward
from observe.incidents.models import Incident
from observe.monitors.columns.figures import FIGURES
from observe.monitors.models import Anomaly, Feedback
from observe.monitors.terms import MonitorKind
from observe.web.common.paging import paginate
from observe.web.monitors.sparklines import ChartedRow, sparkline

GROUPS = 20  # on each page
MOST_LISTED = 20  # in each group
BEFORE, AFTER = 24, 12  # A chart has this many values up to the anomaly's start, and from then on.
GROUP = Coalesce("failures__incident", "id", output_field=Anomaly._meta.pk)  # Ids are hashes, so the two never clash.
ONGOING = Q(ended_at=None)


class Listed(NamedTuple):
    anomaly: Anomaly
    feedback: Feedback | None


class Group(NamedTuple):
    """The anomalies of one incident that match the filters, or one anomaly that is in no incident."""

    incident: Incident | None
    lead: Listed
    chart: SafeString | None  # This shows the values of the lead.
    others: list[Listed]
    more: int  # This counts all but the lead, listed or not.
    more_ongoing: int
    tables: int

    @property
    def unlisted(self) -> int:
        return self.more - len(self.others)


def grouped_page(request: HttpRequest, anomalies: QuerySet[Anomaly]) -> dict[str, Any]:
    """Gives a page of groups, those that go on first and then the newest. It takes a fixed number of queries."""
    rows = anomalies.annotate(group=GROUP)
    totals = rows.values("group").annotate(
        total=Count("id"),
        ongoing=Count("id", ONGOING),
        goes_on=Max(Case(When(ONGOING, then=Value(1)), default=Value(0))),
        tables=Count("dataset", distinct=True),
        newest_at=Max("at"),
    )
    page: Page[Any] = paginate(request, totals.order_by("-goes_on", "-newest_at", "group"), GROUPS)
    keys = [row["group"] for row in page]
    # An anomaly that goes on leads before one that has ended, and a cause before its effects.
    is_effect = Case(When(failures__effect_of=None, then=Value(0)), default=Value(1))
    has_ended = Case(When(ONGOING, then=Value(0)), default=Value(1))
    place = Window(RowNumber(), partition_by=F("group"), order_by=[has_ended.asc(), is_effect.asc(), "-at", "id"])
    first = rows.filter(group__in=keys).annotate(place=place).filter(place__lte=MOST_LISTED).order_by("place")
    group_of = dict(first.values_list("id", "group"))  # An outage has thousands, so only their ids are sorted.
    listed, marks = anomalies.in_bulk(group_of), Feedback.objects.in_bulk(group_of)
    members = grouped((group, Listed(listed[id], marks.get(id))) for id, group in group_of.items() if id in listed)
    incidents, charts = Incident.objects.in_bulk(keys), _charts([own[0].anomaly for own in members.values()])
    groups = []
    for row in page:
        if row["group"] in members:  # A worker can move an anomaly between the two queries.
            lead, *others = members[row["group"]]
            counts = row["total"] - 1, max(row["ongoing"] - 1, 0), row["tables"]
            groups.append(Group(incidents.get(row["group"]), lead, charts.get(lead.anomaly.id), others, *counts))
    return {"page": page, "groups": groups}


def _charts(anomalies: Sequence[Anomaly]) -> dict[int, SafeString]:
    """Draws the values around the start of each anomaly. A schema has no values, so its anomaly gets no chart."""
    rows: dict[tuple[int, datetime], set[ChartedRow]] = defaultdict(set)
    # A column's monitor stores a row for each figure of each day.
    for of_columns, rows_a_value in ((False, 1), (True, len(FIGURES))):
        keys = {(one.monitor_id, one.at) for one in anomalies if bool(one.figure) == of_columns}
        before = latest(ChartedRow, "monitor_id", keys, BEFORE * rows_a_value)
        after = onward(ChartedRow, "monitor_id", keys, AFTER * rows_a_value)
        for key in keys:
            rows[key].update(before[key], after[key])
    charts = {one.id: _chart(one, sorted(rows[one.monitor_id, one.at])) for one in anomalies}
    return {key: chart for key, chart in charts.items() if chart}


def _chart(anomaly: Anomaly, rows: Sequence[ChartedRow]) -> SafeString | None:
    # The share of each of a column's values is not stored, so that of its commonest value stands for them.
    figure = "commonest" if anomaly.figure == "mix" else anomaly.figure
    if not (rows := [row for row in rows if row.figure == figure]):
        return None
    unit = next((row.unit for row in rows if row.at >= anomaly.at), rows[-1].unit)
    values = {row.at: row.value for row in rows if row.unit == unit}
    unusual = {at for at in values if anomaly.at <= at <= anomaly.last_at}
    if anomaly.kind == MonitorKind.FRESHNESS:
        # A wait is stored only when a write ends it, so the wait so far is drawn until then.
        until = anomaly.ended_at or timezone.now()
        values.setdefault(until, (until - anomaly.good_at).total_seconds())
        unusual = {until}
    return sparkline(sorted(values.items()), unusual, unit, f"{len(values)} values, of which {len(unusual)} unusual")
