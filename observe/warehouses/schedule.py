"""Measures each table after a reported write, or at the connection's interval if no job reports its writes."""

import time
from collections.abc import Callable
from contextlib import closing
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from lineage.ingest import log
from lineage.ingest.acceptance import accept
from lineage.store.bulk import latest, row_of, select, update
from lineage.store.models import Dataset, Output
from lineage.store.polling import having_work
from lineage.store.work import Queue
from observe.common.tasks import Lanes, stopping
from observe.warehouses.days.reading import Reader
from observe.warehouses.errors import NoAnswerError, UnavailableError
from observe.warehouses.finder import find_tables
from observe.warehouses.listing import due_listings, is_search_due, list_named_tables, search_catalogue
from observe.warehouses.measuring import SETTLING, day_events, measure
from observe.warehouses.models import Connection, MeasuredTable, Purpose, Query
from observe.warehouses.session import LONGEST_RETRY, TURN_SECONDS, Session, budget_of
from observe.warehouses.specs import settings_of
from observe.warehouses.tables import Table

BATCH = 100
LEAST_GAP = timedelta(minutes=15)  # A table that is written more often than this is measured this often.
RETRY_AFTER = timedelta(minutes=5)
LONGEST_WRITE = timedelta(hours=6)  # A run that has been silent for longer is taken to have died.
ABANDONED_AFTER = timedelta(days=35)
NOT_FOUND_AGAIN = timedelta(days=1)
QUERIES_KEPT = timedelta(days=14)
STATE = ("next_at", "looked_at", "seen", "changed_at", "waits", "problem", "suggested", "days")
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


def measuring_connections() -> QuerySet[Connection]:
    return Connection.objects.filter(measure=True).exclude(failed_at__gt=timezone.now() - RETRY_AFTER)


def measuring_lanes() -> Lanes:
    """Each connection with work is measured in a lane of its own.

    Finding those compares each table with its last write. That is left to a worker, so that it cannot hold up beat.
    """
    work = {("measure", one.id): partial(_work_of, one) for one in measuring_connections() if _has_budget(one)}
    return {lane: partial(_measure_batch, lane[1]) for lane in having_work(work)}


def _work_of(connection: Connection) -> list[QuerySet[Any]]:
    return [*due_listings(connection), _due(connection).order_by()]


def _has_budget(connection: Connection) -> bool:
    return connection.spent_today < budget_of(connection, Purpose.MEASURE)


def _measure_batch(connection_id: int) -> bool:
    """Measures some due tables. Returns whether there were any, and the warehouse stayed available."""
    connection = measuring_connections().filter(id=connection_id).first()
    if not connection or not _has_budget(connection):
        return False
    list_named_tables(connection)
    with closing(Session(connection, Purpose.MEASURE)) as session:
        if not ((is_search_due(connection) or _due(connection).exists()) and session.reserve()):
            return False
        outages = []
        try:
            if is_search_due(connection):
                search_catalogue(session)
        except UnavailableError:
            return False

        def measure_these(ids: list[int]) -> None:
            try:
                # The tables are read again, so that a second attempt skips those that the first one finished.
                _measure(session, list(_due(connection).filter(id__in=ids)))
            except UnavailableError as error:
                outages.append(error)  # The tables stay due, and the connection's page says why.

        MEASURING.run(_due(connection).values_list("id", flat=True)[:BATCH], measure_these)
        return not outages


