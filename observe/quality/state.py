"""Derives a check's current state from its latest results."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from lineage.events.facts import Definition
from lineage.events.labels.checks import check_label
from lineage.events.values import EARLIEST
from lineage.store import documents
from lineage.store.bulk import latest, onward, select_links
from lineage.store.models import Run
from observe.quality.categories import categorise
from observe.quality.models import Check
from observe.quality.rows import COUNTED, OUTCOME_ORDER, CheckIdentityRow, OutcomeRow, ResultDetailRow, in_order
from observe.quality.terms import CheckStatus

RECENT = 20


@dataclass
class CheckState:
    """The columns of a `Check` row, which documents them."""

    id: int
    name: str
    column: str
    tool: str
    passes_silently: bool
    job_id: int
    dataset_id: int | None
    inferred: bool
    kind: str
    content: str
    description: str
    category: str
    dimension: str
    recent: str
    flips: int
    checked_at: datetime | None
    label: str
    failing_since: datetime | None = None
    status: str = ""
    severity: str = ""
    expected: str = ""
    actual: str = ""
    message: str = ""
    partition: str = ""


def apply_result(check: Check | CheckState, result: ResultDetailRow, severity_override: str) -> None:
    """Gives the check the status and the values of this result."""
    check.status = result.outcome if OUTCOME_ORDER[result.outcome] else CheckStatus.UNKNOWN.value
    check.severity = severity_override or result.severity
    check.expected, check.actual = result.expected, result.actual
    check.message, check.partition = result.message, result.partition


def derive_states(
    checks: list[CheckIdentityRow], tables: Mapping[int, list[int]], severities: Mapping[int, str]
) -> dict[int, CheckState]:
    """Returns the state of each check that has any result. `severities` are those that people have set."""
    ids = [check.id for check in checks]
    recent = latest(OutcomeRow, "quality_check_id", ids, RECENT, COUNTED)
    newest = latest(ResultDetailRow, "quality_check_id", ids, 2, COUNTED)
    newest |= latest(ResultDetailRow, "quality_check_id", [key for key in ids if not newest[key]])
    last = {key: in_order(rows[::-1])[-1] for key, rows in newest.items() if rows}
    definitions = documents.load(Definition, (row.definition_id for row in last.values()))
    jobs = dict(select_links(Run, "job_id", "id", {row.run_id for row in last.values()}))

    states = {}
    for check in checks:
        if result := last.get(check.id):
            definition = definitions.get(result.definition_id, Definition())
            name, table_count = definition.name or check.name, len(tables[check.id]) + len(definition.also_reads)
            category, dimension = categorise(name, check.column, definition, table_count)
            outcomes = [row.outcome for row in in_order(recent[check.id])]
            states[check.id] = CheckState(
                id=check.id,
                name=name,
                column=check.column,
                tool=check.tool,
                passes_silently=check.passes_silently,
                job_id=jobs.get(result.run_id, check.job_id) if tables[check.id] else check.job_id,
                dataset_id=next(iter(tables[check.id]), None),
                inferred=definition.inferred,
                kind=definition.kind,
                content=definition.content,
                description=definition.description,
                category=category,
                dimension=dimension,
                recent="".join(outcome[0] for outcome in outcomes),
                flips=sum(before != after for before, after in pairwise(one for one in outcomes if one != "error")),
                checked_at=result.at if outcomes else None,
                label=check_label(check.tool, name, check.column, definition, result.expected),
            )
            apply_result(states[check.id], result, severities.get(check.id, ""))
            if not outcomes and OUTCOME_ORDER[result.outcome]:  # Its only verdicts are on retired partitions.
                states[check.id].status = CheckStatus.RETIRED.value
    _add_failing_since([state for state in states.values() if state.status in ("failed", "error")])
    return states


def _add_failing_since(failing: list[CheckState]) -> None:
    passes = latest(OutcomeRow, "quality_check_id", [state.id for state in failing], 1, "outcome = 'passed'")
    keys = [(key, rows[0].at if rows else EARLIEST) for key, rows in passes.items()]
    firsts = onward(OutcomeRow, "quality_check_id", keys, 1, "outcome IN ('failed', 'error')")
    for state, rows in zip(failing, firsts.values(), strict=True):
        state.failing_since = rows[0].at if rows else state.checked_at
