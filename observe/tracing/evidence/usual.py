"""Compares a value with its monitor's band, or with recent values while the monitor is learning."""

from datetime import datetime
from statistics import median
from typing import NamedTuple

from lineage.store.bulk import select
from observe.common.wording import stamp
from observe.monitors.baselines.band import lower_edge
from observe.monitors.wording import volume_sentence
from observe.quality.values import Side
from observe.tracing.evidence import Level
from observe.tracing.history import History, Span, load_spans
from observe.tracing.rows import AnomalySentenceRow, MeasurementRow, MonitorRow
from observe.tracing.state import TableState


def unusual(value: float, earlier: list[float]) -> Side | None:
    """A value is unusual if it lies outside the earlier values' range by about the width of that range."""
    low, high, middle = min(earlier), max(earlier), abs(median(earlier))
    width = min(high - low, 0.35 * middle) if low > 0 else high - low
    margin = max(width, middle * (0.08 if len(earlier) > 2 else 0.25))
    return _side(value, low - margin, high + margin)


def _side(value: float, low: float, high: float) -> Side | None:
    return "low" if value < low else "high" if value > high else None


class Comparison(NamedTuple):
    value: float
    usual: list[float]
    unit: str = ""
    anomaly: Side | None = None  # The monitor found the value unusual on this side.
    sentence: str = ""  # If an anomaly began with this value, this is the anomaly's sentence.
    recent: "Comparison | None" = None  # This compares the value with recent values, where the monitor cannot decide.

    @property
    def is_usual(self) -> bool:
        return min(self.usual) <= self.value <= max(self.usual)

    @property
    def side(self) -> Side | None:
        """The side on which the value is unusual. Less is needed to explain a failure than to raise an alarm."""
        return self._if_outside(self.recent.side) if self.recent else self.anomaly or unusual(self.value, self.usual)

    @property
    def leaning(self) -> Side | None:
        """The side on which the value is too far out to show that the data was good, even if it is not unusual."""
        if self.recent:
            return self._if_outside(self.recent.leaning)
        low, high = min(self.usual), max(self.usual)
        return self.anomaly or _side(self.value, low - (high - low) / 3, high + (high - low) / 3)

    @property
    def numbers(self) -> dict[str, float]:
        return {"value": self.value, "usual_low": min(self.usual), "usual_high": max(self.usual)}

    def as_count(self, table: str, job: str = "", at: datetime | None = None) -> str:
        low, high, when = min(self.usual), max(self.usual), f" on {stamp(at)}" if at else ""
        return self.sentence or volume_sentence(self.value, low, high, self.unit, table, job, when)

    def _if_outside(self, side: Side | None) -> Side | None:
        return side if side == _side(self.value, min(self.usual), max(self.usual)) else None


def better_of(monitored: Comparison | None, plain: Comparison) -> Comparison:
    """Prefers the monitor's comparison, so that a trace quotes the same usual range as the monitor's page.

    A monitor's band is wide, so that it seldom alerts. Recent values decide on a value between the usual range and the
    edge of the band.
    """
    if monitored is None:
        return plain
    return monitored if monitored.anomaly or monitored.is_usual else monitored._replace(recent=plain)


def load_measurements(level: Level, history: History) -> None:
    """Loads how the monitors of these tables judged the values since the data was good."""
    monitors = history.load_by_table(_monitors, (state.dataset_id for state in level.values()))
    watched = ((one, state) for state in level.values() for one in monitors[state.dataset_id])
    history.load(_measurements, ((one.id, state.log.good_at, history.until(state)) for one, state in watched))


def monitors_of(state: TableState, history: History) -> list[MonitorRow]:
    return history.get(_monitors, state.dataset_id)


def measurements_of(monitor: MonitorRow, state: TableState, history: History) -> dict[datetime, MeasurementRow]:
    return history.get(_measurements, (monitor.id, state.log.good_at, history.until(state)))


def by_monitor(
    state: TableState, history: History, at: datetime, kind: str, owner: int | None = None, column: str = ""
) -> Comparison | None:
    """Finds how a monitor judged the value of this time. `owner` is the check or job that reported the value."""
    for monitor in monitors_of(state, history):
        is_count = (monitor.kind, monitor.job_id, monitor.check_id, monitor.column) == (kind, owner, None, column)
        is_sought = monitor.check_id == owner if kind == "value" else is_count
        if is_sought and (row := measurements_of(monitor, state, history).get(at)):
            return compare(monitor, row, history)
    return None


def compare(monitor: MonitorRow, row: MeasurementRow, history: History) -> Comparison:
    anomaly = _side(row.value, row.low, row.high)
    usual = [lower_edge(row.usual_low, row.unit), (row.usual_low + row.usual_high) / 2, row.usual_high]
    usual = [float(round(value)) for value in usual] if monitor.kind == "volume" else usual
    anomalies = history.get(_anomalies, monitor.subject) if anomaly else []
    sentence = next((one.sentence for one in anomalies if (one.monitor_id, one.at) == (monitor.id, row.at)), "")
    return Comparison(row.value, usual, row.unit, anomaly, sentence)


def _monitors(dataset_ids: set[int], history: History) -> dict[int, list[MonitorRow]]:
    found: dict[int, list[MonitorRow]] = {key: [] for key in dataset_ids}
    for monitor in sorted(select(MonitorRow, "subject", dataset_ids, "kind IN ('volume', 'nulls', 'value')")):
        found[monitor.subject].append(monitor)
    return found


def _measurements(spans: set[Span], history: History) -> dict[Span, dict[datetime, MeasurementRow]]:
    found = load_spans(MeasurementRow, "monitor_id", spans, 1, "TRUE")
    return {span: {row.at: row for row in rows} for span, rows in found.items()}


def _anomalies(dataset_ids: set[int], history: History) -> dict[int, list[AnomalySentenceRow]]:
    return {key: select(AnomalySentenceRow, "subject", [key]) for key in dataset_ids}
