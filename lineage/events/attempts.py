"""Accumulates a run's events. A run id that is used again after it closed has several attempts."""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import datetime

from lineage.events.event import CLOSING_TYPES, PROGRESS_TYPES, EventDataset, JobName, ParsedEvent
from lineage.events.values import Json, mapping

ASSERTION_FACETS = ("dataQualityAssertions", "greatExpectations_assertions")
STATES = {"COMPLETE": "completed", "FAIL": "failed", "ABORT": "aborted"}


@dataclass(slots=True)
class Attempt:
    run_id: str
    job: JobName
    started_at: datetime
    at: datetime  # This is its end, or its latest event while it runs.
    state: str = "running"
    producer: str = ""
    started: bool = False  # It sent a START.
    progressed: bool = False  # It sent a progress event.
    event_count: int = 0
    run_facets: Json = field(default_factory=dict)
    job_facets: Json = field(default_factory=dict)
    inputs: dict[int, EventDataset] = field(default_factory=dict)
    outputs: dict[int, EventDataset] = field(default_factory=dict)
    # For each dataset, this is from the last event with assertions on it, which may list it once a partition.
    checked: dict[int, list[EventDataset]] = field(default_factory=dict)
    steps: list["Attempt"] = field(default_factory=list)

    def run_facet(self, name: str, *path: str) -> Json:
        return _live(self.run_facets.get(name), path)

    def job_facet(self, name: str, *path: str) -> Json:
        return _live(self.job_facets.get(name), path)

    def add(self, event: ParsedEvent) -> None:
        assert event.job
        self.job = event.job
        self.producer = event.producer or self.producer
        self.started |= event.type == "START"
        self.progressed |= event.type in PROGRESS_TYPES
        self.event_count += 1
        self.run_facets |= event.run_facets
        self.job_facets |= event.job_facets
        _merge(self.inputs, event.inputs)
        _merge(self.outputs, event.outputs)
        for mentions in (event.outputs, event.inputs):  # a table on both sides may carry the same facet twice
            checked = defaultdict(list)
            for mention in mentions:
                if any(name in mention.facets or name in mention.run_facets for name in ASSERTION_FACETS):
                    checked[mention.id].append(mention)
            self.checked |= checked
        if event.type in CLOSING_TYPES:
            # Spark can follow a FAIL with a COMPLETE for the same work. Only a new START clears a failure.
            self.state = "failed" if self.state == "failed" else STATES[event.type]
            self.at = event.at
        elif self.state == "running":
            self.at = event.at


def in_order(events: list[ParsedEvent]) -> list[ParsedEvent]:
    return sorted(events, key=lambda event: (event.at, event.tie))


def accumulate(events: list[ParsedEvent]) -> list[Attempt]:
    """Returns the attempts of one run, oldest first, from its own events and those of its steps."""
    own: list[ParsedEvent] = []
    by_step: dict[str, list[ParsedEvent]] = defaultdict(list)
    for event in in_order(events):
        (by_step[event.run_id] if event.task else own).append(event)
    attempts = _split(own)
    steps = sorted(
        (step for group in by_step.values() for step in _split(group)),
        key=lambda step: (step.started_at, len(step.job.name), step.job.name, step.run_id),
    )
    if not attempts:
        task = min(by_step.items())[1][0].task
        assert task
        attempts = [Attempt(task.run_id, task.job, steps[0].started_at, max(step.at for step in steps))]
    starts = [attempt.started_at for attempt in attempts]
    for step in steps:
        attempt = attempts[max(bisect_right(starts, step.started_at) - 1, 0)]
        attempt.steps.append(step)
        attempt.event_count += step.event_count
        _merge(attempt.inputs, list(step.inputs.values()), replaces=False)
        _merge(attempt.outputs, list(step.outputs.values()), replaces=False)
    return attempts


def superseded(events: list[ParsedEvent]) -> list[ParsedEvent]:
    """Lists the progress events that add nothing to their neighbours, so that a long stream is not read each time."""
    own = [event for event in in_order(events) if not event.task]
    return [
        event
        for before, event, after in zip(own, own[1:], own[2:], strict=False)
        if before.type == event.type == after.type
        and event.type in PROGRESS_TYPES
        and _slots(event) <= _slots(after) & _slots(before)
    ]


def _slots(event: ParsedEvent) -> set[tuple[object, ...]]:
    slots: set[tuple[object, ...]] = {("run", name) for name in event.run_facets}
    slots |= {("job", name) for name in event.job_facets}
    for side, mentions in (("input", event.inputs), ("output", event.outputs)):
        for mention in mentions:
            slots |= {(side, mention.id, name) for name in ("", *mention.facets, *mention.run_facets)}
    return slots


def _split(events: list[ParsedEvent]) -> list[Attempt]:
    attempts: list[Attempt] = []
    by_job: dict[JobName, Attempt] = {}
    for event in events:
        assert event.job
        # Some producers give two jobs one run id, and Spark may rename a job in the middle of its run.
        attempt = by_job.get(event.job)
        if attempt is None and attempts and attempts[-1].state == "running" and event.type != "START":
            attempt = attempts[-1]
        if attempt is None or (attempt.state != "running" and _begins_again(attempt, event)):
            attempts.append(attempt := Attempt(event.run_id, event.job, event.at, event.at))
        by_job[event.job] = attempt
        attempt.add(event)
    return attempts


def _begins_again(closed: Attempt, event: ParsedEvent) -> bool:
    # Within moments of the end, another closing event restates that end, and a first START is a skewed clock.
    is_later = (event.at - closed.at).total_seconds() > 10
    return (closed.started or is_later) if event.type == "START" else is_later and event.type in CLOSING_TYPES


def _merge(known: dict[int, EventDataset], mentions: list[EventDataset], replaces: bool = True) -> None:
    for mention in mentions:
        earlier = known.get(mention.id)
        if earlier is None:
            known[mention.id] = mention
            continue
        under, over = (earlier, mention) if replaces else (mention, earlier)
        known[mention.id] = replace(
            earlier,
            facets=under.facets | over.facets,
            run_facets=under.run_facets | over.run_facets,
            first_at=min(earlier.first_at, mention.first_at),
            last_at=max(earlier.last_at, mention.last_at),
        )


def _live(facet: object, path: tuple[str, ...]) -> Json:
    return {} if type(facet) is not dict or facet.get("_deleted") else mapping(facet, *path)
