"""Gives each table that a connection should measure a `MeasuredTable` row."""

from datetime import timedelta

from django.utils import timezone

from lineage.core.ids import make_id
from lineage.core.names import QUOTES, name_id
from lineage.core.pairs import grouped
from lineage.sql.flow import same_table
from lineage.store.bulk import upsert
from lineage.store.models import Name
from lineage.store.models.graph import UNSEEN
from observe.warehouses.catalogue import WILDCARDS, list_tables
from observe.warehouses.errors import NoAnswerError, UnavailableError
from observe.warehouses.models import Connection, MeasuredTable
from observe.warehouses.session import Session
from observe.warehouses.specs import includes, listed_tables, may_read, settings_of

SEARCH_EVERY = timedelta(days=1)


def list_named_tables(connection: Connection) -> None:
    """Adds the tables that events name, and those that the connection lists by their whole name."""
    names = Name.objects.filter(namespace_id=connection.namespace_id).exclude(source=UNSEEN)
    new = names.exclude(dataset__in=connection.measured.values("dataset")).order_by(*Name.PREFERENCE).reverse()
    tables = dict(new.values_list("dataset", "name"))
    for listed in (table.name for table in listed_tables(connection) if not set(table.name) & WILDCARDS):
        if not names.filter(id=(key := name_id(connection.namespace, listed))).exists():
            tables |= {} if connection.measured.filter(dataset=key).exists() else {key: listed}
    _add(connection, tables)


def is_search_due(connection: Connection) -> bool:
    is_stale = not connection.listed_at or connection.listed_at + SEARCH_EVERY <= timezone.now()
    return connection.thorough and is_stale and bool(_patterns(connection))


def search_catalogue(session: Session) -> None:
    """Adds the tables that match a pattern in the connection's `tables`, and that no event has named."""
    connection, found = session.connection, set[str]()
    for pattern in _patterns(connection):
        try:
            found.update(list_tables(session, pattern))
        except UnavailableError:
            raise
        except NoAnswerError:
            continue  # The connection's page shows the query that failed.
    named = Name.objects.filter(namespace_id=connection.namespace_id).exclude(source=UNSEEN)
    spellings = [
        name.translate(QUOTES) for rows in (named, connection.measured) for name in rows.values_list("name", flat=True)
    ]
    known = grouped((name.rpartition(".")[2].lower(), name) for name in spellings)
    _add(
        connection,
        {
            name_id(connection.namespace, name): name
            for name in found
            if settings_of(connection, name).profile and may_read(connection, [name], [])
            if not any(same_table(name, other) for other in known[name.rpartition(".")[2].lower()])
        },
    )
    Connection.objects.filter(id=connection.id).update(listed_at=timezone.now())


def _patterns(connection: Connection) -> list[str]:
    return [table.name for table in listed_tables(connection) if table.profile and set(table.name) & WILDCARDS]


def _add(connection: Connection, tables: dict[int, str]) -> None:
    rows = [
        {"id": make_id("measured", connection.id, key), "connection_id": connection.id, "dataset_id": key}
        | {"name": name, "included": includes(connection, name), "waits": 0, "problem": ""}
        for key, name in tables.items()
    ]
    upsert(MeasuredTable, rows)
