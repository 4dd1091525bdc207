"""Folds a batch of events into rows, inside the caller's transaction."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

import msgspec
import zstandard

from lineage.core.ids import run_key
from lineage.events.attempts import accumulate, superseded
from lineage.events.declared import declaration
from lineage.events.event import ParsedEvent, parent_of
from lineage.events.facts import RunFact
from lineage.events.interpret import interpret, interpret_progress
from lineage.events.reading import read_event
from lineage.fold.batch import Batch
from lineage.fold.families import settle_families
from lineage.fold.rows import store
from lineage.store.bulk import lock, row_of, select
from lineage.store.models import Event


@row_of(Event)
class DigestRow(NamedTuple):
    id: int
    digest: UUID


@row_of(Event)
class EventRow(NamedTuple):
    id: int
    digest: UUID
    subject: int
    received_at: datetime
    body: bytes


@dataclass
class Folded:
    """A batch that has been read and not yet stored, so that the caller can add its own documents to it."""

    batch: Batch = field(default_factory=Batch)
    attempts: list[tuple[int, RunFact]] = field(default_factory=list)  # Each comes with its run's key.
    # These are the new progress events that carry results.
    progress: list[tuple[int, RunFact]] = field(default_factory=list)
    families: set[int] = field(default_factory=set)  # These are the keys of the batch's runs and of their parents.
    # This maps name ids to dataset ids, once the batch is stored.
    dataset_of: dict[int, int] = field(default_factory=dict)
    last_tries: list[int] = field(default_factory=list)  # See `settle_families`.


def read_stored(digest: UUID, body: bytes) -> ParsedEvent:
    return read_event(msgspec.json.decode(zstandard.decompress(body)), digest.int)


def read_batch(events: dict[UUID, ParsedEvent]) -> Folded:
    """Derives each run that gains an event again from all its events, which makes their order irrelevant."""
    folded = Folded()
    runs = _add_events(folded, events)
    lock(folded.families)
    _add_earlier_events(runs, events)
    spent = []
    for key, by_digest in runs.items():
        _add_run(folded, key, run_events := list(by_digest.values()))
        if len(run_events) > 4 and (done := set(map(id, superseded(run_events)))):
            spent += [digest for digest, event in by_digest.items() if id(event) in done]
    for start in range(0, len(spent), 500):
        Event.objects.filter(digest__in=spent[start : start + 500]).update(superseded=True)
    return folded


def read_alone(events: dict[UUID, ParsedEvent]) -> Folded:
    """Derives what these events would give if there were no others."""
    folded = Folded()
    for key, by_digest in _add_events(folded, events).items():
        _add_run(folded, key, list(by_digest.values()))
    return folded


def _add_events(folded: Folded, events: dict[UUID, ParsedEvent]) -> dict[int, dict[UUID, ParsedEvent]]:
    """Returns the run events, by run."""
    runs: dict[int, dict[UUID, ParsedEvent]] = defaultdict(dict)
    for digest, event in events.items():
        folded.batch.add_event(event)
        if event.run_id:
            runs[event.subject][digest] = event
            if parent := parent_of(event.run_facets):
                folded.families.add(run_key(parent.run_id))
            if progress := interpret_progress(event):
                folded.progress.append((event.subject, progress))
        elif declared := declaration(event):
            folded.batch.add_lineage(declared)
    folded.families |= runs.keys()
    return runs


def _add_run(folded: Folded, key: int, events: list[ParsedEvent]) -> None:
    for attempt in accumulate(events):
        folded.attempts.append((key, run := interpret(attempt)))
        folded.batch.add_run(run, key)
        if run.parent:
            folded.families.add(run_key(run.parent.run_id))


def store_batch(folded: Folded, live_at: datetime | None, held_until: datetime | None = None) -> None:
    folded.dataset_of = store(folded.batch, live_at, held_until)
    folded.last_tries = settle_families(folded.families, live_at)


def _add_earlier_events(runs: dict[int, dict[UUID, ParsedEvent]], new: dict[UUID, ParsedEvent]) -> None:
    stored = select(DigestRow, "subject", runs, f"NOT superseded AND state = {Event.State.FOLDED.value}")
    for row in select(EventRow, "id", [row.id for row in stored if row.digest not in new]):
        runs[row.subject][row.digest] = read_stored(row.digest, row.body)
