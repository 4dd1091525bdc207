"""Row and null counts, against what is usual for them."""

from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from lineage.events.labels.marks import opening
from observe.monitors.baselines.volume import is_growing
from observe.monitors.wording import amount, between
from observe.quality.values import Side
from observe.tracing.evidence import FAIR, STRONG, WEAK, Detector, Evidence, Found, Kind, Level
from observe.tracing.evidence.usual import Comparison, better_of, by_monitor, load_measurements, unusual
from observe.tracing.history import WRITE_DEPTH, History
from observe.tracing.hypotheses import ROW_DEFECTS, Hypothesis, Reading, ReadWindow
from observe.tracing.rows import ObservationRow, Write
from observe.tracing.state import TableState
from observe.tracing.steps import Lead

ROWS_UNUSUAL = Kind("counts.rows_unusual", "bad", FAIR, "count")
ROWS_MOVED = Kind("counts.rows_moved", "bad", WEAK, "count")  # The change is small, and unlike the table's others.
ROWS_USUAL = Kind("counts.rows_usual", "clean", FAIR, "count")
NULLS_UNUSUAL = Kind("counts.nulls_unusual", "bad", STRONG, "count")
NULLS_USUAL = Kind("counts.nulls_usual", "clean", STRONG, "count")

JUMP, LEAST_JUMP = 3, 0.02  # A jump is this many times the largest earlier change, and this share of the table.


class RowCount(NamedTuple):
    compared: Comparison
    sentence: str
    write: Write | None = None
    moved: Side | None = None


def load_counts(level: Level, history: History) -> None:
    history.load(_counts, ((state.dataset_id, history.until(state)) for state in level.values()))


def _counts(keys: set[tuple[int, datetime]], history: History) -> dict[tuple[int, datetime], list[ObservationRow]]:
    """Reads the counts of each table up to a time, newest first."""
    found = history.ahead.latest(ObservationRow, keys, WRITE_DEPTH, "measured")
    # A check may count one batch where a connection counts the whole table, so the two are never compared.
    found = {key: [row for row in rows if row.profile is None] or rows for key, rows in found.items()}
    history.subjects.update(row.subject for rows in found.values() for row in rows)
    return found


def row_count(sought: Hypothesis, state: TableState, history: History) -> Found:
    if sought.defect not in ROW_DEFECTS or not (counts := _row_counts(state, history)):
        return
    side = "low" if sought.defect == "lost" else "high"
    if odd := [count for count in counts if count.compared.side == side]:
        writes = [count.write for count in odd if count.write in state.suspects and count.write]
        window = _around(writes, state) if writes and len(state.suspects) > 1 else None
        yield Evidence(ROWS_UNUSUAL, sought, odd[0].sentence, odd[0].compared.numbers, narrows_to=window)
    elif moved := [count for count in counts if count.moved == side]:
        yield Evidence(ROWS_MOVED, sought, moved[0].sentence, moved[0].compared.numbers)
    elif all(len(count.compared.usual) > 1 and count.compared.leaning != side for count in counts):
        yield Evidence(ROWS_USUAL, sought, counts[-1].sentence, counts[-1].compared.numbers)


def null_count(sought: Hypothesis, state: TableState, history: History) -> Found:
    found = _nulls(sought, state, history) if sought.defect == "nulls" else None
    if found and (found.kind is NULLS_UNUSUAL or _last_version_shows_all(state)):
        yield found


def narrowings(sought: Hypothesis, state: TableState, history: History) -> Iterator[Lead]:
    """An unusual count may show the defect that a vague hypothesis stands for."""
    if not sought.vague or sought.defect == "blocked":
        return
    if sought.defect == "unknown" and sought.column is None:
        for side in sorted({count.compared.side or count.moved or "" for count in _row_counts(state, history)} - {""}):
            yield Hypothesis(sought.table, None, "lost" if side == "low" else "extra"), ("narrowed_from_vague",)
    now, _ = measurements(state, history)
    if now and sought.defect in ("unknown", "nulls"):
        for column in [sought.column] if sought.column else now.null_counts or ():
            narrower = Hypothesis(sought.table, column, "nulls")
            if (found := _nulls(narrower, state, history)) and found.kind is NULLS_UNUSUAL:
                yield narrower, ("narrowed" if sought.column else "narrowed_from_vague",)


def _around(writes: list[Write], state: TableState) -> ReadWindow:
    """Gives the window that holds just these writes and any between them."""
    before = state.log.between(None, writes[0].at)[-2:-1]
    good = Reading(before[0].at, before[0].at) if before else state.window.good
    return ReadWindow(tuple(Reading(write.at, write.at, certain=state.suspects[write]) for write in writes), good)


def _row_counts(state: TableState, history: History) -> list[RowCount]:
    """Lists the counts that the suspect writes reported, or else the count that a check measured."""
    counts = [count for write in state.suspects for count in _written(write, state, history)]
    if counts or not _last_version_shows_all(state):
        return counts
    now, earlier = measurements(state, history)
    if now is None or now.row_count is None:
        return []
    # A monitor judges the growth from each measurement to the next, so all of those since the data was good count.
    rows = history.get(_counts, (state.dataset_id, history.until(state)))
    since = [row for row in reversed(rows) if earlier[0].at < row.at <= now.at] if earlier else [now]
    compared = [found for row in since if (found := by_monitor(state, history, row.at, "volume"))]
    compared = [found for found in compared if found.unit == "growth"] or compared[-1:]
    if usual := [float(row.row_count) for row in reversed(earlier) if row.row_count is not None]:
        steps = [step * len(since) for step in _growths(usual)]
        growth = Comparison(now.row_count - usual[-1], steps, "growth")
        plain = growth if is_growing(usual) else Comparison(now.row_count, usual)
        compared = [better_of(found, plain) for found in compared] or [plain]
    return [RowCount(found, found.as_count(history.dataset(state.dataset_id).name)) for found in compared]


