"""The answer to a pipeline gate: how a table's checks stand, and which open incidents bear on it."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from lineage.events.datasets import column_key
from lineage.store.models import Dataset
from observe.incidents.models import Incident
from observe.incidents.queries import open_incidents_of, upstream_incidents
from observe.quality.models import Check
from observe.quality.report import CheckFilter, report_checks
from observe.quality.terms import CheckStatus, TableStatus, severity_rank, table_status, worst


@dataclass
class CheckSummary:
    """Sums up the checks of a table or of one column. A check is listed once for each of its partitions."""

    checks: list[Check]

    @cached_property
    def _statuses(self) -> list[str]:
        return [table_status(check.status, check.severity) for check in self.checks]

    @property
    def status(self) -> str:
        return worst(self._statuses)

    @property
    def highest_severity(self) -> str | None:
        failed = (check.severity for check in self.checks if check.status == CheckStatus.FAILED)
        return max(failed, key=severity_rank, default=None)

    @property
    def last_checked_at(self) -> datetime | None:
        return max((check.checked_at for check in self.checks if check.checked_at), default=None)

    @property
    def counts(self) -> dict[str, int]:
        """Counts the checks by the status that each gives its table. Those with a verdict are also "executed"."""
        found = Counter(self._statuses)
        counts = {status: found[status] for status in TableStatus.values if status != TableStatus.UNCHECKED}
        return counts | {"executed": sum(counts.values())}


@dataclass
class ColumnSummary(CheckSummary):
    name: str


@dataclass
class GateAnswer(CheckSummary):
    dataset: Dataset
    columns: list[ColumnSummary]
    failed_checks: list[tuple[Check, Incident | None]]  # includes those that could not run
    upstream_incidents: list[Incident]

    @property
    def suspect(self) -> bool:
        return bool(self.upstream_incidents)


def answer_gate(dataset: Dataset, check_filter: CheckFilter) -> GateAnswer:
    """The checks are those that the filter selects. The incidents are those open now, whatever its window."""
    checks = report_checks(dataset, check_filter)
    failed = [check for check in checks if check.status in (CheckStatus.FAILED, CheckStatus.ERROR)]
    incidents = open_incidents_of({check.id for check in failed})
    by_column = defaultdict(list)
    for check in checks:
        by_column[column_key(check.column)].append(check)
    return GateAnswer(
        checks=checks,
        dataset=dataset,
        columns=[ColumnSummary(own, name) for name, own in by_column.items() if name],
        failed_checks=[(check, incidents.get(check.id)) for check in failed],
        upstream_incidents=list(upstream_incidents(dataset)),
    )
