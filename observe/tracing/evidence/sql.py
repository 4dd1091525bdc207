"""A job whose code changed, or a job that had never written the table, among the writes whose rows were read."""

from collections.abc import Iterator

from lineage.graph.write_lineage import WriteLineage
from lineage.sql.analysis import analyse
from observe.common.wording import stamp
from observe.tracing import weights as w
from observe.tracing.evidence.code_changes import weigh_change
from observe.tracing.history import History
from observe.tracing.hypotheses import Evidence, Hypothesis
from observe.tracing.rows import Write
from observe.tracing.state import TableState

ONE_OFF = "A one-off run of"


def edits(sought: Hypothesis, state: TableState, history: History) -> Iterator[Evidence]:
    log, found = state.log, []
    for write in state.new_code if sought.defect != "blocked" else ():
        # A job under a new name is compared with the one whose place it took.
        good = state.baseline(write) or ([] if _is_second_writer(write, state) else state.good_writes[-1:])
        # An incremental model's SQL differs between a full refresh and an ordinary run, which is no edit.
        stated = log.catalog.recipe(write.recipe_id).mode
        alike = [
            one for one in good if one in log.recent[one.job_id] and log.catalog.recipe(one.recipe_id).mode == stated
        ]
        if not good or log.example(before := (alike or good)[-1]) == log.example(write):
            continue
        if not (change := _weigh(sought, before, write, state)):
            continue
        weight, what, diff = change
        if log.catalog.recipe(before.recipe_id).mode != stated and weight == w.SQL_CHANGED_ROWS and "filters" in what:
            continue
        first, previous, undone = _deployment(write, state)
        source = "SQL" if log.sql(before) and log.sql(write) else "column lineage"
        sentence = f"The {source} of `{history.job(write.job_id).name}` changed{what}."
        if undone:
            sentence += f" That version first ran on {stamp(first.at)}, and was replaced on {stamp(undone.at)}."
        weight += w.MAY_BE_REPLACED * (not _reached_the_failure(write, state))
        found.append(
            Evidence(
                weight, sentence, "code_change", write=first, between=((previous or before).at, first.at), sql_diff=diff
            )
        )
    if found:
        yield max(found, key=lambda evidence: evidence.weight)


def new_writers(sought: Hypothesis, state: TableState, history: History) -> Iterator[Evidence]:
    """A backfill or a fix by hand writes rows that the table's usual job would not have written."""
    if sought.defect in ("blocked", "stale") or not state.good_writes:
        return
    for write in state.new_code:
        if state.baseline(write) or not _is_second_writer(write, state):
            continue
        if history.first_wrote(state.dataset_id, write.job_id) <= state.good_writes[-1].at:
            continue  # It is a regular writer that runs less often than the others.
        job, table = history.job(write.job_id).name, history.dataset(state.dataset_id).name
        sentence = f"`{job}` wrote to `{table}` on {stamp(write.at)}, and had never written to it before."
        usual, lineage = state.good_writes[-1], state.log.lineage(write)
        doubt = w.MAY_BE_REPLACED * (not state.suspects.get(write, True))
        change = _weigh(sought, usual, write, state) if lineage.flow and not lineage.flow.in_place else None
        if sought.defect in ("duplicates", "extra") and lineage.mode in ("append", ""):
            yield Evidence(w.NEW_WRITER_APPENDS + doubt, sentence, "bad_data", "run", write, act=ONE_OFF)
        elif change and change[0] == w.SQL_CHANGED_COLUMN:
            sentence += f" Its SQL differs from that of `{history.job(usual.job_id).name}`{change[1]}."
            yield Evidence(change[0] + doubt, sentence, "code_change", "run", write, act=ONE_OFF, sql_diff=change[2])
        else:
            yield Evidence(_new_writer_weight(sought, lineage) + doubt, sentence, "bad_data", "run", write, act=ONE_OFF)


def _new_writer_weight(sought: Hypothesis, lineage: WriteLineage) -> float:
    flow = lineage.flow
    if flow is None or sought.column is None:
        return w.NEW_WRITER
    if flow.in_place:
        return w.SQL_CHANGED_COLUMN if lineage.value(sought.column) else w.CODE_UNCHANGED
    return w.NEW_WRITER_ALIKE if lineage.inputs else w.NEW_WRITER


def _is_second_writer(write: Write, state: TableState) -> bool:
    """Tells whether the table's usual job has gone on writing it, or was not yet due to."""
    others = [one for one in state.new_writes if one.job_id != write.job_id]
    return (
        bool(others) or state.log.mode(write) != state.log.mode(state.good_writes[-1]) if state.good_writes else False
    )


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


def _weigh(sought: Hypothesis, before: Write, after: Write, state: TableState) -> tuple[float, str, str | None] | None:
    """Compares the code of two writes, with a stand-in for each parameter. It returns a weight, words and a diff."""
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
    change = weigh_change(sought, old, new, diff is not None)
    return change and (*change, diff)