def _written(write: Write, state: TableState, history: History) -> list[RowCount]:
    if write.row_count is None:
        return []
    plain = _against_earlier_writes(write, state)
    monitored = {one: by_monitor(state, history, one.at, "volume", one.job_id) for one in plain or [write]}
    found = {one: own for one, own in monitored.items() if own}
    found = {one: better_of(found.get(one), own) for one, own in plain.items()} or found
    table, job = history.dataset(state.dataset_id).name, opening(history.job(write.job_id))
    is_dated = len(state.suspects) > 1 or len(found) > 1
    is_whole = state.log.mode(write) == "replace" and state.new_writes == [write]
    moved = _moved(plain[write]) if is_whole and write in plain else None
    return [
        RowCount(own, own.as_count(table, job, one.at if is_dated else None), one, moved) for one, own in found.items()
    ]


def _moved(size: Comparison) -> Side | None:
    """Tells whether a rebuilt table shrank although it never had, or grew by far more than it ever had."""
    growths, change = _growths(size.usual), size.value - size.usual[-1]
    if size.unit or len(growths) < 2:
        return None
    if change < 0 <= min(growths):
        return "low"
    return "high" if change > max(JUMP * max(map(abs, growths)), LEAST_JUMP * size.usual[-1]) else None


def _against_earlier_writes(write: Write, state: TableState) -> dict[Write, Comparison]:
    # A full refresh writes far more rows than an ordinary run, so only writes of one mode are compared.
    log, mode = state.log, state.log.mode(write)
    recent = set(log.recent[write.job_id])
    good = [one for one in state.baseline(write) if one not in recent or log.mode(one) == mode]
    usual = [float(one.row_count) for one in good if one.row_count is not None]
    if write.row_count is None or not usual or not any(one in recent for one in good):
        return {}
    if mode not in ("replace", "") or not is_growing(usual):
        return {write: Comparison(write.row_count, usual)}
    # The growth of a table that is rebuilt shows in each version, also in those that have been replaced since.
    versions = [one for one in state.new_writes if one.job_id == write.job_id and one.at <= write.at]
    sizes = {one: float(one.row_count) for one in versions if one.row_count is not None}
    growths = zip(sizes, _growths([usual[-1], *sizes.values()]), strict=True)
    return {one: Comparison(growth, _growths(usual), "growth") for one, growth in growths}


def _growths(sizes: list[float]) -> list[float]:
    return [later - earlier for earlier, later in pairwise(sizes)]


def _last_version_shows_all(state: TableState) -> bool:
    """Tells whether a measurement of the last version covers everything that the readings saw."""
    return len(state.window.readings) == 1 or state.keeps_rows


def _nulls(sought: Hypothesis, state: TableState, history: History) -> Evidence | None:
    (now, earlier), column = measurements(state, history), sought.column
    if not now or not column or column not in (now.null_counts or ()):
        return None
    place = f"`{history.dataset(state.dataset_id).name}.{column}`"
    if found := by_monitor(state, history, now.at, "nulls", column=column):
        usual = between(found.usual[0], found.usual[-1], found.unit)
        sentence = found.sentence or f"{place} had {amount(found.value, found.unit)} nulls; it usually has {usual}."
        kind = NULLS_UNUSUAL if found.value > 0 and found.side == "high" else NULLS_USUAL
        return Evidence(kind, sought, sentence, found.numbers)
    counted = [
        (row.null_counts[column], row.row_count)
        for row in (now, *earlier)
        if row.null_counts and column in row.null_counts
    ]
    if counted[0][0] and len(counted) == 1:
        return None
    # Shares are compared where every row count is known, so that a table that merely grew does not stand out.
    by_share = all(rows for _, rows in counted)
    shares = [nulls / ((by_share and rows) or 1) for nulls, rows in counted]
    count, *others = (float(nulls) for nulls, _ in counted)
    usual = f"; it usually has {between(min(others), max(others))}" if others else ""
    kind = NULLS_UNUSUAL if count > 0 and unusual(shares[0], shares[1:]) == "high" else NULLS_USUAL
    return Evidence(kind, sought, f"{place} had {amount(count)} nulls{usual}.", {"value": count})


def measurements(state: TableState, history: History) -> tuple[ObservationRow | None, list[ObservationRow]]:
    """Finds the measurement of the last version that was read, and the measurements from when the data was good."""
    rows = history.get(_counts, (state.dataset_id, history.until(state)))
    read, good = state.window.last, state.window.good
    if not rows:
        return None, []
    if state.live or state.write is None:
        current = [row for row in rows if (row.at > good.end if good else row.at >= read.start)]
    else:
        current = [row for row in rows if row.at >= state.write.at and state.log.current(row.at) == state.write]
    changed_at = state.new_writes[0].at if state.new_writes and not state.live else None
    earlier = [row for row in rows if good and (row.at < changed_at if changed_at else row.at <= good.end)]
    return min(current, key=lambda row: abs(row.at - read.start), default=None), earlier


DETECTOR = Detector([row_count, null_count], needs=[load_counts, load_measurements], narrowers=[narrowings])
