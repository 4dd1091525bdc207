"""Keeps a draft of each table whose rows many runs share, while a rebuild folds the log again.

A shared row keeps the earliest or the latest of its values, so folding an event again cannot take a wrong value out of
it. Its draft starts empty and gets the same writes, and so ends as a new installation would have the row. The row
itself goes on answering until the draft replaces it. Drafts are plain tables that no migration or backup knows.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from lineage.core.ids import make_id
from lineage.store.bulk import execute, exists, upsert
from lineage.store.encoding import Model, Row
from lineage.store.models import LogCount

DRAFTING = make_id("drafting")  # A count with this id exists for as long as the drafts do.


def begin(models: Iterable[Model], keys: dict[Model, str]) -> None:
    """Makes an empty draft of each model, and of the one column of each in `keys`. The caller holds off all folds."""
    for model, key in [*((model, "id") for model in models), *keys.items()]:
        draft, columns = table_of(model), key if model in keys else "*"
        execute(f"DROP TABLE IF EXISTS {draft}")
        execute(f"CREATE TABLE {draft} AS SELECT {columns} FROM {model._meta.db_table} LIMIT 0")
        execute(f"CREATE UNIQUE INDEX {draft}_key ON {draft} ({key})")
    LogCount.objects.get_or_create(id=DRAFTING, name="drafting", count=1)


def end(models: Iterable[Model]) -> None:
    for model in models:
        execute(f"DROP TABLE IF EXISTS {table_of(model)}")
    LogCount.objects.filter(id=DRAFTING).delete()


def table_of(model: Model) -> str:
    return f"draft_{model._meta.db_table}"


def merge(model: Model, rows: Iterable[Row], **rules: Any) -> None:
    """As `upsert`, and also writes the rows to the model's draft if there is one."""
    if rows := list(rows):
        upsert(model, rows, **rules)
        if _drafting():
            upsert(model, rows, table=table_of(model), **rules)


def note(model: Model, key: str, values: Collection[object]) -> None:
    """Records that these rows have been derived since the drafts began."""
    if values and _drafting():
        upsert(model, [{key: value} for value in values], key=key, table=table_of(model))


def is_noted(model: Model, key: str) -> str:
    """Gives a condition in SQL that holds for the model's rows that are in its draft."""
    return f"EXISTS (SELECT 1 FROM {table_of(model)} draft WHERE draft.{key} = {model._meta.db_table}.{key})"


def delete_undrafted(model: Model) -> None:
    execute(f"DELETE FROM {model._meta.db_table} WHERE NOT {is_noted(model, 'id')}")


def adopt(model: Model, columns: Sequence[str], if_new: Sequence[str] = ()) -> None:
    """Gives these columns their drafted values. A row that the table lacks is added, with the columns `if_new` too."""
    listed = ", ".join(f'"{name}"' for name in ("id", *columns, *if_new))
    changes = ", ".join(f'"{name}" = excluded."{name}"' for name in columns)
    execute(
        f"INSERT INTO {model._meta.db_table} ({listed}) SELECT {listed} FROM {table_of(model)} WHERE TRUE "
        f"ON CONFLICT (id) DO UPDATE SET {changes}"
    )


def _drafting() -> bool:
    return exists(LogCount, "id = %s", DRAFTING)
