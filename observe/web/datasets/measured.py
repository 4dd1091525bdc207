"""What a connection last measured of a table, as its page shows it."""

from typing import Any

from lineage.events.measurements import ColumnProfile
from lineage.events.values import LATEST
from lineage.store.models import Dataset
from observe.monitors.profiles import STATISTICS, profiles_before
from observe.monitors.wording import amount
from observe.warehouses.models import MeasuredTable


def last_measured(dataset: Dataset) -> dict[str, Any]:
    rows = MeasuredTable.objects.filter(dataset=dataset, included=True).exclude(seen=None, problem="")
    measured = rows.select_related("connection").order_by("problem", "id").first()
    profile = next(iter(profiles_before(dataset.id, LATEST)), None) if measured else None
    figures = [(name, _figures(column, profile.rows)) for name, column in profile.columns.items()] if profile else []
    return {"measured": measured, "profile": profile, "figures": figures}


def _figures(column: ColumnProfile, rows: int) -> list[str]:
    values = (getattr(column, name) for name in STATISTICS)
    return [amount(column.nulls / rows, "share"), *("" if value is None else amount(value) for value in values)]
