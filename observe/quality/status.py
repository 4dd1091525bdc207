"""Derives a table's status, which is the worst among its checks and any anomalies that count."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import NamedTuple

from lineage.core.ids import make_id
from lineage.core.pairs import grouped
from lineage.store.bulk import delete, latest, lock, row_of, save, select, select_links
from observe.quality.models import CheckTable, TableQuality
from observe.quality.rows import COUNTED, CheckStatusRow, VerdictRow, severity_overrides
from observe.quality.terms import CheckStatus, table_status, worst


@row_of(TableQuality)
class MonitorStatusRow(NamedTuple):
    dataset_id: int
    monitor_status: str


def set_monitor_statuses(statuses: Mapping[int, str]) -> None:
    """Records the status that each table's anomalies give it, which is empty where none counts."""
    stored = dict(select(MonitorStatusRow, "dataset_id", statuses))
    if changed := {key: status for key, status in statuses.items() if status != stored.get(key, "")}:
        refresh_tables(changed, changed)


def refresh_tables(ids: Collection[int], monitor_statuses: Mapping[int, str] | None = None) -> None:
    # A check over several tables is refreshed under its first table's lock alone, so two workers can both get here
    # for one of the other tables.
    lock(make_id("quality", key) for key in ids)
    checks = _checks_by_table(ids)
    by_monitors = dict(select(MonitorStatusRow, "dataset_id", ids)) | dict(monitor_statuses or {})
    checks |= {key: [] for key, status in by_monitors.items() if status and key not in checks}
    rows = []
    for key, own in checks.items():
        monitor_status = by_monitors.get(key, "")
        statuses = [check.status for check in own]
        rows.append(
            {
                "dataset_id": key,
                "status": worst(
                    [*(table_status(one.status, one.severity) for one in own), *filter(None, [monitor_status])]
                ),
                "monitor_status": monitor_status,
                "passed": statuses.count(CheckStatus.PASSED),
                "failed": statuses.count(CheckStatus.FAILED),
                "errored": statuses.count(CheckStatus.ERROR),
                "checked_at": max((check.checked_at for check in own if check.checked_at), default=None),
            }
        )
    delete(TableQuality, "dataset_id", set(ids) - checks.keys())
    save(TableQuality, rows, key="dataset_id")


def statuses_at(dataset_ids: Collection[int], moment: datetime) -> dict[int, str]:
    """Returns each table's status at that time. A check that is now retired counts if it had not yet stopped."""
    checks = _checks_by_table(dataset_ids)
    ids = {
        check.id
        for own in checks.values()
        for check in own
        if check.status != CheckStatus.RETIRED or (check.checked_at and check.checked_at >= moment)
    }
    results = latest(VerdictRow, "quality_check_id", [(key, moment) for key in ids], 1, COUNTED)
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
    return grouped((table, checks[check]) for table, check in links if check in checks)
