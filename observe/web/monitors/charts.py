"""The chart of a monitor: its values, their usual range, the limits of its band, and its anomalies."""

from collections.abc import Sequence

from observe.monitors.baselines.band import lower_edge
from observe.monitors.models import Measurement, Monitor
from observe.monitors.queries import recent_measurements
from observe.monitors.series import MEASURED
from observe.monitors.terms import MonitorKind
from observe.monitors.wording import amount, between
from observe.web.common.charts import Chart, Series, time_unit

HISTORY = 120  # the number of values on the chart


def what_it_measures(monitor: Monitor) -> str:
    if monitor.kind == MonitorKind.VOLUME:
        return "Growth in rows" if monitor.unit == "growth" else "Rows written" if monitor.job_id else "Rows"
    if monitor.kind == MonitorKind.NULLS:
        return "Share of nulls" if monitor.unit == "share" else "Nulls"
    if monitor.kind == MonitorKind.FRESHNESS and monitor.measure == MEASURED:
        return "Time between changes"
    return {"freshness": "Time between writes", "duration": "Duration", "schema": "Columns"}.get(monitor.kind, "Value")


def against_band(monitor: Monitor, height: int = 200) -> Chart | None:
    if not (rows := recent_measurements(monitor, HISTORY)):
        return None
    size, suffix = (0.01, "%") if monitor.unit == "share" else (1.0, "")
    if monitor.unit == "seconds":
        size, suffix = time_unit([row.value for row in rows])
    times, unusual = [row.at for row in rows], [row for row in rows if not row.low <= row.value <= row.high]
    edges = [(row.low, row.high, row.usual_low, row.usual_high) for row in rows]
    lows, highs, usual_lows, usual_highs = (
        [lower_edge(edge, monitor.unit) / size for edge in line] for line in zip(*edges, strict=True)
    )
    series = [
        Series("Usual", times + times[::-1], usual_highs + usual_lows[::-1], "band"),
        Series("Limits", times, highs, "limit", "muted"),
        Series("Limits", times, lows, "limit", "muted", legend=False),
        Series(what_it_measures(monitor), times, [row.value / size for row in rows], hover=_hovers(rows)),
    ]
    if unusual:
        values = [row.value / size for row in unusual]
        series.append(Series("Anomaly", [row.at for row in unusual], values, "dots", "warn", _hovers(unusual)))
    return Chart(f"{what_it_measures(monitor)} over time, against the usual range", series, suffix, height)


def _hovers(rows: Sequence[Measurement]) -> list[str]:
    return [
        f"{amount(row.value, row.unit)}; usually {between(row.usual_low, row.usual_high, row.unit)}" for row in rows
    ]
