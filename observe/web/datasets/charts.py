"""The charts of a dataset, from rows that are given oldest first."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from lineage.graph.queries import RowCount
from observe.common.durations import span
from observe.web.common.charts import Chart, Series, time_unit


def row_counts(written: Sequence[RowCount], measured: Sequence[RowCount]) -> Chart | None:
    written, measured = ([row for row in rows if row[1] is not None] for rows in (written, measured))
    series = [
        Series(name, [at for at, _ in rows], [n for _, n in rows], "line", tone, [f"{n:,} rows" for _, n in rows])
        for name, tone, rows in (
            ("Measured", "idle" if written else "accent", measured),
            ("Written", "accent", written),
        )
        if rows
    ]
    return Chart("Row count over time", series) if series else None


def freshness(writes: Sequence[datetime], now: datetime, limit: timedelta | None) -> Chart | None:
    """Shows how old the table had become when each write came, and how old it is now."""
    if not writes:
        return None
    times = [*writes[1:], max(now, writes[-1])]
    ages = [(later - earlier).total_seconds() for earlier, later in zip(writes, times, strict=True)]
    size, unit = time_unit(ages)
    heights, hover = [age / size for age in ages], [f"{span(age)} old" for age in ages]
    series = [
        Series("At each write", times[:-1], heights[:-1], hover=hover[:-1]),
        Series("Now", times[-1:], heights[-1:], "dots", "text", hover[-1:]),
    ]
    if limit:
        seconds = limit.total_seconds()
        series.append(
            Series("SLA", [writes[0], times[-1]], [seconds / size] * 2, "limit", "muted", [span(seconds)] * 2)
        )
    return Chart("Age of the data over time", series, unit)
