"""A column that was dropped, or that changed its type. A new column harms nothing."""

from collections.abc import Iterator
from typing import Any

from lineage.events.datasets import column_key
from lineage.events.facts import Schema
from lineage.events.schemas import ColumnChange, compare
from observe.tracing import weights as w
from observe.tracing.history import History, Version
from observe.tracing.leads import Finding, Lead, Reading


def changes(lead: Lead, version: Version, history: History) -> Iterator[Finding]:
    if (
        version.place.good is None
        or lead.defect == "blocked"
        or (lead.column is None and lead.defect in ("lost", "extra", "stale"))
    ):
        return
    before = _schema(version, version.earlier[:1], version.place.good, history)
    after = _schema(version, version.writes[:1], version.place.read, history)
    if before is None or after is None or before is after:
        return
    differences = compare(before, after)
    harmful = [change for change in differences if change.before is not None]
    named = [change for change in harmful if lead.column in (None, column_key(change.name))]
    if named:
        table = history.dataset(lead.place.dataset_id).name
        sentence = f"In `{table}`, " + "; ".join(map(_described, named[:3])) + "."
        weight = w.SCHEMA_CHANGED_COLUMN if lead.column else w.SCHEMA_CHANGED_NEARBY
        yield Finding(weight, sentence, "schema_change", columns=tuple(differences))
        if lead.column:
            yield Finding(w.SCHEMA_ALREADY_CHANGED, "")


def _schema(version: Version, writes: list[Any], reading: Reading, history: History) -> Schema | None:
    """The last that was reported, by the writer or by a reader. A whole one is better than a partial one."""
    seen = [
        row
        for row in history.observations[version.place.dataset_id, reading.end]
        if not version.replaced_at or row.at < version.replaced_at
    ]
    schemas = history.catalog.schemas
    reports = [
        (not schemas[row.schema_id].partial, row.at, row.schema_id)
        for row in (*writes, *seen)
        if row.schema_id in schemas
    ]
    return schemas[max(reports)[2]] if reports else None


def _described(change: ColumnChange) -> str:
    if change.after is None:
        return f"the column `{change.name}` is gone"
    return f"`{change.name}` changed from {change.before[:60] if change.before else ''} to {change.after[:60]}"
