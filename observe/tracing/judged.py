"""A value beside what is usual for it, which its monitor says. While that still learns, the earlier values do."""

from datetime import datetime
from typing import NamedTuple

from observe.common.wording import stamp
from observe.monitors.baselines.band import lower_edge
from observe.monitors.wording import volume_sentence
from observe.quality.values import Side
from observe.tracing.history import History
from observe.tracing.measures import beyond, unusual
from observe.tracing.rows import MeasurementRow, MonitorRow
from observe.tracing.state import TableState


class Judged(NamedTuple):
    value: float
    usual: list[float]
    unit: str = ""
    anomaly: Side | None = None  # The monitor found it unusual on this side.
    sentence: str = ""  # This is the anomaly's own, where the value began one.

    @property
    def side(self) -> Side | None:
        """Once something has failed, less is needed to call a value unusual than to raise an alarm about it."""
        return self.anomaly or unusual(self.value, self.usual)

    @property
    def beyond(self) -> Side | None:
        return self.anomaly or beyond(self.value, self.usual)


def by_monitor(
    state: TableState,
    history: History,
    at: datetime,
    kind: str,
    job_id: int | None = None,
    check_id: int | None = None,
    column: str = "",
) -> Judged | None:
    """Finds how a monitor of this table judged the value of this time."""
    for monitor in history.monitors.get(state.dataset_id, ()):
        is_sought = monitor.check_id == check_id if check_id else monitor[2:6] == (kind, job_id, None, column)
        if is_sought and (row := history.measurements_of(monitor, state).get(at)):
            return judged_value(monitor, row, history)
    return None


def better_of(monitored: Judged | None, plain: Judged) -> Judged:
    """A monitor decides where it found the value unusual, or usual for its hour and day.

    A value between the two is compared with the earlier values, since a monitor's band is wide enough to page by.
    """
    is_decided = monitored and (monitored.anomaly or min(monitored.usual) <= monitored.value <= max(monitored.usual))
    return monitored if monitored and is_decided else plain


def count_sentence(judged: Judged, table: str, job: str = "", at: datetime | None = None) -> str:
    return judged.sentence or volume_sentence(
        judged.value, min(judged.usual), max(judged.usual), judged.unit, table, job, f" on {stamp(at)}" if at else ""
    )


def judged_value(monitor: MonitorRow, row: MeasurementRow, history: History) -> Judged:
    anomaly: Side | None = "low" if row.value < row.low else "high" if row.value > row.high else None
    usual = [
        lower_edge(row.usual_low, row.unit),
        (row.usual_low + row.usual_high) / 2,
        row.usual_high,
    ]
    usual = [float(round(value)) for value in usual] if monitor.kind == "volume" else usual
    return Judged(row.value, usual, row.unit, anomaly, history.anomaly_sentence(monitor, row.at) if anomaly else "")
