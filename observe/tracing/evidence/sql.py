"""A job whose code changed, or a job that had never written the table, among the writes whose rows were read."""

from collections.abc import Iterator

from lineage.dbt.code import edited_parts, is_unedited
from lineage.events.facts import Recipe
from lineage.events.labels.marks import opening, words
from lineage.events.values import EARLIEST
from lineage.graph.write_lineage import WriteLineage
from lineage.sql.analysis import analyse
from lineage.sql.flow import Flow
from lineage.store.bulk import select
from lineage.store.rows import EdgeRow
from observe.common.wording import stamp
from observe.tracing.evidence import FAIR, STRONG, WEAK, Detector, Evidence, Found, Kind, unless
from observe.tracing.history import History
from observe.tracing.hypotheses import RANGE_DEFECTS, ROW_DEFECTS, Defect, Hypothesis, Reading, ReadWindow, TableRead
from observe.tracing.recompiled import lost_inputs
from observe.tracing.rows import RunRow, Write
from observe.tracing.state import TableState
from observe.tracing.steps import Lead, Step
from observe.tracing.wording import listed
from observe.tracing.writes import KEEPS_ROWS

COLUMN = Kind("sql.column", "code_change", STRONG)  # The edit is where the SQL computes the column.
ROWS = Kind("sql.rows", "code_change", STRONG)  # The edit is where the SQL decides the rows.
UNPARSED = Kind("sql.unparsed", "code_change", FAIR)
NEARBY = Kind("sql.nearby", "code_change", FAIR)  # The edit could matter, but is not where the defect is sought.
ROUNDING = Kind("sql.rounding", "code_change", WEAK)
NULLED = Kind("sql.nulled", "code_change", WEAK)  # The SQL has a null where it read a column.
RECOMPILED = Kind("sql.recompiled", "bad", WEAK)  # The SQL was compiled without a column that it used to read.
NEW_WRITER = Kind("sql.new_writer", "bad_data", FAIR, "run", act="A one-off run of")
DIFFERS = NEW_WRITER._replace(name="sql.new_writer_differs", says="code_change", strength=STRONG)
FITS = NEW_WRITER._replace(name="sql.new_writer_fits", strength=STRONG)  # The job appended, or set the column.
ALIKE = NEW_WRITER._replace(name="sql.new_writer_alike", strength=WEAK)  # The job's SQL is like the usual SQL.
ELSEWHERE = NEW_WRITER._replace(name="sql.new_writer_elsewhere", strength=WEAK)  # The job updated other columns.

ROW_PARTS = {"joins": "joins", "outer_joins": "joins", "filters": "filters", "grouping": "grouping"}
Change = tuple[Kind, str]  # The words complete "The SQL of the job changed".


def edits(sought: Hypothesis, state: TableState, history: History) -> Found:
    log, found = state.log, []
    for before, write, (kind, what, diff) in _changes(sought, state, history):
        first, previous, undone = _deployment(write, state)
        source, job = (
            "SQL" if log.sql(before) and log.sql(write) else "column lineage",
            words(history.job(write.job_id)),
        )
        old, new = (log.catalog.recipe(one.recipe_id).code for one in (before, write))
        sentence = f"The {source} of {job} changed{what}. {edited_parts(old, new)}".rstrip()
        if lost := lost_inputs(before, write, log):
            names = listed([f"`{history.dataset(key).name}.{column}`" for key, column in lost.columns])
            yield Evidence(RECOMPILED, sought, f"The SQL of {job} no longer reads {names}{lost.clause}.")
            if lost.is_unedited:
                continue
            kind = NULLED if lost.is_nulled else kind
        kind = NEARBY if kind.strength == STRONG and is_unedited(old, new) else kind
        if undone:
            sentence += f" That version first ran on {stamp(first.at)}, and was replaced on {stamp(undone.at)}."
        doubts, between = unless(_reached_the_failure(write, state)), ((previous or before).at, first.at)
        found.append(Evidence(kind, sought, sentence, doubts=doubts, write=first, between=between, sql_diff=diff))
    yield found


def to_lost_inputs(sought: Hypothesis, state: TableState, history: History) -> Iterator[Lead]:
    """The new SQL no longer leads to a column that it has stopped reading, so the old SQL must."""
    if not any(lost_inputs(before, write, state.log) for before, write in _versions(state, history)):
        return
    for before, write, _ in _changes(sought, state, history):
        if lost := lost_inputs(before, write, state.log):
            window = ReadWindow((Reading.by_write(write),), Reading.by_write(before))
            step: Step = ("input_lost",) if lost.is_unedited or lost.is_nulled else ("input_maybe_lost",)
            yield from ((Hypothesis(TableRead(key, window), name, "altered"), step) for key, name in lost.columns)


