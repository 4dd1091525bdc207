"""Reads the values that monitors judge from what warehouse connections have measured."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from lineage.events.measurements import Day, Profile, read_profile
from lineage.store.bulk import latest, onward, row_of
from lineage.store.models import Observation
from observe.monitors.series import MEASURED, MonitorKey, Point, Points

PROFILED = "profile IS NOT NULL"
LOOKS = 200  # This many measurements are searched, because most find no change and have no column figures.
STATISTICS = {"distinct": "distinct count", "min": "minimum", "max": "maximum", "mean": "mean"}


@row_of(Observation)
class ProfileRow(NamedTuple):
    at: datetime
    name_id: int
    subject: int
    row_count: int | None
    schema_id: int | None
    profile: Any


def profile_points(since: Mapping[int, datetime], before: datetime) -> Points:
    points: Points = defaultdict(list)
    found = onward(ProfileRow, "dataset_id", list(since.items()), where=f"{PROFILED} AND at < %s", params=[before])
    for (dataset, _), rows in found.items():
        for row in rows:
            for key, value, detail in _values(dataset, row):
                points[key].append(Point(row.at, value, row.name_id, row.subject, detail))
    return points


def profiles_before(dataset_id: int, at: datetime) -> list[Profile]:
    """Lists the last profiles with figures of columns, newest first."""
    rows = latest(ProfileRow, "dataset_id", [(dataset_id, at)], LOOKS, PROFILED)[dataset_id, at]
    return [profile for row in rows if (profile := read_profile(row.profile)).columns and profile.rows > 0]


def latest_day(dataset_id: int) -> Day | None:
    """Gives the profile of the day that was read last, if the table is profiled by day."""
    rows = latest(ProfileRow, "dataset_id", [dataset_id], 1, "day IS NOT NULL")[dataset_id]
    return read_profile(rows[0].profile).day if rows else None


def _values(dataset: int, row: ProfileRow) -> Iterator[tuple[MonitorKey, float, int]]:
    profile = read_profile(row.profile)
    if profile.tracks_changes:
        yield MonitorKey(dataset, "freshness", MEASURED, "last change"), float(profile.changed), 0
    if row.row_count is not None:
        yield MonitorKey(dataset, "volume", MEASURED, "measured size"), row.row_count, 0
    if row.schema_id:
        yield MonitorKey(dataset, "schema", MEASURED, "measured schema"), 0, row.schema_id
