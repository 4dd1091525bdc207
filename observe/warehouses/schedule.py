"""Measures each table after a reported write, or at the connection's interval if no job reports its writes."""

from contextlib import closing
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from lineage.core.ids import make_id
from lineage.core.names import name_id
from lineage.ingest import log
from lineage.ingest.acceptance import accept
from lineage.store.bulk import exists, latest, row_of, select, update, upsert
from lineage.store.counts import rebuilding
from lineage.store.models import Dataset, Name, Output
from lineage.store.models.graph import UNSEEN
from lineage.store.work import Queue
from observe.common.tasks import Lanes, stopping
from observe.warehouses.errors import NoAnswerError, UnavailableError
from observe.warehouses.finder import find_tables
from observe.warehouses.measuring import SETTLING, measure
from observe.warehouses.models import Connection, MeasuredTable, Purpose, Query
from observe.warehouses.session import LONGEST_RETRY, Session, budget_of
from observe.warehouses.specs import includes, listed_tables, settings_of
from observe.warehouses.tables import Table

BATCH = 100
LEAST_GAP = timedelta(minutes=15)  # A table that is written more often than this is measured this often.
RETRY_AFTER = timedelta(minutes=5)
LONGEST_WRITE = timedelta(hours=6)  # A run that has been silent for longer is taken to have died.
ABANDONED_AFTER = timedelta(days=35)
NOT_FOUND_AGAIN = timedelta(days=1)
QUERIES_KEPT = timedelta(days=14)
STATE = ("next_at", "looked_at", "seen", "changed_at", "waits", "problem")
MEASURING = Queue("measure", MeasuredTable, "Measuring", where="included", longest_wait=LONGEST_RETRY)


@row_of(Dataset)
class ActivityRow(NamedTuple):
    id: int
    last_seen: datetime | None
    last_written_at: datetime | None
    dropped: bool


@row_of(Output)
class AttemptRow(NamedTuple):
    at: datetime
    state: str
    written: bool


def measuring_lanes() -> Lanes:
    """Each connection is measured in a lane of its own."""
    ids = Connection.objects.filter(measure=True).values_list("id", flat=True) if exists(Connection) else []
    return {("measure", id): partial(_measure_batch, id) for id in ids}


def _measure_batch(connection_id: int) -> bool:
    """Measures some due tables. Returns whether there were any, and the warehouse stayed available."""
    usable = Connection.objects.filter(id=connection_id, measure=True)
    connection = usable.exclude(failed_at__gt=timezone.now() - RETRY_AFTER).first()
    if not connection or connection.spent_today >= budget_of(connection, Purpose.MEASURE) or rebuilding():
        return False
    _list_new_tables(connection)
    with closing(Session(connection, Purpose.MEASURE)) as session:
        if not (_due(connection).exists() and session.reserve()):
            return False
        outages = []

        def measure_these(ids: list[int]) -> None:
            try:
                # The tables are read again, so that a second attempt skips those that the first one finished.
                _measure(session, list(_due(connection).filter(id__in=ids)))
            except UnavailableError as error:
                outages.append(error)  # The tables stay due, and the connection's page says why.

        MEASURING.run(_due(connection).values_list("id", flat=True)[:BATCH], measure_these)
        return not outages


def prune_queries() -> None:
    Query.objects.filter(at__lt=timezone.now() - QUERIES_KEPT).delete()


def _list_new_tables(connection: Connection) -> None:
    names = Name.objects.filter(namespace_id=connection.namespace_id).exclude(source=UNSEEN)
    new = names.exclude(dataset__in=connection.measured.values("dataset")).order_by(*Name.PREFERENCE).reverse()
    tables = dict(new.values_list("dataset", "name"))
    # A table that is listed by its whole name is measured even if no event has named it.
    for listed in (table.name for table in listed_tables(connection) if not set(table.name) & set("*?[,")):
        if not names.filter(id=(key := name_id(connection.namespace, listed))).exists():
            tables |= {} if connection.measured.filter(dataset=key).exists() else {key: listed}
    rows = [
        {"id": make_id("measured", connection.id, key), "connection_id": connection.id, "dataset_id": key}
        | {"name": name, "included": includes(connection, name), "waits": 0, "problem": ""}
        for key, name in tables.items()
    ]
    upsert(MeasuredTable, rows)


def _due(connection: Connection) -> QuerySet[MeasuredTable]:
    now = timezone.now()
    written = Q(dataset__last_written_at__gt=F("looked_at"), looked_at__lte=now - LEAST_GAP)
    due = MEASURING.rows().filter(Q(looked_at=None) | Q(next_at__lte=now) | written, connection=connection)
    return due.order_by(F("looked_at").asc(nulls_first=True), "name")


def _measure(session: Session, due: list[MeasuredTable]) -> None:
    now = timezone.now()
    activity = {row.id: row for row in select(ActivityRow, "id", [state.dataset_id or 0 for state in due])}
    ready = []
    for state in due:
        if wait := _reason_to_wait(state, activity.get(state.dataset_id or 0), session.connection, now):
            state.looked_at, state.next_at = now, now + wait
            _save(state)
        else:
            ready.append(state)
    tables = find_tables(session, [state.name for state in ready])
    for state in ready:
        if stopping.is_set():
            return
        row, table, event = activity.get(state.dataset_id or 0), tables.get(state.name), None
        is_reported = bool(row and row.last_written_at and row.last_written_at > now - ABANDONED_AFTER)
        state.looked_at = now
        try:
            if not isinstance(table, Table):
                raise table or NoAnswerError("the catalogue does not list it")
            event = measure(state, table, is_reported)
        except UnavailableError:
            raise
        except NoAnswerError as error:
            wait = session.connection.measure_every if table or state.seen else NOT_FOUND_AGAIN
            state.problem, state.next_at = str(error), None if is_reported else now + wait
        with transaction.atomic():
            log.receive([accept(event)] if event else [])
            _save(state)


def _reason_to_wait(
    state: MeasuredTable, row: ActivityRow | None, connection: Connection, now: datetime
) -> timedelta | None:
    """Gives how long to leave a table that is being written, or that no pipeline uses any more."""
    if row is None:
        return None
    is_unused = (row.last_seen or now) < now - ABANDONED_AFTER and not settings_of(connection, state.name).profile
    if row.dropped or is_unused:
        return NOT_FOUND_AGAIN
    attempts = latest(AttemptRow, "dataset_id", [row.id])[row.id]
    is_running = any(one.state == "running" and not one.written and one.at > now - LONGEST_WRITE for one in attempts)
    return SETTLING if is_running else None


def _save(state: MeasuredTable) -> None:
    update(MeasuredTable, [{"id": state.id} | {name: getattr(state, name) for name in STATE}])
    if state.new_version:
        state.new_version.save()
