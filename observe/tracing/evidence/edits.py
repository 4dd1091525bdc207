"""The case against the failed check or job itself, such as an edit to it. This needs no walk."""

from datetime import datetime
from typing import NamedTuple

from lineage.events.facts import Definition
from lineage.events.labels.marks import quoted
from lineage.events.producers import producer_named
from lineage.events.values import EARLIEST, text
from lineage.sql.dates import without_dates
from lineage.sql.parameters import Parameters
from lineage.store import documents
from lineage.store.bulk import latest, onward
from observe.monitors.wording import between
from observe.quality.values import bounds, breach, number
from observe.tracing.evidence import FAIR, STRONG, WEAK, Detector, Evidence, Kind
from observe.tracing.evidence.usual import unusual
from observe.tracing.history import History
from observe.tracing.rows import CheckRow, ResultRow, RunRow

EXPLAINS = Kind("edits.explains", "check_change", STRONG)  # The measured value would have passed before the edit.
UNCLEAR = Kind("edits.unclear", "check_change", FAIR)
DOES_NOT_EXPLAIN = Kind("edits.does_not_explain", "check_change", WEAK)
FAILED_JOB = Kind("edits.failed_job", "code_change", STRONG)
UNREPORTED = Kind("edits.unreported", "code_change", WEAK)  # No event has shown the SQL since the last pass.
MODEL_SKIPPED = Kind("edits.model_skipped", "code_change", WEAK)  # A failed build skipped the model, and none above it.
READERS_SKIPPED = Kind("edits.readers_skipped", "bad_data", WEAK)  # It skipped just the readers of this seed.
# A query that used to run has failed. Its error blames what it read, or its tool sent no error.
BAD_INPUT = Kind("edits.bad_input", "job_failure", WEAK)
NO_ERROR = Kind("edits.no_error", "job_failure", WEAK)
VIEW_FAILED = Kind("edits.view_failed", "job_failure", WEAK)  # There is no error, and the job only makes a view.
DETECTOR = Detector()


class Replaced(NamedTuple):
    edit: Evidence
    passes: list[ResultRow]  # These are the passes of the earlier check, newest first.


def of_replaced_check(check: CheckRow, until: datetime, tables: list[int], history: History) -> Replaced | None:
    """Finds the check whose place a new one took. An edit renames a check that is named by its arguments."""
    arguments = producer_named(check.tool).arguments_in_name
    if len(tables) != 1 or not (new := arguments(check.name, check.column)):
        return None
    history.load_checks(tables)
    alike = {
        one.id: one
        for one in history.checks[tables[0]]
        if (one.tool, one.kind, one.column) == (check.tool, check.kind, check.column) and one.id != check.id
    }
    if not alike:
        return None
    began = onward(ResultRow, "quality_check_id", [(check.id, EARLIEST)], 1)[check.id, EARLIEST][0]
    found = latest(ResultRow, "quality_check_id", [(key, until) for key in alike], 1)
    ended = [(rows[0], key) for (key, _), rows in found.items() if rows and rows[0].root_id != began.root_id]
    last, key = max((one for one in ended if one[0].at < began.at), default=(None, 0))
    if last is None or last.outcome != "passed" or not (old := arguments(alike[key].name, check.column)):
        return None
    sentence = (
        f"{quoted(check)} was edited since it last passed: its name was `{alike[key].name}`, and is now `{check.name}`."
    )
    if check.category == "accepted_values" and set(old) <= set(new):
        return Replaced(
            Evidence(DOES_NOT_EXPLAIN, None, f"{sentence} It would have failed before the edit too."), [last]
        )
    return Replaced(Evidence(UNCLEAR, None, sentence), [last])


