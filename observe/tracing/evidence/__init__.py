"""A module for each kind of evidence. Each function looks at one hypothesis, on the table as it was read."""

from collections.abc import Callable, Iterable

from observe.tracing.evidence import checks, counts, delays, findings, profiles, reruns, schemas, sql
from observe.tracing.history import History
from observe.tracing.hypotheses import Evidence, Hypothesis
from observe.tracing.state import TableState

# Evidence that narrows the window does so for the kinds after it, so checks come first.
KINDS: list[Callable[[Hypothesis, TableState, History], Iterable[Evidence]]] = [
    checks.verdicts,
    sql.edits,
    sql.new_writers,
    schemas.changes,
    delays.failed_run,
    delays.late_run,
    delays.missed_period,
    reruns.loaded_twice,
    reruns.retried_append,
    counts.row_count,
    counts.null_count,
    profiles.column_figures,
    findings.clean_query,
]
