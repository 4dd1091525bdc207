"""The answer to a pipeline gate: how a table's checks stand, and which open incidents bear on it."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from django.utils.functional import cached_property

from lineage.core.pairs import grouped
from lineage.events.datasets import column_key
from lineage.store.models import Dataset
from observe.catalog.trust import Trust, judge_trust
from observe.incidents.models import Incident
from observe.incidents.queries import open_incidents_of, upstream_incidents
from observe.monitors.anomalies import COUNTING
from observe.monitors.models import Anomaly
from observe.monitors.queries import all_anomalies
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
    failed_checks: list[tuple[Check, Incident | None]]  # These include the checks that could not run.
    upstream_incidents: list[Incident]
    anomalies: list[Anomaly]  # Only those that go on, and whose severity a person has raised, are listed.
    trust: Trust

    @property
    def status(self) -> str:
        return worst([super().status, *(anomaly.severity for anomaly in self.anomalies)])

    @property
    def highest_severity(self) -> str | None:
        severities = [super().highest_severity, *(anomaly.severity for anomaly in self.anomalies)]
        return max(filter(None, severities), key=severity_rank, default=None)

    @property
    def suspect(self) -> bool:
        return bool(self.upstream_incidents)


def answer_gate(dataset: Dataset, check_filter: CheckFilter) -> GateAnswer:
    """Call this once the backlog has cleared. The filter's time window selects only checks: the rest is current."""
    checks = report_checks(dataset, check_filter)
    failed = [check for check in checks if check.status in (CheckStatus.FAILED, CheckStatus.ERROR)]
    incidents = open_incidents_of({check.id for check in failed})
    anomalies = all_anomalies().filter(COUNTING, subject=dataset.id, ended_at=None)
    by_column = grouped((column_key(check.column), check) for check in checks)
    return GateAnswer(
        checks=checks,
        dataset=dataset,
        columns=[ColumnSummary(own, name) for name, own in by_column.items() if name],
        failed_checks=[(check, incidents.get(check.id)) for check in failed],
        upstream_incidents=list(upstream_incidents(dataset)),
        anomalies=[one for one in anomalies if check_filter.covers_anomaly(one.column)],
        trust=judge_trust(dataset, is_current=True),
    )
