"""A module for each kind of evidence. Each looks at one lead, on the version that was read, and gives its findings."""

from collections.abc import Callable, Iterable

from observe.tracing.evidence import checks, counts, runs, schemas, sql
from observe.tracing.history import History, Version
from observe.tracing.leads import Finding, Lead

KINDS: list[Callable[[Lead, Version, History], Iterable[Finding]]] = [
    sql.changes,
    schemas.changes,
    runs.failed_run,
    runs.missed_run,
    checks.verdicts,
    counts.row_count,
    counts.null_count,
]
