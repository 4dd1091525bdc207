"""The chart of a monitor: its values, their usual range, the limits of its band, and its anomalies."""

from collections.abc import Container, Sequence
from datetime import datetime

from observe.monitors.baselines.band import lower_edge
from observe.monitors.columns.wording import figure_text
from observe.monitors.models import Measurement, Monitor
from observe.monitors.queries import recent_measurements
from observe.monitors.series import LARGEST, MEASURED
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
    rows = recent_measurements(monitor, HISTORY)
    unusual = {row.at for row in rows if not row.low <= row.value <= row.high}
    return history_chart(what_it_measures(monitor), rows, unusual, height)


def history_chart(name: str, rows: Sequence[Measurement], unusual: Container[datetime], height: int) -> Chart | None:
    """`rows` are in one unit, oldest first. A value from before its monitor had learned has no band."""
    if not rows:
        return None
    unit = rows[-1].unit
    size, suffix = (0.01, "%") if unit == "share" else (1.0, " h" * (unit == "hour"))
    if unit == "seconds":
        size, suffix = time_unit([row.value for row in rows])
    judged, series = [row for row in rows if _is_judged(row)], []
    if times := [row.at for row in judged]:
        edges = [(row.low, row.high, row.usual_low, row.usual_high) for row in judged]
        lows, highs, usual_lows, usual_highs = (
            [lower_edge(edge, unit) / size if abs(edge) < LARGEST else None for edge in line]
            for line in zip(*edges, strict=True)
        )
        series = [
            Series("Usual", times + times[::-1], usual_highs + usual_lows[::-1], "band"),
            Series("Limits", times, highs, "limit", "muted"),
            Series("Limits", times, lows, "limit", "muted", legend=False),
        ]
    series.append(Series(name, [row.at for row in rows], [row.value / size for row in rows], hover=_hovers(rows)))
    if marked := [row for row in rows if row.at in unusual]:
        values = [row.value / size for row in marked]
        series.append(Series("Anomaly", [row.at for row in marked], values, "dots", "warn", _hovers(marked)))
    return Chart(f"{name} over time, against the usual range", series, suffix, height)


def _is_judged(row: Measurement) -> bool:
    return row.low > -LARGEST or row.high < LARGEST


def _hovers(rows: Sequence[Measurement]) -> list[str]:
    return [_hover(row) for row in rows]


def _hover(row: Measurement) -> str:
    if not row.figure:
        return f"{amount(row.value, row.unit)}; usually {between(row.usual_low, row.usual_high, row.unit)}"
    usual = dict.fromkeys(
        figure_text(row.figure, lower_edge(edge, row.unit)) for edge in (row.usual_low, row.usual_high)
    )
    return figure_text(row.figure, row.value) + f"; usually {' to '.join(usual)}" * _is_judged(row)
