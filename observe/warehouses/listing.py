"""Gives each table that a connection should measure a `MeasuredTable` row."""

from collections.abc import Collection
from datetime import timedelta
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet, Subquery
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
    tables = dict(_new_names(connection).order_by(*Name.PREFERENCE).reverse().values_list("dataset", "name"))
    if listed := _whole_names(connection):
        tables |= {key: listed[key] for key in listed.keys() - set(_known(connection, listed))}
    _add(connection, tables)


def due_listings(connection: Connection) -> list[QuerySet[Any]]:
    """Selects a row if `list_named_tables` would add a table, or if the catalogue is to be searched."""
    own = Connection.objects.filter(id=connection.id)
    if is_search_due(connection):
        return [own]
    if not (listed := _whole_names(connection)):
        return [_new_names(connection)]
    # If every listed name is known, there are as many known ids as names.
    last = _known(connection, listed)[len(listed) - 1 : len(listed)]
    return [_new_names(connection), own.alias(last=Subquery(last)).filter(last=None)]


def _names(connection: Connection) -> QuerySet[Name]:
    return Name.objects.filter(namespace_id=connection.namespace_id).exclude(source=UNSEEN)


def _new_names(connection: Connection) -> QuerySet[Name]:
    return _names(connection).exclude(Exists(connection.measured.filter(dataset=OuterRef("dataset"))))


def _whole_names(connection: Connection) -> dict[int, str]:
    names = (table.name for table in listed_tables(connection) if not set(table.name) & WILDCARDS)
    return {name_id(connection.namespace, name): name for name in names}


def _known(connection: Connection, ids: Collection[int]) -> QuerySet[Name, int]:
    """Selects those of these names' ids that an event has named, or that have a row already."""
    measured = connection.measured.filter(dataset__in=list(ids)).values_list("dataset")
    return _names(connection).filter(id__in=list(ids)).values_list("id", flat=True).union(measured)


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
    named = _names(connection)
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
