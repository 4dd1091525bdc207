"""A table's checks as they stand, or as they stood in a window of time: what a gate asks before it lets work go on."""

from collections.abc import Collection
from copy import copy
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from lineage.events.datasets import column_key
from lineage.events.values import EARLIEST, LATEST
from lineage.sql.dates import DATE
from lineage.store.bulk import latest, select
from lineage.store.models import Dataset
from observe.quality.models import BadPartition, Check, Override, Result
from observe.quality.partitions import bad_results
from observe.quality.state import DETAILS, VERDICTS, in_order, verdict_fields
from observe.quality.terms import CheckStatus

PARTITION_RESULTS = 1000  # of each check, newest first. Older partitions are reported only while they are bad.


@dataclass
class Question:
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


def standing_checks(dataset: Dataset, question: Question) -> list[Check]:
    """A check once for each of its partitions, with the fields of that partition's latest verdict in the window."""
    on_table = (
        Check.objects.filter(tables__dataset=dataset).exclude(status=CheckStatus.RETIRED).select_related("dataset")
    )
    checks = {check.id: check for check in on_table if question.covers(check)}
    since, until = question.since or EARLIEST, question.until or LATEST
    found = latest(Result, DETAILS, "quality_check_id", [(key, until) for key in checks], 2, VERDICTS)
    found |= latest(
        Result,
        DETAILS,
        "quality_check_id",
        [key for key, rows in found.items() if any(row.partition for row in rows)],
        PARTITION_RESULTS,
        VERDICTS,
    )
    severities = dict(select(Override, "id severity", "id", checks))
    bad: dict[int, dict[str, datetime]] = {}
    for key, partition, at in select(BadPartition, "quality_check_id partition at", "quality_check_id", checks):
        bad.setdefault(key, {})[partition] = at

    standing = []
    for (key, _), rows in found.items():
        older = {partition: at for partition, at in bad.get(key, {}).items() if rows and at < rows[-1].at}
        results = [row for row in in_order(bad_results(key, older) + rows) if since <= row.at <= until]
        for result in _by_partition(results, question.latest_partition):
            standing.append(check := copy(checks[key]))
            vars(check).update(verdict_fields(result, severities.get(key, "")), checked_at=result.at)
        if not rows and not (question.since or question.until):
            standing.append(checks[key])  # with no verdict yet
    return sorted(standing, key=lambda check: (check.column.lower(), check.name, check.id, check.partition))


def _by_partition(results: list[Any], only_latest: bool) -> list[Any]:
    last: dict[str, Any] = {}
    for result in results:
        if result.outcome == "passed":
            # As for incidents: a pass over the whole table covers every partition, and any pass shows it can run.
            last = {name: row for name, row in last.items() if name and result.partition}
        last[result.partition] = result
    if only_latest and last:
        # A rerun of yesterday does not make yesterday the latest.
        return [max(last.values(), key=lambda row: (not row.partition, _date_in(row.partition), row.at))]
    return list(last.values())


def _date_in(partition: str) -> str:
    return max(("".join(filter(str.isdigit, found[0])) for found in DATE.finditer(partition)), default="")