def of_check(check: CheckRow, failure: ResultRow, passes: list[ResultRow]) -> Evidence | None:
    """`passes` are the check's passes before the failure, newest first."""
    if not passes:
        return None
    last, value = passes[0], number(failure.actual)
    usual = [found for row in passes if (found := number(row.actual)) is not None]
    # A threshold that moves on every run is computed, not edited.
    moving = len({without_dates(row.expected) for row in passes[:4]}) > 2
    differs = without_dates(last.expected) != without_dates(failure.expected)
    if last.expected and failure.expected and differs and not moving:
        sentence = f"{quoted(check)} was edited: it expected {last.expected}, and now expects {failure.expected}."
        limits = bounds(last.expected, failure.actual)
        if value is None or not limits:
            steady = value is not None and bool(usual) and not unusual(value, usual)
            return Evidence(EXPLAINS if steady or failure.actual == last.actual != "" else UNCLEAR, None, sentence)
        if breach(value, limits):
            return Evidence(DOES_NOT_EXPLAIN, None, f"{sentence} It would have failed before the edit too.")
        usually = f", and is usually {between(min(usual), max(usual))}" if usual else ""
        sentence += f" The value, {failure.actual}, would have passed before{usually}."
        return Evidence(EXPLAINS, None, sentence, {"value": value})
    if last.definition_id == failure.definition_id:
        return None
    results = [*passes[::-1], failure]
    stored = documents.load(Definition, (result.definition_id for result in results))
    *_, before, after = definitions = [stored.get(result.definition_id, Definition()) for result in results]
    # dbt's artifacts and its structured logs give different SQL for one test, and only the artifacts give a name.
    if (
        not (before.content and after.content)
        or before.inferred
        or after.inferred
        or bool(before.name) != bool(after.name)
    ):
        return None
    runs = [(result.at, definition.content) for result, definition in zip(results, definitions, strict=True)]
    diff, sentence = Parameters(runs).diff(before.content, after.content), f"The SQL of {quoted(check)} was edited"
    if diff and (edited := _of_arguments(check, before, after)):
        return edited._replace(sql_diff=diff)
    return Evidence(UNCLEAR, None, f"{sentence} since it last passed.", sql_diff=diff) if diff else None


def _of_arguments(check: CheckRow, before: Definition, after: Definition) -> Evidence | None:
    old, new = (one.arguments | ({"where": one.where} if one.where else {}) for one in (before, after))
    if not (keys := sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))):
        return None

    def shown(value: object) -> str:
        return "not set" if value is None else text(value)[:200]

    changes = "; ".join(f"`{key}` was {shown(old.get(key))}, and is now {shown(new.get(key))}" for key in keys)
    sentence = f"{quoted(check)} was edited since it last passed: {changes}."
    if all(_allows_more(after.kind, key, old.get(key), new.get(key)) for key in keys):
        return Evidence(DOES_NOT_EXPLAIN, None, f"{sentence} It would have failed before the edit too.")
    return Evidence(UNCLEAR, None, sentence)


def _allows_more(kind: str, key: str, old: object, new: object) -> bool:
    if kind == "accepted_values" and key == "values" and isinstance(old, list) and isinstance(new, list):
        return set(map(text, old)) <= set(map(text, new))
    if isinstance(old, int | float) and isinstance(new, int | float):
        return (key == "max_value" and new > old) or (key == "min_value" and new < old)
    return new is None and key in ("min_value", "max_value")


def of_job(label: str, failed: RunRow, completed: list[RunRow]) -> Evidence | None:
    """`completed` are the job's successful runs before the failure, newest first."""
    if not (completed and completed[0].sql_id and failed.sql_id):
        return None
    texts = documents.load(str, (run.sql_id for run in (*completed, failed)))
    # A script that failed midway has reported only its first statements, so only the first is compared.
    runs = [(run.at, texts[run.sql_id].partition("\n;\n")[0]) for run in (*completed[::-1], failed) if run.sql_id]
    (_, before), (_, after) = runs[-2:]
    if before.startswith(after) or not (diff := Parameters(runs).diff(before, after)):
        return None
    return Evidence(FAILED_JOB, None, f"The SQL of {label} changed since its last successful run.", sql_diff=diff)
