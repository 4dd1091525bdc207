"""A small source table whose rows changed in an unusual way, in something that the failure depends on."""

from collections.abc import Callable
from datetime import datetime

from lineage.events.row_changes import RowChanges
from observe.common.wording import counted, stamp
from observe.monitors.lookups import SeenChanges, added, changes_before, were
from observe.tracing.evidence import FAIR, STRONG, Detector, Evidence, Found, Kind, Level
from observe.tracing.history import History
from observe.tracing.hypotheses import Hypothesis
from observe.tracing.state import TableState

COLUMN = Kind("lookups.column", "bad_data", STRONG, "count", act="")  # The column that is sought changed.
ROWS = COLUMN._replace(name="lookups.rows")  # Rows went or were repeated, as the defect that is sought implies.
NEARBY = COLUMN._replace(name="lookups.nearby", strength=FAIR)  # The same happened, and the defect is not known.
LEAST_OVERLAP = 0.1
USUAL_AFTER = 2  # A kind of change that came this often while the data was good is usual,
UNUSUAL_RATIO = 3  # unless it now touches more than this many times as many rows.

# A sort of change has a kind, counts the rows that it touched, and puts them into words.
Sort = tuple[Kind, Callable[[RowChanges], int], Callable[[RowChanges], str]]
REMOVED: Sort = (ROWS, lambda one: one.removed, lambda one: were(one.removed, "removed"))
REPEATED: Sort = (ROWS, lambda one: one.repeated, added)


def load_changes(level: Level, history: History) -> None:
    history.load(_changes, ((state.dataset_id, history.until(state)) for state in level.values() if _is_source(state)))


def _changes(keys: set[tuple[int, datetime]], history: History) -> dict[tuple[int, datetime], list[SeenChanges]]:
    found = changes_before(keys)
    history.subjects.update(one.subject for seen in found.values() for one in seen)
    return found


def changed_rows(sought: Hypothesis, state: TableState, history: History) -> Found:
    if not (_is_source(state) and (good := state.window.good)):
        return
    earlier, found = list[RowChanges](), []
    for at, _, changes in reversed(history.get(_changes, (state.dataset_id, history.until(state)))):
        # A change belongs to the write that came between the two measurements. With no such write, it was unreported.
        write = state.log.current(at)
        write = write if write and write.at > changes.since else None
        if not (write in state.new_writes if write else overlaps(changes.since, at, good.start, state.window.last.end)):
            earlier += [changes] if changes.since < good.start else []
            continue
        for kind, count, words in _sorts(sought, changes):
            if is_unusual(count(changes), list(map(count, earlier))):
                table = history.dataset(state.dataset_id).name
                sentence = f"In `{table}`, {words(changes)} between {stamp(changes.since)} and {stamp(at)}."
                found.append(Evidence(kind, sought, sentence, {"rows": count(changes)}, write=write))
    yield found


def is_unusual(rows: int, earlier: list[int]) -> bool:
    """`earlier` counts the rows that each earlier measurement found to be touched in the same way."""
    usual = list(filter(None, earlier))
    return rows > (UNUSUAL_RATIO * max(usual) if len(usual) >= USUAL_AFTER else 0)


def overlaps(since: datetime, at: datetime, good_at: datetime, bad_at: datetime) -> bool:
    """Tells whether a change between two measurements is likely to have come between the good and the bad reading."""
    return min(at, bad_at) - max(since, good_at) > LEAST_OVERLAP * min(at - since, bad_at - good_at)


def _is_source(state: TableState) -> bool:
    """A table that is built from others changes whenever they do, which is no reason to blame it."""
    return not any(branch.lineage.inputs for branch in state.branches)


def _sorts(sought: Hypothesis, changes: RowChanges) -> list[Sort]:
    """Lists the sorts of change that can explain the defect. A change to any other column explains nothing."""
    column, sorts = sought.column, list[Sort]()
    if sought.defect in ("stale", "blocked", "broken", "altered"):
        return []
    if column:
        rows = changes.columns.get(column, 0)
        words = f"`{column}` changed in {counted(rows, 'row')}"
        sorts.append((COLUMN, lambda one: one.columns.get(column, 0), lambda one: words))
    on_rows = column is None or column in changes.key
    if sought.defect == "lost":
        sorts.append(REMOVED)
    elif sought.defect == "extra" or (sought.defect == "duplicates" and on_rows):
        sorts.append(REPEATED)
    elif sought.defect == "unknown" and on_rows:
        sorts += [(NEARBY, *sort[1:]) for sort in (REMOVED, REPEATED)]
    return sorts


DETECTOR = Detector([changed_rows], needs=[load_changes])
