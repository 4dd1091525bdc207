"""Finds the warehouse table behind a dataset, among all connections."""

from collections.abc import Collection, Mapping
from datetime import datetime, timedelta

from django.utils import timezone

from lineage.core.names import QUOTES, DatasetName, namespace_id
from lineage.core.pairs import grouped
from lineage.sql.flow import same_table
from lineage.store.models import Name
from observe.warehouses.catalogue import Entry, look_up
from observe.warehouses.errors import NoAnswerError, NotCoveredError
from observe.warehouses.models import Connection, Purpose
from observe.warehouses.session import Session
from observe.warehouses.specs import includes, may_read
from observe.warehouses.tables import Table

LONGEST_START, ASK_AGAIN = timedelta(minutes=15), timedelta(minutes=2)


def find_tables(session: Session, names: Collection[str]) -> dict[str, Table | NoAnswerError]:
    """Maps each name to its table, or to why it cannot be read. A name that the warehouse lacks is left out."""
    found: dict[str, Table | NoAnswerError] = {}
    for name, entry in look_up(session, names).items():
        if not isinstance(entry, Entry):
            found[name] = entry
        elif _is_allowed(session, name, entry):
            found[name] = Table(session, name, entry)
        else:
            found[name] = NotCoveredError("the connection's `include` or `exclude` leaves it out")
    return found


def _is_allowed(session: Session, name: str, entry: Entry) -> bool:
    """Applies `include` to the catalogue's name for a table, and `exclude` to every known name of the table."""
    connection, full = session.connection, ".".join(entry.parts)
    shards = [".".join([*entry.parts[:-1], shard]) for shard in entry.shards]
    others = [(connection.namespace, spelling) for spelling in (name, *shards)]
    if connection.exclude:
        alike = Name.objects.filter(namespace_id=connection.namespace_id, name__icontains=entry.parts[-1])
        datasets = {
            dataset
            for dataset, spelling in alike.values_list("dataset", "name")
            if spelling == name or same_table(spelling.translate(QUOTES), full.translate(QUOTES))
        }
        others += Name.objects.filter(dataset__in=datasets).values_list("namespace", "name")
    return may_read(connection, [full, session.engine.implied_prefix + full], others)


def covering(
    dataset_id: int, connections: Collection[Connection], stated: DatasetName | None = None
) -> list[tuple[Connection, str]]:
    """Lists the connections that may have a dataset, each with the name that it has there.

    `stated` is the name that a person gave, which counts until an event has named the dataset.
    """
    known = Name.objects.filter(dataset=dataset_id).order_by(*Name.PREFERENCE).values_list("namespace_id", "name")
    names = list(known) or ([(namespace_id(stated.namespace), stated.name)] if stated else [])
    return [
        (connection, name)
        for namespace, name in names
        for connection in connections
        if connection.namespace_id == namespace and includes(connection, name)
    ]


class Finder:
    """Finds tables, and connects to a warehouse only when one of its tables is needed. Close it after use."""

    def __init__(self, purpose: Purpose, stated: Mapping[int, DatasetName] = {}) -> None:
        self._stated = stated
        self._purpose, self._connections = purpose, list(Connection.objects.order_by("name"))
        self._sessions: dict[int, Session] = {}
        self._tables: dict[int, Table] = {}

    def table(self, dataset_id: int) -> Table:
        if dataset_id not in self._tables:
            self._tables[dataset_id] = self._find(dataset_id)
        return self._tables[dataset_id]

    def load(self, dataset_ids: Collection[int]) -> dict[int, Table]:
        """Finds many tables with a few queries. Leaves out those that cannot be read."""
        wanted = grouped(
            (connection, (key, name))
            for key in dataset_ids
            if key not in self._tables
            for connection, name in self.covering(key)
        )
        for connection, own in wanted.items():
            found = find_tables(self._session(connection), [name for key, name in own if key not in self._tables])
            self._tables = {key: one for key, name in own if isinstance(one := found.get(name), Table)} | self._tables
        return {key: self._tables[key] for key in dataset_ids if key in self._tables}

    def covering(self, dataset_id: int) -> list[tuple[Connection, str]]:
        return covering(dataset_id, self._connections, self._stated.get(dataset_id))

    def begin(self, afresh: bool) -> None:
        """Starts another verification. Answers from the last few seconds are reused, unless `afresh` is set."""
        self._tables.clear()
        for session in self._sessions.values() if afresh else ():
            session.forget()

    def next_try(self, asked_at: datetime) -> datetime | None:
        """Tells when to ask again, if a warehouse could not be reached and may only have been starting."""
        now, is_broken = timezone.now(), any(session.is_broken for session in self._sessions.values())
        return now + ASK_AGAIN if is_broken and now < asked_at + LONGEST_START else None

    def close(self) -> None:
        for session in self._sessions.values():
            session.close()

    def _session(self, connection: Connection) -> Session:
        if connection.id not in self._sessions:
            self._sessions[connection.id] = Session(connection, self._purpose)
        return self._sessions[connection.id]

    def _find(self, dataset_id: int) -> Table:
        problem: NoAnswerError = NotCoveredError("no connection covers it")
        for connection, name in self.covering(dataset_id):
            try:
                found = find_tables(self._session(connection), [name]).get(name)
            except NoAnswerError as error:
                found = error
            if isinstance(found, Table):
                return found
            if isinstance(problem, NotCoveredError) or (found and not isinstance(found, NotCoveredError)):
                problem = found or NoAnswerError(f"the connection `{connection.name}` finds no such table")
        raise problem
