"""Row and null counts, against their own history."""

from collections.abc import Iterator
from typing import Any

from observe.tracing import weights as w
from observe.tracing.history import History, Version
from observe.tracing.leads import ROW_DEFECTS, Finding, Lead
from observe.tracing.measures import beyond, shown, shown_range, unusual


def row_count(lead: Lead, version: Version, history: History) -> Iterator[Finding]:
    if lead.defect in ROW_DEFECTS and (counted := _rows(version, history)):
        (count, usual, sentence), side = counted, "low" if lead.defect == "lost" else "high"
        if unusual(count, usual) == side:
            yield Finding(w.ROWS_UNUSUAL, sentence)
        elif len(usual) > 1 and beyond(count, usual) != side:
            yield Finding(w.ROWS_USUAL[lead.defect], sentence)


def null_count(lead: Lead, version: Version, history: History) -> Iterator[Finding]:
    if lead.defect == "nulls" and lead.column and (counted := _nulls(lead.column, version, history)):
        risen, sentence = counted
        yield Finding(w.NULLS_UNUSUAL if risen else w.NULLS_USUAL, sentence)


def narrowings(lead: Lead, version: Version, history: History) -> Iterator[tuple[Lead, float]]:
    """An unusual count may be the trouble that a vague lead is after."""
    if not lead.vague or lead.defect == "blocked":
        return
    if (
        lead.defect == "unknown"
        and lead.column is None
        and (counted := _rows(version, history))
        and (side := unusual(*counted[:2]))
    ):
        yield Lead(lead.place, None, "lost" if side == "low" else "extra"), w.NARROWED_FROM_VAGUE
    now, _ = _measurements(version, history)
    if now and lead.defect in ("unknown", "nulls"):
        for column in [lead.column] if lead.column else now.null_counts or ():
            if (nulls := _nulls(column, version, history)) and nulls[0]:
                yield Lead(lead.place, column, "nulls"), w.NARROWED if lead.column else w.NARROWED_FROM_VAGUE


def _rows(version: Version, history: History) -> tuple[float, list[float], str] | None:
    """The count, the counts from when the data was good, and a sentence."""
    write = version.write
    if write and not version.unchanged and write.row_count is not None:
        usual = [float(row.row_count) for row in version.before(write) if row.row_count is not None]
        if usual:
            job = history.job(write.job_id).name
            sentence = f"`{job}` wrote {shown(write.row_count)} rows; it usually writes {shown_range(usual)}."
            return write.row_count, usual, sentence
    now, earlier = _measurements(version, history)
    usual = [float(row.row_count) for row in earlier if row.row_count is not None]
    if now and now.row_count is not None and usual:
        table = history.dataset(version.place.dataset_id).name
        sentence = f"`{table}` had {shown(now.row_count)} rows; it usually has {shown_range(usual)}."
        return now.row_count, usual, sentence
    return None


def _nulls(column: str, version: Version, history: History) -> tuple[bool, str] | None:
    now, earlier = _measurements(version, history)
    if not now or column not in (now.null_counts or ()):
        return None
    count = now.null_counts[column]
    earlier = [row for row in earlier if column in (row.null_counts or ())]
    if count and not earlier:
        return None
    # As shares where every row count is known, so that a table that merely grew does not stand out.
    by_share = all(row.row_count for row in (now, *earlier))
    shares = [row.null_counts[column] / (row.row_count if by_share else 1) for row in (now, *earlier)]
    usual = f"; it usually has {shown_range([row.null_counts[column] for row in earlier])}" if earlier else ""
    table = history.dataset(version.place.dataset_id).name
    risen = count > 0 and unusual(shares[0], shares[1:]) == "high"
    return risen, f"`{table}.{column}` had {shown(count)} nulls{usual}."


def _measurements(version: Version, history: History) -> tuple[Any, list[Any]]:
    """The one of this version, and those from when the data was good."""
    rows, (_, read, good) = history.metrics[version.place.dataset_id, version.until], version.place
    if not rows:
        return None, []
    began = (good.end if good else read.start) if version.live else version.write.at
    current = [row for row in rows if row.at >= began and not (version.live and good and row.at <= good.end)]
    later = [row.at for row in version.writes if good and row.at > good.start and not version.live]
    earlier = [row for row in rows if good and (row.at < min(later) if later else row.at <= good.end)]
    return min(current, key=lambda row: abs(row.at - read.start), default=None), earlier
