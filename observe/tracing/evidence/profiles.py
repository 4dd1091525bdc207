"""Weighs how the monitors of a table's columns judged what a connection measured."""

from datetime import datetime

from lineage.core.pairs import grouped
from lineage.store.bulk import select
from observe.monitors.models import Anomaly
from observe.tracing.defects import defect_of_column
from observe.tracing.evidence import FAIR, WEAK, Detector, Evidence, Found, Kind, Level
from observe.tracing.history import History, Span, load_spans
from observe.tracing.hypotheses import RANGE_DEFECTS, Hypothesis
from observe.tracing.rows import MeasurementRow, MonitorRow
from observe.tracing.state import TableState

UNUSUAL = Kind("profiles.unusual", "bad", FAIR, "count")
USUAL = Kind("profiles.usual", "clean", FAIR, "count")
USUAL_LOOSELY = Kind("profiles.usual_loosely", "clean", WEAK, "count")  # A live table may have changed again, unseen.

# Each defect shows in these figures of a table as it stands, which then move to this side.
SHOWN_BY = {
    "nulls": (("nulls",), "high"),
    "low": (("min", "mean", "max"), "low"),
    "high": (("min", "mean", "max"), "high"),
    "out_of_range": (("min", "mean", "max"), None),
    "values": (("min", "mean", "max", "distinct"), None),
}


def load_profiles(level: Level, history: History) -> None:
    history.load_by_table(_anomalies, (state.dataset_id for state in level.values()))
    monitors = history.load_by_table(_monitors, (state.dataset_id for state in level.values()))
    spans = (
        (monitors[state.dataset_id][sought.column], state.log.good_at, history.until(state))
        for sought, state in level.items()
        if sought.column in monitors[state.dataset_id]
    )
    history.load(_figures, spans)


def column_figures(sought: Hypothesis, state: TableState, history: History) -> Found:
    for anomaly in history.get(_anomalies, state.dataset_id):
        if (
            (at := anomaly.seen_at or anomaly.at) <= history.until(state)
            and _is_of_new_rows(at, state)
            and _shows(anomaly, sought)
        ):
            yield Evidence(UNUSUAL, sought, anomaly.sentence, {"value": anomaly.actual or 0})
            return
    if not (monitor := history.get(_monitors, state.dataset_id).get(sought.column or "")):
        return
    names, side = SHOWN_BY.get(sought.defect, ((), None))
    rows = history.get(_figures, (monitor, state.log.good_at, history.until(state)))
    figures = [row for row in rows if row.figure in names and _is_of_new_rows(row.at, state)]
    place = f"`{history.dataset(state.dataset_id).name}.{sought.column}`"
    # The anomaly of this table may be named by another of its columns.
    for row in figures:
        if (row.value < row.low and side != "high") or (row.value > row.high and side != "low"):
            numbers = {"value": row.value, "usual_low": row.usual_low, "usual_high": row.usual_high}
            yield Evidence(UNUSUAL, sought, f"A monitor found {place} unusual.", numbers)
            return
    if figures and sought.defect != "values" and all(row.usual_low <= row.value <= row.usual_high for row in figures):
        kind = USUAL_LOOSELY if state.live else USUAL
        yield Evidence(kind, sought, f"The measured figures of {place} were as usual.")


def _shows(anomaly: Anomaly, sought: Hypothesis) -> bool:
    column, defect = defect_of_column(anomaly)
    if sought.defect == "extra":
        return defect in ("extra", "duplicates")
    is_like = sought.defect in ("out_of_range", "values") and defect in (*RANGE_DEFECTS, "values")
    return column in (None, sought.column) and (defect == sought.defect or is_like)


def _is_of_new_rows(at: datetime, state: TableState) -> bool:
    if state.live:
        return state.window.good is None or at > state.window.good.end
    return state.log.current(at) in state.suspects


def _anomalies(dataset_ids: set[int], history: History) -> dict[int, list[Anomaly]]:
    """Rows that lack their children say nothing against their own table."""
    rows = Anomaly.objects.filter(subject__in=dataset_ids).exclude(figure__in=["", "childless"]).order_by("-at", "id")
    found = grouped((one.subject, one) for one in rows)
    return {key: found[key] for key in dataset_ids}


def _monitors(dataset_ids: set[int], history: History) -> dict[int, dict[str, int]]:
    """Gives the id of each column's monitor, unless it judges days, which are of no one version of the table."""
    found = grouped(
        (row.subject, row) for row in select(MonitorRow, "subject", dataset_ids, "kind = 'column' AND unit = ''")
    )
    return {key: {row.column: row.id for row in found[key]} for key in dataset_ids}


def _figures(spans: set[Span], history: History) -> dict[Span, list[MeasurementRow]]:
    return load_spans(MeasurementRow, "monitor_id", spans, 5, "high < 1e299")


DETECTOR = Detector([column_figures], needs=[load_profiles])
