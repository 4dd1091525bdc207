"""Derives a table's status, which is the worst status among its checks."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime

from lineage.core.ids import make_id
from lineage.store.bulk import delete, latest, lock, save, select, select_links
from observe.quality.models import CheckTable, TableQuality
from observe.quality.rows import VERDICTS, CheckStatusRow, VerdictRow, severity_overrides
from observe.quality.terms import CheckStatus, table_status, worst


def refresh_tables(ids: Collection[int]) -> None:
    # A check over several tables is refreshed under its first table's lock alone, so two workers can both get here
    # for one of the other tables.
    lock(make_id("quality", key) for key in ids)
    checks = _checks_by_table(ids)
    rows = []
    for key, own in checks.items():
        statuses = [check.status for check in own]
        rows.append(
            {
                "dataset_id": key,
                "status": worst([table_status(check.status, check.severity) for check in own]),
                "passed": statuses.count(CheckStatus.PASSED),
                "failed": statuses.count(CheckStatus.FAILED),
                "errored": statuses.count(CheckStatus.ERROR),
                "checked_at": max((check.checked_at for check in own if check.checked_at), default=None),
            }
        )
    delete(TableQuality, "dataset_id", set(ids) - checks.keys())
    save(TableQuality, rows, key="dataset_id")


def statuses_at(dataset_ids: Collection[int], moment: datetime) -> dict[int, str]:
    """Returns each table's status at that time. A check that is retired now counts only if it was still running."""
    checks = _checks_by_table(dataset_ids)
    ids = {
        check.id
        for own in checks.values()
        for check in own
        if check.status != CheckStatus.RETIRED or (check.checked_at and check.checked_at >= moment)
    }
    results = latest(VerdictRow, "quality_check_id", [(key, moment) for key in ids], 1, VERDICTS)
    severities = severity_overrides(ids)
    verdicts = {
        key: table_status(rows[0].outcome, severities.get(key) or rows[0].severity)
        for (key, _), rows in results.items()
        if rows
    }
    return {
        key: worst([verdicts[check.id] for check in checks.get(key, ()) if check.id in verdicts]) for key in dataset_ids
    }


def _checks_by_table(ids: Collection[int]) -> dict[int, list[CheckStatusRow]]:
    links = set(select_links(CheckTable, "quality_check_id", "dataset_id", ids))
    checks = {row.id: row for row in select(CheckStatusRow, "id", {check for _, check in links})}
    found = defaultdict(list)
    for table, check in links:
        if check in checks:
            found[table].append(checks[check])
    return found