def _changes(
    sought: Hypothesis, state: TableState, history: History
) -> Iterator[tuple[Write, Write, tuple[Kind, str, str | None]]]:
    for before, write in _versions(state, history) if sought.defect != "blocked" else ():
        if change := _compare(sought, before, write, state):
            modes = {state.log.catalog.recipe(one.recipe_id).mode for one in (before, write)}
            if not (len(modes) > 1 and change[0] is ROWS and "filters" in change[1]):
                yield before, write, change


def _versions(state: TableState, history: History) -> Iterator[tuple[Write, Write]]:
    """Pairs each suspect write whose code is new with the good write to compare it with."""
    log = state.log
    for write in state.new_code:
        # A job under a new name is compared with the job whose place it took.
        good = state.baseline(write) or ([] if _is_second_writer(write, state) else state.good_writes[-1:])
        # An incremental model's SQL differs between a full refresh and an ordinary run, which is no edit.
        stated = log.catalog.recipe(write.recipe_id).mode
        recent = [one for one in good if one in log.recent[one.job_id]]
        alike = [one for one in recent if log.catalog.recipe(one.recipe_id).mode == stated]
        if not good or log.example(before := (alike or good)[-1]) == log.example(write):
            continue
        if (run := history.run(write.run_id)) and run.is_mapped:
            yield from ((one, write) for one in _same_task(run, write, good, state, history))
        else:
            yield before, write


def _same_task(run: RunRow, write: Write, good: list[Write], state: TableState, history: History) -> list[Write]:
    """Each index of a mapped task has its own SQL. Finds this index's last good write, if no index ran its SQL."""
    runs = history.runs(one.run_id for one in good)
    by_index = {found.map_index: one for one in good if (found := runs[one.run_id])}
    state.log.catalog.load_writes([state.dataset_id], (one.recipe_id for one in by_index.values()))
    is_known = any(state.log.example(one) == state.log.example(write) for one in by_index.values())
    return [by_index[run.map_index]] if run.map_index in by_index and not is_known else []


def new_writers(sought: Hypothesis, state: TableState, history: History) -> Found:
    """A backfill or a fix by hand writes rows that the table's usual job would not have written."""
    if sought.defect in ("blocked", "stale") or not state.good_writes:
        return
    for write in state.new_code:
        if state.baseline(write) or not _is_second_writer(write, state):
            continue
        edges = [edge for edge in history.get(_writers, state.dataset_id) if edge.job_id == write.job_id]
        if min((edge.first_seen for edge in edges), default=EARLIEST) <= state.good_writes[-1].at:
            continue  # The job is a regular writer that runs less often than the others.
        job, table = opening(history.job(write.job_id)), history.dataset(state.dataset_id).name
        sentence = f"{job} wrote to `{table}` on {stamp(write.at)}, and had never written to it before."
        usual, lineage = state.good_writes[-1], state.log.lineage(write)
        kind, diff = _new_writer_kind(sought, lineage), None
        change = _compare(sought, usual, write, state) if lineage.flow and not lineage.flow.in_place else None
        if sought.defect in ("duplicates", "extra") and lineage.mode in ("append", ""):
            kind = FITS
        elif change and change[0] in (COLUMN, ROWS):
            sentence += f" Its SQL differs from that of {words(history.job(usual.job_id))}{change[1]}."
            kind, diff = DIFFERS, change[2]
        yield Evidence(kind, sought, sentence, doubts=unless(state.suspects[write]), write=write, sql_diff=diff)


def _writers(dataset_ids: set[int], history: History) -> dict[int, list[EdgeRow]]:
    return {key: select(EdgeRow, "dataset_id", [key], "writes") for key in dataset_ids}


def _new_writer_kind(sought: Hypothesis, lineage: WriteLineage) -> Kind:
    if lineage.flow is None or sought.column is None:
        return NEW_WRITER
    if lineage.flow.in_place:
        return FITS if lineage.value(sought.column) else ELSEWHERE
    return ALIKE if lineage.inputs else NEW_WRITER


def _is_second_writer(write: Write, state: TableState) -> bool:
    """Tells a job that writes beside the table's usual job from one that has taken its place."""
    others = any(one.job_id != write.job_id for one in state.new_writes)
    return bool(state.good_writes) and (others or state.log.mode(write) != state.log.mode(state.good_writes[-1]))


def _reached_the_failure(write: Write, state: TableState) -> bool:
    example = state.log.example(write)
    return any(certain for one, certain in state.suspects.items() if state.log.example(one) == example)


def _deployment(write: Write, state: TableState) -> tuple[Write, Write | None, Write | None]:
    """Finds the first run of this write's code, the run before that, and the first later run of other code."""
    log, example = state.log, state.log.example(write)
    own = [one for one in state.new_writes if one.job_id == write.job_id]
    first = next(one for one in own if log.example(one) == example)
    later = (one for one in log.by_job[write.job_id] if one.at > write.at and log.example(one) != example)
    return first, next(reversed(log.before(first)), None), next(later, None)


