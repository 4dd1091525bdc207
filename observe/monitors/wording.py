"""Puts an anomaly, and the numbers of a monitor, into words. Names stand between backticks."""

from datetime import timedelta

from lineage.events.schemas import ColumnChange
from observe.common.durations import roughly
from observe.common.wording import shorten, stamp
from observe.monitors.baselines.band import lower_edge
from observe.monitors.series import MEASURED, MonitorKey, UnusualStretch


def amount(value: float, unit: str = "") -> str:
    if unit == "seconds":
        return roughly(timedelta(seconds=value))
    if unit == "share":
        return f"{100 * value:.3g}%"
    return f"{round(value):,}" if unit or value == int(value) or abs(value) >= 1000 else f"{value:.4g}"


def between(low: float, high: float, unit: str = "") -> str:
    lowest, highest = amount(lower_edge(low, unit), unit), amount(high, unit)
    return lowest if lowest == highest else f"{lowest} to {highest}"


def _rows(count: float) -> str:
    return f"{amount(count, 'rows')} row{'' if round(count) == 1 else 's'}"


def column_change(change: ColumnChange) -> str:
    if change.after is None:
        return f"the column `{change.name}` is gone"
    return f"`{change.name}` changed from {shorten(change.before or '', 60)} to {shorten(change.after, 60)}"


def sentence(key: MonitorKey, stretch: UnusualStretch, subject: str, reporter: str) -> str:
    """Describes an anomaly. `subject` names its dataset, and `reporter` is the label of its check or else its job."""
    if stretch.band is None:
        more = f"; and {len(stretch.columns) - 3:,} more" if len(stretch.columns) > 3 else ""
        return f"In `{subject}`, {'; '.join(map(column_change, stretch.columns[:3]))}{more}."
    value, usual = stretch.value or 0, between(stretch.band.usual_low, stretch.band.usual_high, stretch.unit)
    match key.kind:
        case "freshness" if key.measure == MEASURED:
            due = f"the next change was expected {usual} later"
            return f"`{subject}` has not changed in the warehouse since {stamp(stretch.good_at)}; {due}."
        case "freshness":
            due = f"the next was expected {usual} later"
            return f"`{subject}` became overdue after its write of {stamp(stretch.good_at)}; {due}."
        case "duration":
            return f"{reporter} took {amount(value, 'seconds')}; it usually takes {usual}."
        case "nulls":
            return f"`{subject}.{key.column}` had {amount(value, stretch.unit)} nulls; it usually has {usual}."
        case "value":
            return f"{reporter} still passes on `{subject}`, but at {amount(value)}; it is usually {usual}."
    band, job = stretch.band, "" if key.check_id else reporter
    return volume_sentence(value, band.usual_low, band.usual_high, stretch.unit, subject, job, "", stretch.when)


def volume_sentence(
    value: float, low: float, high: float, unit: str, table: str, job: str = "", date: str = "", when: str = ""
) -> str:
    """`date` says when the value came, and `when` names the hour or day that it was compared with."""
    usual, usually = between(low, high, unit or "rows"), f"{when} it usually".strip()
    if unit == "growth":
        return (
            f"`{table}` {'shrank' if value < 0 else 'grew'} by {_rows(abs(value))}{date}; {usually} grows by {usual}."
        )
    if job:
        return f"{job} wrote {_rows(value)} to `{table}`{date}; {usually} writes {usual}."
    return f"`{table}` had {_rows(value)}{date}; {usually} has {usual}."
