"""Chooses the stored profiles that judging needs, without reading a table's whole history."""

from collections.abc import Collection, Container, Iterable, Mapping
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import Exists, OuterRef
from django.db.models.functions import TruncDate

from lineage.core.pairs import grouped
from lineage.events.measurements import read_profile
from lineage.events.values import LATEST
from lineage.store.bulk import latest, onward, row_of, select
from lineage.store.models import Observation
from observe.monitors.columns.figures import Reading
from observe.monitors.columns.stretches import DAYS, LASTING_DAYS
from observe.monitors.models import Anomaly
from observe.monitors.terms import Ending

OF_COLUMNS = "day IS NOT NULL"
SEARCHED = 2000  # A baseline is sought among this many profiles, which is three weeks of a table's most frequent looks.


@row_of(Observation)
class ReadingRow(NamedTuple):
    id: int
    subject: int
    at: datetime
    day: date


@row_of(Observation)
class ReadingBodyRow(NamedTuple):
    at: datetime
    name_id: int
    profile: Any


def rows_since(since: Mapping[int, datetime]) -> dict[int, list[ReadingRow]]:
    found = onward(ReadingRow, "dataset_id", list(since.items()), where=OF_COLUMNS)
    return {key: rows for (key, _), rows in found.items() if rows}


def rows_until(until: Mapping[int, datetime]) -> dict[int, list[ReadingRow]]:
    found = latest(ReadingRow, "dataset_id", list(until.items()), SEARCHED, OF_COLUMNS)
    return {key: rows for (key, _), rows in found.items()}


def last_of_days(rows: Iterable[ReadingRow], count: int, skipped: Container[date] = ()) -> list[ReadingRow]:
    """Gives the last profile of each of the newest days."""
    last = {row.day: row for row in sorted(rows, key=lambda row: (row.day, row.at)) if row.day not in skipped}
    return list(last.values())[-count:]


def load(rows: Iterable[ReadingRow]) -> list[Reading]:
    """Leaves out the profiles from before the table's time column or history was last named."""
    found = sorted(select(ReadingBodyRow, "id", {row.id for row in rows}), key=lambda row: row[:2])
    readings = [Reading(row.at, row.name_id, read_profile(row.profile)) for row in found]
    return [one for one in readings if one.is_like(readings[-1])]


def unusual_days(anomalies: Iterable[Anomaly]) -> set[date]:
    """Gives the days from which nothing is learned."""
    return {
        one.at.date() + timedelta(days=days)
        for one in anomalies
        if one.ending != Ending.NEW_NORMAL
        for days in range((one.last_at.date() - one.at.date()).days + 1)
    }


def needed_by_baselines(dataset_ids: Collection[int], cutoff: datetime) -> set[tuple[int, datetime]]:
    """Gives the subject and time of each event that a prune must keep, so that no column has to learn again."""
    found = {key: rows for key, rows in rows_until(dict.fromkeys(dataset_ids, LATEST)).items() if rows}
    ended = Anomaly.objects.filter(subject__in=found, ended_at__lt=cutoff).exclude(figure="")
    anomalies = grouped((one.subject, one) for one in ended)
    return {
        (row.subject, row.at)
        for key, rows in found.items()
        for row in last_of_days(rows, DAYS + LASTING_DAYS, unusual_days(anomalies[key]))
    }


def needed_anomalies(dataset_ids: Collection[int]) -> set[int]:
    """Finds the anomalies whose days are still stored. Without such an anomaly, its days would be learned from."""
    days = Observation.objects.filter(dataset=OuterRef("subject"), day=OuterRef("day"))
    anomalies = Anomaly.objects.filter(subject__in=dataset_ids).exclude(figure="").exclude(ending=Ending.NEW_NORMAL)
    return set(anomalies.annotate(day=TruncDate("at", tzinfo=UTC)).filter(Exists(days)).values_list("id", flat=True))
