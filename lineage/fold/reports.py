"""Keeps one run where two producers tell of the same work, as dbt-ol and dbt's artifacts do.

An event of the second producer is a *report*, and the first producer's run is its *host*. Whichever comes first, the
report's event takes its host's subject. From then on the two are folded, rebuilt and pruned together.
"""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from django.utils import timezone

from lineage.core.pairs import grouped
from lineage.events.event import Pairing, ParsedEvent
from lineage.fold.earlier import earlier_events, read_stored
from lineage.store.bulk import delete, latest, row_of, select, select_ids, select_links, update
from lineage.store.models import Edge, Event, Facet, Job, Run
from lineage.store.refresh_queue import defer_refresh
from lineage.store.rows import RunIdRow

STAND_IN, HANDS_OVER = "~stand_in", "~hands_over"


@row_of(Run)
class HostRow(NamedTuple):
    at: datetime
    sent_id: str
    id: int
    root_id: int
    place: int | None


@row_of(Facet)
class NoteRow(NamedTuple):
    subject: int
    name: str
    at: datetime


@row_of(Edge)
class SeenEdgeRow(NamedTuple):
    id: int
    job_id: int
    dataset_id: int
    writes: bool
    last_seen: datetime


def pair(events: Mapping[UUID, ParsedEvent]) -> dict[UUID, ParsedEvent]:
    """Gives each report whose host is known the host's subject. Returns the stored reports that have gained a host.

    The caller holds the locks of the events' pairings.
    """
    paired = [(event, event.pairing) for event in events.values() if event.pairing]
    reports = [(event, pairing) for event, pairing in paired if pairing.is_report]
    hosts, adopted, moves = _hosts_among(events.values()), {}, []
    if sought := {key for _, pairing in paired if not pairing.is_report for key in pairing.seeks}:
        for rows in earlier_events([*sought, *select_ids(Run, "id", "place", sought, "place IS NOT NULL")]).values():
            for row in rows:
                event = read_stored(row.digest, row.body)
                if event.pairing and event.is_report and _adopt(event, event.pairing, hosts):
                    adopted[row.digest] = event
                    moves.append({"id": row.id, "subject": event.subject})
        update(Event, moves)
    for host in select(HostRow, "place", {key for _, pairing in reports for key in pairing.seeks}, "place IS NOT NULL"):
        hosts[host.place or 0].append((host.at, host.sent_id))
    for event, pairing in reports:
        _adopt(event, pairing, hosts)
    return adopted


def pair_among(events: Collection[ParsedEvent]) -> None:
    """Pairs these events as if there were no others."""
    hosts = _hosts_among(events)
    for event in events:
        if event.pairing and event.is_report:
            _adopt(event, event.pairing, hosts)


def _hosts_among(events: Iterable[ParsedEvent]) -> dict[int, list[tuple[datetime, str]]]:
    hosts = (event for event in events if not event.is_report)
    return grouped((one.pairing.place, (one.at, one.run_id)) for one in hosts if one.pairing and one.pairing.place)


def _adopt(report: ParsedEvent, pairing: Pairing, hosts: Mapping[int, list[tuple[datetime, str]]]) -> bool:
    """Picks the host at the most exact place, and of several there the first to end."""
    found = [
        (index > 0, at, run_id)
        for index, place in enumerate(pairing.seeks)
        for at, run_id in hosts.get(place, ())
        if not (index and pairing.ends_within) or report.at <= at <= report.at + pairing.ends_within
    ]
    report.folded_with = min(found)[-1] if found else ""
    return bool(found)


def follow_parents(parents: Collection[int]) -> dict[int, list[int]]:
    """Moves runs from a parent that was a report to its host. Returns the ids of those runs, by their new root."""
    hosts = {
        host.place: host for host in select(HostRow, "place", parents, "place IS NOT NULL") if host.id != host.place
    }
    children = [
        (hosts[parent], key) for parent, key in select_links(Run, "id", "parent_id", {key or 0 for key in hosts})
    ]
    update(Run, [{"id": key, "parent_id": host.id, "root_id": host.root_id} for host, key in children])
    return grouped((host.root_id, key) for host, key in children)


def hosts_of(places: Collection[int]) -> set[int]:
    return select_ids(Run, "id", "place", places, "place IS NOT NULL")


def drop_second_accounts(ids: Collection[int]) -> None:
    """Removes from the graph the jobs among `ids` that only repeat what another job says.

    A report or a manifest makes up a *stand-in* job for each node. A stand-in goes once a job that has really run does
    its work. A task that has handed its work over to the runs below it loses its edges.
    """
    notes = select(NoteRow, "subject", ids, f"name IN ('{STAND_IN}', '{HANDS_OVER}')")
    stand_ins = {note.subject for note in notes if note.name == STAND_IN}
    idle = stand_ins - _with_runs(stand_ins, "state <> 'aborted'")
    handed_at = {note.subject: note.at for note in notes if note.name == HANDS_OVER}
    edges = select(SeenEdgeRow, "job_id", idle | handed_at.keys())
    written = {edge.dataset_id: edge.job_id for edge in edges if edge.writes and edge.job_id in idle}
    writers = select_links(Edge, "job_id", "dataset_id", written, "writes")
    working = _with_runs({job for _, job in writers}, "state <> 'aborted'")
    replaced = {written[table] for table, job in writers if job in working}
    gone = replaced | (idle - {edge.job_id for edge in edges if edge.writes})
    gone -= _with_runs(gone, "TRUE")
    edges = [
        edge
        for edge in edges
        if edge.job_id in replaced | gone or (edge.job_id in handed_at and edge.last_seen <= handed_at[edge.job_id])
    ]
    delete(Edge, "id", [edge.id for edge in edges])
    delete(Job, "id", gone)
    delete(Facet, "subject", gone)
    defer_refresh({edge.dataset_id: timezone.now() for edge in edges})


def stand_ins_among(writers: Collection[int]) -> set[int]:
    return select_ids(Facet, "subject", "subject", writers, f"name = '{STAND_IN}'")


def _with_runs(jobs: Collection[int], where: str) -> set[int]:
    return {job for job, runs in latest(RunIdRow, "job_id", jobs, 1, f"step = '' AND {where}").items() if runs}
