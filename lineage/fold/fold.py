"""Folds a batch of events into rows, inside the caller's transaction."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

from lineage.core.ids import make_id, run_key
from lineage.events.attempts import Attempt, accumulate, superseded
from lineage.events.declared import declaration
from lineage.events.event import JobName, Parent, ParsedEvent, parent_of
from lineage.events.facts import RunFact
from lineage.events.interpret import interpret, interpret_apart, interpret_progress, interpret_step
from lineage.events.overflow import split_overflow
from lineage.events.producers import producer_named
from lineage.fold.batch import Batch
from lineage.fold.earlier import earlier_events, later_steps, read_stored, superseded_events
from lineage.fold.families import settle_families
from lineage.fold.merging import hold_merges
from lineage.fold.reports import follow_parents, hosts_of, pair, pair_among
from lineage.fold.rows import store
from lineage.store.bulk import lock, select_ids
from lineage.store.models import Event, Run


@dataclass
class Folded:
    """A batch that has been read and not yet stored, so that the caller can add its own documents to it."""

    batch: Batch = field(default_factory=Batch)
    attempts: list[tuple[int, RunFact]] = field(default_factory=list)  # Each comes with its run's key.
    # These are the new progress events that carry results.
    progress: list[tuple[int, RunFact]] = field(default_factory=list)
    families: set[int] = field(default_factory=set)  # These are the keys of the batch's runs and of their ancestors.
    replaced: set[int] = field(default_factory=set)  # These are the keys of the runs that were stored before.
    # This maps name ids to dataset ids, once the batch is stored.
    dataset_of: dict[int, int] = field(default_factory=dict)
    last_tries: list[int] = field(default_factory=list)  # See `settle_families`.
    reported: set[int] = field(default_factory=set)  # These are the keys of the parents of the batch's reports.
    moved: dict[int, list[int]] = field(default_factory=dict)  # See `follow_parents`.
    removed_checks: list[tuple[tuple[object, ...], datetime]] = field(default_factory=list)  # Each has its time.


def read_batch(events: dict[UUID, ParsedEvent]) -> Folded:
    """Derives each run that gains an event again from all its events, which makes their order irrelevant."""
    folded = Folded(families=_families(events.values()))
    lock(folded.families)
    hold_merges()
    adopted = pair(events)
    runs = _add_events(folded, events)
    _add_adopted(folded, runs, adopted)
    reports = (event.pairing for event in (*events.values(), *adopted.values()) if event.is_report)
    folded.reported = {pairing.locks[0] for pairing in reports if pairing}
    steps = later_steps(runs)
    earlier, spent = earlier_events([key for key in runs if key not in steps]), []
    for key, new in runs.items():
        folded.batch.live_at = min((event.live_at for event in new.values() if event.live_at), default=None)
        if key in steps:
            _add_later_steps(folded, key, *steps[key])
            continue
        stored = {
            row.digest: read_stored(row.digest, row.body) for row in earlier.get(key, ()) if row.digest not in new
        }
        # An earlier release can have stored an event under another subject, from which a rebuild has yet to move it.
        by_digest = new | {digest: one for digest, one in stored.items() if one.subject == key or one.is_report}
        if not by_digest:
            continue
        run_events, apart, needs_all = split_overflow(list(by_digest.values()))
        _add_run(folded, key, run_events + superseded_events(key) if needs_all else run_events, apart)
        if len(run_events) > 4 and (done := set(map(id, superseded(run_events)))):
            spent += [digest for digest, event in zip(by_digest, run_events, strict=True) if id(event) in done]
    for start in range(0, len(spent), 500):
        Event.objects.filter(digest__in=spent[start : start + 500]).update(superseded=True)
    return folded


def read_alone(events: dict[UUID, ParsedEvent]) -> Folded:
    """Derives what these events would give if there were no others."""
    folded = Folded()
    pair_among(events.values())
    for key, by_digest in _add_events(folded, events).items():
        _add_run(folded, key, list(by_digest.values()), [])
    return folded


def parse_sql_ahead(events: Iterable[tuple[UUID, bytes, ParsedEvent]]) -> None:
    """Parses and caches the SQL that a fold of these events needs, so that its transaction need not parse it."""
    slow = {
        digest: read_stored(digest, body)  # Reading an event can change it, so this takes a copy.
        for digest, body, event in events
        if "sql" in event.job_facets and producer_named(event.integration).parses_sql
    }
    with suppress(Exception):  # The fold meets the same error, and sets that event aside.
        read_alone(slow)


def _add_adopted(folded: Folded, runs: dict[int, dict[UUID, ParsedEvent]], adopted: dict[UUID, ParsedEvent]) -> None:
    """Moves stored reports to the runs of their new hosts. A run that loses reports is derived again from the rest."""
    for digest, event in adopted.items():
        assert event.job
        host = runs[event.subject]
        folded.batch.live_at = next(iter(host.values())).live_at
        folded.batch.touch(event.job.id, event.at)
        host[digest] = event
        folded.replaced.add(key := run_key(event.run_id))
        runs.setdefault(key, {})
    lock(runs.keys() - folded.families)  # These are the stored hosts of new reports, and the runs that lose reports.
    folded.families |= runs.keys()


def _families(events: Iterable[ParsedEvent]) -> set[int]:
    keys = set()
    for event in (event for event in events if event.run_id):
        keys |= {event.subject, *(event.pairing.locks if event.pairing else ())}
        if parent := parent_of(event.run_facets):
            keys |= {run_key(parent.run_id), run_key(parent.root_run_id)}
    return keys


def _add_events(folded: Folded, events: dict[UUID, ParsedEvent]) -> dict[int, dict[UUID, ParsedEvent]]:
    """Adds to the batch what each event says on its own. Returns the run events, grouped by run."""
    runs: dict[int, dict[UUID, ParsedEvent]] = defaultdict(dict)
    for digest, event in events.items():
        folded.batch.live_at = event.live_at
        folded.batch.add_event(event)
        if event.run_id:
            runs[event.subject][digest] = event
            if progress := interpret_progress(event):
                folded.progress.append((event.subject, progress))
        elif declared := declaration(event):
            folded.batch.add_lineage(declared)
            folded.removed_checks += [(identity, event.at) for identity in declared.removed_checks]
    return runs


def _add_run(folded: Folded, subject: int, events: list[ParsedEvent], apart: list[ParsedEvent]) -> None:
    reports = [accumulate([event])[0] for event in events if event.is_report]
    attempts = accumulate(own) if (own := [event for event in events if not event.is_report]) else []
    runs, attempts = interpret(attempts, reports), attempts or reports[:1]
    keys = _run_keys(subject, attempts, _find_pipeline(runs)) if len(runs) > 1 else [run_key(runs[0].run_id)]
    for key, attempt, run in zip(keys, attempts, runs, strict=True):
        if run.parent and run_key(run.parent.run_id) == key:
            run.parent = None  # The run shares its pipeline's id, and the pipeline has sent no event yet.
        for job in attempt.job_names - {run.job}:
            folded.batch.add_job(job, run.first_at)
        folded.attempts.append((key, run))
        folded.batch.add_run(run, key, subject)
        _add_later_steps(folded, subject, run.job, attempt.later_steps)
        if run.parent:
            folded.families.add(run_key(run.parent.run_id))
    for event in apart:
        attempt = next((one for one in reversed(attempts) if one.first_at <= event.at), attempts[0])
        folded.batch.add_apart(interpret_apart(event, attempt), runs[-1].job, subject)


def _add_later_steps(folded: Folded, subject: int, task: JobName, steps: list[Attempt]) -> None:
    for step in steps:
        folded.batch.add_later_step(interpret_step(step), task, subject)


def _find_pipeline(runs: list[RunFact]) -> JobName:
    """Finds the job that owns a shared run id. If that job has no datasets, the other jobs become its children."""
    parents = {run.parent.job for run in runs if run.parent}
    first = next((run for run in runs if run.job in parents), runs[0])
    for run in runs:
        if run.job != first.job and not (run.parent or first.inputs or first.outputs):
            run.parent = Parent(first.run_id, first.job, first.parent.root_run_id if first.parent else first.run_id)
    return first.job


def _run_keys(subject: int, attempts: list[Attempt], pipeline: JobName) -> list[int]:
    """Gives each try of each job its own run key. The last try under a run id takes the key of that id.

    Where several jobs share a run id, the key of the id goes to the pipeline's job.
    """
    tries: Counter[JobName] = Counter()
    keys, last = [], {}
    for attempt in attempts:
        tries[attempt.job] += not attempt.continues
        keys.append(make_id("try", subject, attempt.job.id, tries[attempt.job]))
        if (sent := run_key(attempt.run_id)) != subject or attempt.job == pipeline:
            last[sent] = keys[-1]
    sent_as = {key: sent for sent, key in last.items()}
    return [sent_as.get(key, key) for key in keys]


def store_batch(folded: Folded, live_at: datetime | None, held_until: datetime | None = None) -> None:
    batch = folded.batch
    folded.replaced |= select_ids(Run, "id", "id", batch.runs) | select_ids(Run, "id", "shared_id", batch.subjects)
    folded.dataset_of = store(batch, folded.replaced, held_until)
    folded.moved = follow_parents(folded.reported)
    folded.families |= hosts_of(folded.reported)
    folded.last_tries = settle_families(folded.families, live_at)
