"""A column that was dropped, or that changed its type. A new column harms nothing."""

from collections.abc import Iterator
from datetime import datetime

from lineage.events.datasets import column_key
from lineage.events.schemas import DEFINING_MODES, ColumnChange, Report, as_partial, compare
from lineage.store.models.history import STATED
from observe.monitors.wording import column_change
from observe.tracing.evidence import FAIR, STRONG, Detector, Evidence, Found, Kind, Level
from observe.tracing.history import DEPTH, History
from observe.tracing.hypotheses import Hypothesis, Reading
from observe.tracing.rows import ObservationRow, Write
from observe.tracing.state import TableState

COLUMN = Kind("schemas.column", "schema_change", STRONG)
NEARBY = Kind("schemas.nearby", "schema_change", FAIR)  # The trace does not know which column matters.
ALREADY_CHANGED = Kind("schemas.already_changed", "bad", FAIR)


def load_schemas(level: Level, history: History) -> None:
    reads = [(one.dataset_id, read) for one in level.values() for read in (one.window.last, one.window.good)]
    history.load(_seen, ((key, read.end) for key, read in reads if read))


def _seen(keys: set[tuple[int, datetime]], history: History) -> dict[tuple[int, datetime], list[ObservationRow]]:
    """Reads the schemas that the readers of each table saw up to a time."""
    found = history.ahead.latest(ObservationRow, keys, DEPTH, "schema_id IS NOT NULL")
    history.catalog.load_schemas(row.schema_id for rows in found.values() for row in rows)
    history.subjects.update(row.subject for rows in found.values() for row in rows)
    return found


def changes(sought: Hypothesis, state: TableState, history: History) -> Found:
    good, is_of_rows = sought.table.window.good, sought.column is None and sought.defect in ("lost", "extra", "stale")
    if good is None or sought.defect == "blocked" or is_of_rows:
        return
    for differences, write in _differences(sought, state, good, history):
        named = [one for one in differences if one.before is not None and sought.column in (None, column_key(one.name))]
        if named:
            # The run that changed it is the first with the new schema, even if later runs replaced its rows.
            first = write and next(one for one in state.new_writes if one.schema_id == write.schema_id)
            sentence = f"In `{history.dataset(state.dataset_id).name}`, {'; '.join(map(column_change, named[:3]))}."
            yield Evidence(COLUMN if sought.column else NEARBY, sought, sentence, write=first, columns=(*differences,))
            if sought.column:
                yield Evidence(ALREADY_CHANGED, sought)
            return


def _differences(
    sought: Hypothesis, state: TableState, good: Reading, history: History
) -> Iterator[tuple[list[ColumnChange], Write | None]]:
    """Compares the schemas since the good reading with earlier ones. Each comes with its write, if it has one.

    A job may report only the columns that it uses. So a column is missing only if the same source reported it before,
    or if the later schema defines the table.
    """
    schemas, good_write = history.catalog.schemas, state.log.current(good.start)
    earlier = _reports(state, good_write, good, history)
    later = _reports(state, state.write, sought.table.window.last, history)
    stated = earlier.get(STATED)
    baseline = stated or next((earlier[key] for key in later if key in earlier), None)
    own = {write.job_id: schemas[write.schema_id] for write in state.good_writes if write.schema_id in schemas}

    def since_good(report: Report) -> list[ColumnChange]:
        if baseline is None or report == baseline:
            return []
        if report.defines or report.source == baseline.source:
            return compare(baseline.schema, report.schema)
        if report.source in own:
            return compare(own[report.source], report.schema)
        return compare(baseline.schema, as_partial(report.schema))

    # A change that was undone since may have left its mark downstream, so every version that was read is compared.
    for write in state.suspects:
        if report := _report_of(write, state, history):
            yield since_good(report), write
    if STATED in later and stated:
        yield since_good(later[STATED]), None
    by_writers = [one for one in (stated, later.get(STATED)) if one and not one.schema.partial]
    if not any(one.defines for one in by_writers):
        for key in (key for key in later if key in earlier and key != STATED):
            if found := compare(earlier[key].schema, later[key].schema):
                written = {column_key(column.name) for one in by_writers for column in one.schema.columns}
                yield [one for one in found if column_key(one.name) not in written], None


def _report_of(write: Write, state: TableState, history: History) -> Report | None:
    if not (schema := history.catalog.schemas.get(write.schema_id or 0)):
        return None
    return Report(write.at, schema, write.job_id, state.log.mode(write) in DEFINING_MODES)


def _reports(state: TableState, write: Write | None, reading: Reading, history: History) -> dict[int, Report]:
    """Gives the latest schema from each catalogue, best first. The write's is under `STATED`."""
    seen, successor = history.get(_seen, (state.dataset_id, reading.end)), state.successor
    schemas = history.catalog.schemas
    reports = [
        (row.catalogue, Report(row.at, schemas[row.schema_id], row.catalogue, row.catalogue == STATED))
        for row in seen
        if row.schema_id in schemas and (not successor or row.at < successor.at)
    ]
    reports += [(STATED, report)] if write and (report := _report_of(write, state, history)) else []
    reports.sort(key=lambda one: (not one[1].schema.partial, one[0] == STATED, one[1].at, one[0]), reverse=True)
    found: dict[int, Report] = {}
    for catalogue, report in reports:
        found.setdefault(catalogue, report)
    return found


DETECTOR = Detector([changes], needs=[load_schemas])