def _compare(sought: Hypothesis, before: Write, after: Write, state: TableState) -> tuple[Kind, str, str | None] | None:
    """Compares the code of two writes, with a stand-in for each parameter. Returns a kind, words and a diff."""
    log, parameters = state.log, state.log.parameters(after.job_id)
    old, new = log.lineage(before), log.lineage(after)
    diff = None
    if log.sql(before) and log.sql(after):
        diff = parameters.diff(log.sql(before), log.sql(after), new.recipe.dialect)
        old, new = (
            WriteLineage(
                one.recipe, analyse(parameters.code(log.sql(write)), one.recipe.dialect), one.target, log.catalog.tables
            )
            for one, write in ((old, before), (new, after))
        )
    change = classify(sought, old, new, diff is not None)
    return change and (*change, diff)


def classify(sought: Hypothesis, before: WriteLineage, after: WriteLineage, text_differs: bool) -> Change | None:
    """Tells how a difference between two versions of the code can explain the defect. A harmless edit gives None."""
    if sought.defect in ("duplicates", "extra") and after.mode == "append" and before.mode not in ("append", ""):
        return ROWS, ": it now appends its rows, where it used to replace them"
    if sought.defect == "lost" and after.mode == "replace" and before.mode in KEEPS_ROWS and not after.recipe.mode:
        return ROWS, ": it now replaces the whole table"
    if not (before.flow and after.flow):
        return (UNPARSED, "") if text_differs else _compare_facets(sought, before.recipe, after.recipe)

    column = sought.column
    if sought.defect == "broken" or (sought.defect == "altered" and not (column and after.value(column))):
        lacking = [name for name in ([column] if column else before.columns()) if not after.value(name)]
        gone = next(filter(before.value, lacking), None)
        return (COLUMN if column else NEARBY, f": it no longer makes `{gone}`") if gone else None
    edited = _column_change(sought.defect, column, before, after) if column else None
    if edited is COLUMN:
        return edited, f" where it computes `{column}`"
    if sought.defect == "altered":
        return None
    parts = [part for part in ROW_PARTS if getattr(before.flow, part) != getattr(after.flow, part)]
    if parts and (kind := _row_change(sought, parts, before.flow, after)):
        return kind, " in its " + " and ".join(dict.fromkeys(ROW_PARTS[part] for part in parts))
    if edited is not None:
        return edited, f" where it rounds or casts `{column}`"
    if sought.vague and column is None and sought.defect != "duplicates":
        for name in before.columns():
            if _column_change(sought.defect, name, before, after) is COLUMN:
                return NEARBY, f" where it computes `{name}`"
    return None


def _column_change(defect: Defect, column: str, before: WriteLineage, after: WriteLineage) -> Kind | None:
    old, new = before.value(column), after.value(column)
    if old is None or new is None:
        return None if old is new else COLUMN
    # The same expression may read its column from another table. Adding a table's alias only narrows the choice.
    sources = [{feed[:2] for feed in lineage.feeds(column) or ()} for lineage in (before, after)]
    if not (sources[0] <= sources[1] or sources[1] <= sources[0]):
        return COLUMN
    if old.shape == new.shape or (defect == "nulls" and new.nulls <= old.nulls):
        return None
    # Rounding changes a value by less than one, so it seldom pushes one out of range or makes it old.
    only_rounds = old.rough_shape == new.rough_shape and defect in (*RANGE_DEFECTS, "stale", "unknown")
    return ROUNDING if only_rounds else COLUMN


def _row_change(sought: Hypothesis, parts: list[str], before: Flow, after: WriteLineage) -> Kind | None:
    assert after.flow
    only_outer = parts == ["outer_joins"]
    only_tighter = parts == ["filters"] and before.filters < after.flow.filters
    only_looser = parts == ["filters"] and before.filters > after.flow.filters
    value = after.value(sought.column) if sought.column else None
    feeds = after.feeds(sought.column) if sought.column else None
    from_outer = not sought.column or any(after.roles[feed.dataset_id] == "outer" for feed in feeds or ())

    if sought.defect in ("lost", "stale"):
        return None if only_outer or only_looser else ROWS
    if sought.defect in ROW_DEFECTS:
        return None if only_tighter else ROWS
    if (value and value.over_rows) or sought.defect == "unknown":
        return ROWS if value and value.over_rows else NEARBY
    if from_outer and "outer_joins" in parts:
        return ROWS
    # Taking rows away, or joining another column on, cannot put a wrong value in this column.
    return None if only_tighter or only_outer else NEARBY


def _compare_facets(sought: Hypothesis, before: Recipe, after: Recipe) -> Change | None:
    if sought.column and before.columns and after.columns:
        old, new = (set(recipe.columns.get(sought.column, ())) for recipe in (before, after))
        if old and old != new:
            return UNPARSED, f" for `{sought.column}`"
    is_of_rows = sought.column is None or sought.defect == "duplicates"
    if is_of_rows and before.inputs and after.inputs and before.inputs != after.inputs:
        return NEARBY, ": it reads other tables than before"
    return None


DETECTOR = Detector([edits, new_writers], narrowers=[to_lost_inputs])
