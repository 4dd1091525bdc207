"""What pages and the API ask about checks and the status of tables."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from django.db.models import Q, QuerySet, Value
from django.db.models.functions import Coalesce

from lineage.store.bulk import row_of, select
from lineage.store.models import Dataset
from observe.common.ordering import rank_by
from observe.quality.models import Check, CheckTable, TableQuality
from observe.quality.status import statuses_at
from observe.quality.terms import CheckStatus, Severity, TableStatus, table_status, worst

SEVERITY_RANK = rank_by("severity", Severity.values)  # for checks and incidents
CHECK_STATUS_RANK = rank_by("status", CheckStatus.values)
TABLE_STATUS_RANK = rank_by("quality__status", TableStatus.values)  # for datasets
HAS_VERDICT = Q(quality__passed__gt=0) | Q(quality__failed__gt=0) | Q(quality__errored__gt=0)  # for datasets
FAILING = TableStatus.values[TableStatus.values.index(TableStatus.VALID) + 1 :]

# The status of a dataset, as an annotation. Only datasets with checks have a `TableQuality` row.
TABLE_STATUS = Coalesce("quality__status", Value(TableStatus.UNCHECKED.value), output_field=Dataset.name.field)


@row_of(TableQuality)
class TableStatusRow(NamedTuple):
    dataset_id: int
    status: str


def worst_first(checks: QuerySet[Check]) -> QuerySet[Check]:
    return checks.defer("content", "message").order_by(CHECK_STATUS_RANK.desc(), SEVERITY_RANK.desc(), "name", "id")


def checks_of(dataset: Dataset) -> QuerySet[Check]:
    return worst_first(Check.objects.filter(id__in=CheckTable.objects.filter(dataset=dataset).values("quality_check")))


def failing_tables(datasets: QuerySet[Dataset]) -> QuerySet[Dataset]:
    """Keeps the datasets whose status is worse than valid, and puts the worst first."""
    rows = datasets.filter(quality__status__in=FAILING).select_related("quality")
    return rows.order_by(TABLE_STATUS_RANK.desc(), "-quality__failed", "-reader_count", "id")


def table_statuses(ids: Collection[int], at: datetime | None) -> dict[int, str]:
    """Gives the status of each of these datasets, now or at a past time."""
    if at:
        return statuses_at(ids, at)
    return dict.fromkeys(ids, TableStatus.UNCHECKED.value) | dict(select(TableStatusRow, "dataset_id", ids))


def column_statuses(dataset_ids: Collection[int]) -> dict[tuple[int, str], str]:
    """Gives the status of each checked column, by its dataset's id and its name in lower case."""
    found = defaultdict(list)
    checks = Check.objects.filter(dataset__in=dataset_ids).exclude(column="")
    for dataset_id, column, status, severity in checks.values_list("dataset", "column", "status", "severity"):
        found[dataset_id, column.lower()].append(table_status(status, severity))
    return {column: worst(statuses) for column, statuses in found.items()}
