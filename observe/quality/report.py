"""Reports a table's checks as they are now, or as they were in a window of time. The quality gate reads this."""

from collections.abc import Collection
from copy import copy
from dataclasses import dataclass
from datetime import datetime

from lineage.events.datasets import column_key
from lineage.events.values import EARLIEST, LATEST
from lineage.sql.dates import DATE
from lineage.store.bulk import latest
from lineage.store.models import Dataset
from observe.quality.models import Check
from observe.quality.partitions import bad_partitions, bad_results, cleared_by_pass
from observe.quality.rows import COUNTED, ResultDetailRow, in_order, severity_overrides
from observe.quality.state import apply_result
from observe.quality.terms import CheckStatus

# This many of each check's newest results are read. Older partitions are reported only while they are bad.
PARTITION_RESULTS = 1000


@dataclass
class CheckFilter:
    """Selects checks, and the window of time that their verdicts come from. An empty field selects all."""

    since: datetime | None = None
    until: datetime | None = None
    latest_partition: bool = False
    names: Collection[str] = ()
    columns: Collection[str] = ()
    categories: Collection[str] = ()
    dimensions: Collection[str] = ()
    tools: Collection[str] = ()

    def covers(self, check: Check) -> bool:
        fields = (check.name, column_key(check.column), check.category, check.dimension, check.tool)
        wanted = (self.names, self.columns, self.categories, self.dimensions, self.tools)
        return all(
            not some or field.lower() in {column_key(one) for one in some}
            for field, some in zip(fields, wanted, strict=True)
        )

    def covers_anomaly(self, column: str) -> bool:
        """A filter on checks leaves anomalies out. A filter on columns keeps those on its columns."""
        picks_checks = self.names or self.categories or self.dimensions or self.tools
        return not picks_checks and (not self.columns or column in map(column_key, self.columns))


def report_checks(dataset: Dataset, check_filter: CheckFilter) -> list[Check]:
    """Lists each check once for each of its partitions, with that partition's latest verdict in the window."""
    on_table = (
        Check.objects.filter(tables__dataset=dataset).exclude(status=CheckStatus.RETIRED).select_related("dataset")
    )
    checks = {check.id: check for check in on_table if check_filter.covers(check)}
    since, until = check_filter.since or EARLIEST, check_filter.until or LATEST
    found = latest(ResultDetailRow, "quality_check_id", [(key, until) for key in checks], 2, COUNTED)
    partitioned = [key for key, rows in found.items() if any(row.partition for row in rows)]
    found |= latest(ResultDetailRow, "quality_check_id", partitioned, PARTITION_RESULTS, COUNTED)
    severities, bad = severity_overrides(checks), bad_partitions(checks)

    reported = []
    for (key, _), rows in found.items():
        older = {partition: at for partition, at in bad[key].items() if rows and at < rows[-1].at}
        results = [row for row in in_order(bad_results(key, older) + rows) if since <= row.at <= until]
        for result in _by_partition(results, check_filter.latest_partition):
            reported.append(check := copy(checks[key]))
            apply_result(check, result, severities.get(key, ""))
            check.checked_at = result.at
        if not rows and not (check_filter.since or check_filter.until):
            reported.append(checks[key])  # It has no verdict yet.
    return sorted(reported, key=lambda check: (check.column.lower(), check.name, check.id, check.partition))


def _by_partition(results: list[ResultDetailRow], only_latest: bool) -> list[ResultDetailRow]:
    last: dict[str, ResultDetailRow] = {}
    for result in results:
        if result.outcome == "passed":
            for partition in cleared_by_pass(result.partition, last) - {result.partition}:
                del last[partition]
        last[result.partition] = result
    if only_latest and last:
        # The date in a partition's name outranks the result's time, so a rerun of yesterday does not become the latest.
        return [max(last.values(), key=lambda row: (not row.partition, _date_in(row.partition), row.at))]
    return list(last.values())


def _date_in(partition: str) -> str:
    return max(("".join(filter(str.isdigit, found[0])) for found in DATE.finditer(partition)), default="")