def measure_now(connection: Connection, on_progress: Callable[[float, int], None]) -> list[MeasuredTable]:
    """Measures all of a connection's tables, once any worker is done with the connection. Returns the tables.

    `on_progress` takes how many tables are done, and how many there are.
    """
    connection.thorough = True
    Connection.objects.filter(id=connection.id).update(thorough=True)
    with closing(Session(connection, Purpose.MEASURE)) as session:
        while not session.reserve():
            if not Connection.objects.filter(id=connection.id).exists():
                raise UnavailableError(f"the connection `{connection.name}` has been removed")
            time.sleep(TURN_SECONDS)
        list_named_tables(connection)
        search_catalogue(session)
        tables, done = list(connection.measured.filter(included=True).order_by("name")), 0.0

        def advance(share: float) -> None:
            nonlocal done
            on_progress(done + share, len(tables))
            done += share == 1

        for start in range(0, len(tables), BATCH):
            _measure(session, tables[start : start + BATCH], advance)
        return tables


def prune_queries() -> None:
    Query.objects.filter(at__lt=timezone.now() - QUERIES_KEPT).delete()


def _due(connection: Connection) -> QuerySet[MeasuredTable]:
    now = timezone.now()
    written = Q(dataset__last_written_at__gt=F("looked_at"), looked_at__lte=now - LEAST_GAP)
    due = MEASURING.rows().filter(Q(looked_at=None) | Q(next_at__lte=now) | written, connection=connection)
    return due.order_by(F("looked_at").asc(nulls_first=True), "name")


def _measure(session: Session, due: list[MeasuredTable], advance: Callable[[float], None] | None = None) -> None:
    """`advance` is given if a person asked. It takes the share of the present table that is done."""
    now = timezone.now()
    activity = {row.id: row for row in select(ActivityRow, "id", [state.dataset_id or 0 for state in due])}
    ready = []
    for state in due:
        if wait := _reason_to_wait(state, activity.get(state.dataset_id or 0), session.connection, now):
            state.looked_at, state.next_at = now, now + wait
            _save(state)
            advance(1) if advance else None
        else:
            ready.append(state)
    tables = find_tables(session, [state.name for state in ready])
    for state in ready:
        if stopping.is_set():
            return
        row, table, event = activity.get(state.dataset_id or 0), tables.get(state.name), None
        is_reported = bool(row and row.last_written_at and row.last_written_at > now - ABANDONED_AFTER)
        state.looked_at, seen = now, state.seen
        try:
            if not isinstance(table, Table):
                raise table or NoAnswerError("the catalogue does not list it")
            event = measure(state, table, is_reported, at_once=bool(advance))
        except UnavailableError:
            raise
        except NoAnswerError as error:
            wait = session.connection.measure_every if table or state.seen else NOT_FOUND_AGAIN
            state.problem, state.next_at = str(error), None if is_reported else now + wait
        if event and isinstance(table, Table) and settings_of(session.connection, state.name).is_by_day:
            reader = Reader(state, table, at_once=bool(advance))
            reader.begin(has_changed=is_reported or seen != state.seen)
            _store(state, [event])
            _read_days(reader, advance)
        else:
            _store(state, [event] if event else [])
        advance(1) if advance else None


def _read_days(reader: Reader, advance: Callable[[float], None] | None) -> None:
    state = reader.state
    try:
        for days in reader.read():
            _store(state, day_events(reader.table, days))
            advance(reader.done) if advance else None
            if stopping.is_set():
                return
    except UnavailableError:
        raise
    except NoAnswerError as error:
        state.problem, state.next_at = str(error), timezone.now() + reader.connection.measure_every
    _save(state)


def _store(state: MeasuredTable, events: list[dict[str, Any]]) -> None:
    accepted = [accept(event) for event in events]
    with transaction.atomic():
        log.receive(accepted)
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
    return SETTLING if is_being_written(row.id, now) else None


def is_being_written(dataset_id: int, now: datetime) -> bool:
    attempts = latest(AttemptRow, "dataset_id", [dataset_id])[dataset_id]
    return any(one.state == "running" and not one.written and one.at > now - LONGEST_WRITE for one in attempts)


def _save(state: MeasuredTable) -> None:
    update(MeasuredTable, [{"id": state.id} | {name: getattr(state, name) for name in STATE}])
    if state.new_version:
        state.new_version.save()
