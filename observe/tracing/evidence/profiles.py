"""The figures that a connection measured of a column, against what their monitors had learned."""

from collections.abc import Iterator
from datetime import datetime

from observe.monitors.keys import MEASURED
from observe.monitors.profiles import statistic_of
from observe.tracing import weights as w
from observe.tracing.history import History
from observe.tracing.hypotheses import Evidence, Hypothesis
from observe.tracing.judged import judged_value
from observe.tracing.state import TableState

# For each defect, these statistics can show it, by moving to this side.
SHOWN_BY = {
    "nulls": (("nulls",), "high"),
    "low": (("min", "mean", "max"), "low"),
    "high": (("min", "mean", "max"), "high"),
    "out_of_range": (("min", "mean", "max"), None),
    "values": (("min", "mean", "max", "distinct"), None),
}


def column_figures(sought: Hypothesis, state: TableState, history: History) -> Iterator[Evidence]:
    statistics, side = SHOWN_BY.get(sought.defect, ((), None))
    judged = [
        judged_value(monitor, row, history)
        for monitor in history.monitors.get(state.dataset_id, ())
        if monitor.column and monitor.column == sought.column and monitor.measure.startswith(MEASURED)
        if statistic_of(monitor.measure) in statistics
        for at, row in history.measurements_of(monitor, state).items()
        if _is_of_new_rows(at, state)
    ]
    place = f"`{history.dataset(state.dataset_id).name}.{sought.column}`" if judged else ""
    if unusual := [one for one in judged if one.anomaly and side in (None, one.anomaly)]:
        sentence = next((one.sentence for one in unusual if one.sentence), f"A monitor found {place} unusual.")
        yield Evidence(w.ANOMALY, sentence, source="count")
    elif judged and sought.defect != "values" and all(min(one.usual) <= one.value <= max(one.usual) for one in judged):
        # A table that no job reports may have changed again between the look and the read.
        weight = w.QUERY_CLEAN_LOOSELY if state.live else w.PROFILE_USUAL
        yield Evidence(weight, f"The measured figures of {place} were as usual.", source="count")


def _is_of_new_rows(at: datetime, state: TableState) -> bool:
    if state.live:
        return state.window.good is None or at > state.window.good.end
    return state.log.current(at) in state.suspects
