"""An edit to the failed check itself."""

from lineage.events.facts import Definition
from lineage.sql.dates import without_dates
from lineage.sql.parameters import Parameters
from lineage.store import documents
from observe.monitors.wording import between
from observe.quality.values import bounds, breach, number
from observe.tracing import weights as w
from observe.tracing.hypotheses import Evidence
from observe.tracing.measures import unusual
from observe.tracing.rows import CheckRow, ResultRow


def edit(check: CheckRow, failure: ResultRow, passes: list[ResultRow]) -> Evidence | None:
    """Weighs an edit of the check as the cause. `passes` are those before the failure, newest first."""
    if not passes:
        return None
    last, value = passes[0], number(failure.actual)
    usual = [found for row in passes if (found := number(row.actual)) is not None]
    steady = value is not None and bool(usual) and not unusual(value, usual)

    # A threshold that moves on every run is computed, not edited.
    moving = len({without_dates(row.expected) for row in passes[:4]}) > 2
    if (
        last.expected
        and failure.expected
        and without_dates(last.expected) != without_dates(failure.expected)
        and not moving
    ):
        sentence = f"`{check.name}` was edited: it expected {last.expected}, and now expects {failure.expected}."
        limits = bounds(last.expected, failure.actual)
        if value is None or not limits:
            return Evidence(
                w.EDIT_EXPLAINS if steady or failure.actual == last.actual != "" else w.EDIT_UNCLEAR,
                sentence,
                "check_change",
            )
        if breach(value, limits):
            return Evidence(
                w.EDIT_DOES_NOT_EXPLAIN, f"{sentence} It would have failed before the edit too.", "check_change"
            )
        usually = f", and is usually {between(min(usual), max(usual))}" if usual else ""
        return Evidence(
            w.EDIT_EXPLAINS,
            f"{sentence} The value, {failure.actual}, would have passed before{usually}.",
            "check_change",
        )

    if last.definition_id != failure.definition_id:
        definitions = documents.load(Definition, [last.definition_id, failure.definition_id])
        before, after = (definitions.get(row.definition_id, Definition()) for row in (last, failure))
        if (
            before.content
            and after.content
            and not (before.inferred or after.inferred)
            and (diff := _diff(failure, passes))
        ):
            sentence = f"The SQL of `{check.name}` was edited since it last passed."
            return Evidence(w.EDIT_UNCLEAR, sentence, "check_change", sql_diff=diff)
    return None


def _diff(failure: ResultRow, passes: list[ResultRow]) -> str | None:
    results = [*passes[::-1], failure]
    definitions = documents.load(Definition, (result.definition_id for result in results))
    runs = [(result.at, definitions.get(result.definition_id, Definition()).content) for result in results]
    return Parameters(runs).diff(runs[-2][1], runs[-1][1])
