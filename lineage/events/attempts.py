"""Accumulates a run's events. A run id that is used again, or by several jobs, has several attempts."""

from bisect import bisect_right
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from lineage.core.ids import run_key
from lineage.core.pairs import grouped
from lineage.events.event import CLOSING_TYPES, PROGRESS_TYPES, EventDataset, JobName, ParsedEvent
from lineage.events.values import LATEST, Json, mapping, mappings, string, text

ASSERTIONS = "dataQualityAssertions"
MOMENTS = timedelta(seconds=10)  # An event this soon after a run's end belongs to the same attempt.
LARGEST_SKEW = timedelta(hours=26)  # No two time zones are further apart.
# A running task is derived from only this many steps, so that one more step costs the same however many came before.
# Later steps add their edges at once, and their other facts when the task ends.
FIRST_STEPS = 50
OVERRULED_SCHEMAS = 8  # A run remembers this many of a dataset's earlier schemas.
STATES = {"COMPLETE": "completed", "FAIL": "failed", "ABORT": "aborted"}


@dataclass(slots=True)
class Attempt:
    run_id: str
    job: JobName
    started_at: datetime
    at: datetime  # This is its end, or its latest event while it runs.
    state: str = "running"
    producer: str = ""
    integration: str = ""
    first_at: datetime = LATEST
    started: bool = False  # It sent a START.
    open_starts: int = 0  # It sent this many more STARTs than closing events.
    streaming: bool = False  # One event that says so is enough, since a later jobType facet may omit it.
    alive_at: datetime | None = None  # This is the time of its last progress event.
    continues: bool = False  # It only adds results to the attempt before it.
    job_names: set[JobName] = field(default_factory=set)  # These are all the job names that its events gave.
    event_count: int = 0
    place: int | None = None  # See `Pairing`.
    run_facets: Json = field(default_factory=dict)
    job_facets: Json = field(default_factory=dict)
    inputs: dict[int, EventDataset] = field(default_factory=dict)
    outputs: dict[int, EventDataset] = field(default_factory=dict)
    # These are each dataset's mentions in the last event that checked it. An event may list each partition separately.
    checked: dict[int, list[EventDataset]] = field(default_factory=dict)
    steps: list["Attempt"] = field(default_factory=list)  # The attempt is derived from these steps.
    later_steps: list["Attempt"] = field(default_factory=list)  # These come after `FIRST_STEPS`.

    def run_facet(self, name: str, *path: str) -> Json:
        return _live(self.run_facets.get(name), path)

    def job_facet(self, name: str, *path: str) -> Json:
        return _live(self.job_facets.get(name), path)

    def add(self, event: ParsedEvent) -> None:
        assert event.job
        self.job = event.job
        self.producer = event.producer or self.producer
        self.integration = event.integration or self.integration
        self.job_names.add(event.job)
        self.first_at = min(self.first_at, event.at)
        if event.type == "START" and not self.started and self.state != "running":
            self.started_at = self.at = event.at  # The end was stamped before the start.
        self.started |= event.type == "START"
        self.open_starts += (event.type == "START") - (event.type in CLOSING_TYPES)
        self.alive_at = event.at if event.type in PROGRESS_TYPES else self.alive_at
        self.event_count += 1
        self.place = (event.pairing and event.pairing.place) or self.place
        self.run_facets |= event.run_facets
        self.job_facets |= event.job_facets
        self.streaming |= is_streaming(event.job_facets)
        _merge(self.inputs, event.inputs)
        _merge(self.outputs, event.outputs)
        for mentions in (event.outputs, event.inputs):  # a table on both sides may carry the same facet twice
            checked = [one for one in mentions if ASSERTIONS in one.facets or ASSERTIONS in one.run_facets]
            self.checked |= grouped((mention.id, mention) for mention in checked)
        if event.type in CLOSING_TYPES:
            # Only a new attempt clears a failure.
            self.state = "failed" if self.state == "failed" else STATES[event.type]
            self.at = event.at
        elif self.state == "running":
            self.at = event.at


def is_streaming(job_facets: Json) -> bool:
    return string(_live(job_facets.get("jobType"), ()).get("processingType")).upper() in ("STREAMING", "SERVICE")


def in_order(events: list[ParsedEvent]) -> list[ParsedEvent]:
    return sorted(events, key=lambda event: (event.at, event.tie))


def accumulate(events: list[ParsedEvent]) -> list[Attempt]:
    """Returns the attempts of one run, oldest first, from its own events and those of its steps."""
    attempts = _split(in_order([event for event in events if not event.task]))
    steps = read_steps([event for event in events if event.task])
    if not attempts:
        task = next(event.task for event in in_order(events) if event.run_id == steps[0].run_id)
        assert task
        last_at = max(step.at for step in steps[:FIRST_STEPS])
        attempts = [Attempt(task.run_id, task.job, steps[0].started_at, last_at, first_at=steps[0].started_at)]
    starts = [attempt.started_at for attempt in attempts]
    for step in steps:
        attempt = attempts[max(bisect_right(starts, step.started_at) - 1, 0)]
        if len(attempt.steps) >= FIRST_STEPS:
            attempt.later_steps.append(step)
            if attempt.state == "running":
                continue
        attempt.steps.append(step)
        attempt.event_count += step.event_count
        _merge(attempt.inputs, list(step.inputs.values()), replaces=False)
        _merge(attempt.outputs, list(step.outputs.values()), replaces=False)
    return attempts


def read_steps(events: list[ParsedEvent]) -> list[Attempt]:
    """Accumulates the events of a task's steps, and returns the steps in the order that they began."""
    by_step = grouped((event.run_id, event) for event in in_order(events))
    return sorted(
        (step for group in by_step.values() for step in _split(group)),
        key=lambda step: (step.started_at, len(step.job.name), step.job.name, step.run_id),
    )


def superseded(events: list[ParsedEvent]) -> list[ParsedEvent]:
    """Lists the progress events that add nothing to their neighbours. Later folds of the run can skip them."""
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
    single = any(event.single_attempt for event in events)
    for own in [events] if single and events else _by_job(events):
        first = own[0]
        assert first.job
        attempts.append(attempt := Attempt(first.run_id, first.job, first.at, first.at))
        skewed = _has_end_before_start(own)
        for event in own:
            if attempt.state != "running" and not (single or skewed):
                following = _following(attempt, event)
                attempts += [following] if following else []
                attempt = following or attempt
            attempt.add(event)
    return sorted(attempts, key=lambda attempt: attempt.first_at)


def _by_job(events: list[ParsedEvent]) -> list[list[ParsedEvent]]:
    """Groups the events by job, since some producers give one run id to all the jobs of a pipeline.

    A job that was renamed while it ran stays one group.
    """
    by_job = grouped(((event.job, run_key(event.run_id)), event) for event in events)
    if len(by_job) == 2:
        before, after = by_job.values()
        known = {mention.id for event in before for mention in (*event.inputs, *event.outputs)}
        named = {mention.id for event in after for mention in (*event.inputs, *event.outputs)}
        never_ends = not any(event.type in CLOSING_TYPES for event in before)
        never_starts = not any(event.type == "START" or _checks(event.inputs) for event in after)
        if never_ends and never_starts and not after[0].folded_with and (known <= named or named <= known):
            return [events]
    return list(by_job.values())


def _has_end_before_start(events: list[ParsedEvent]) -> bool:
    """Tells whether the events are one attempt whose START was stamped after its end, by another clock."""
    marks = [event for event in events if event.type not in PROGRESS_TYPES]
    if len(marks) < 2 or marks[-1].type != "START" or any(event.type == "START" for event in marks[:-1]):
        return False
    return marks[-2].at - marks[0].at <= MOMENTS and marks[-1].at - marks[0].at <= LARGEST_SKEW


def _following(closed: Attempt, event: ParsedEvent) -> Attempt | None:
    """Begins the next attempt, unless this event only adds to the one that has ended."""
    attempt, is_later = Attempt(event.run_id, closed.job, event.at, event.at), event.at - closed.at > MOMENTS
    if event.type == "START":
        # A first START just after the end comes from a skewed clock, and begins no new attempt.
        return attempt if closed.started or is_later else None
    if event.type in CLOSING_TYPES:
        reported = _checks([mention for listed in closed.checked.values() for mention in listed])
        more = _checks([*event.inputs, *event.outputs]) if reported else set()
        attempt.continues = bool(more) and not more & reported
        if attempt.continues and not is_later:
            attempt.state = closed.state
        # A stream that is stopped after it failed has not run again.
        return attempt if attempt.continues or (is_later and not closed.streaming) else None
    if closed.state == "failed" and (event.resumes or (event.type == "RUNNING" and closed.streaming and is_later)):
        # A restarted stream may not repeat its job facets or its datasets, so the new attempt inherits them.
        attempt.job_facets, attempt.streaming = dict(closed.job_facets), closed.streaming
        for known, mentions in ((attempt.inputs, closed.inputs), (attempt.outputs, closed.outputs)):
            _merge(known, list(mentions.values()))
        return attempt
    return None


def _checks(mentions: list[EventDataset]) -> set[tuple[object, ...]]:
    return {
        (mention.id, mention.partition, text(entry.get("name") or entry.get("assertion")), text(entry.get("column")))
        for mention in mentions
        for entry in mappings(mention.facet(ASSERTIONS).get("assertions"))
    }


def _merge(known: dict[int, EventDataset], mentions: list[EventDataset], replaces: bool = True) -> None:
    copied = set()
    for mention in mentions:
        earlier = known.setdefault(mention.id, mention)
        if earlier is mention:
            continue
        if mention.id not in copied:  # An event may list thousands of partitions, so they are added in place.
            copied.add(mention.id)
            earlier = known[mention.id] = replace(earlier, parts=dict(earlier.parts))
        under, over = (earlier, mention) if replaces else (mention, earlier)
        schemas = (*under.overruled_schemas, under.facet("schema"), *over.overruled_schemas, over.facet("schema"))
        earlier.facets, earlier.run_facets = under.facets | over.facets, under.run_facets | over.run_facets
        current = earlier.facet("schema")
        earlier.overruled_schemas = tuple(one for one in schemas if one and one != current)[-OVERRULED_SCHEMAS:]
        earlier.first_at, earlier.last_at = min(under.first_at, over.first_at), max(under.last_at, over.last_at)
        for part, statistics in mention.parts.items():
            earlier.parts[part] = statistics or earlier.parts.get(part, {})


def _live(facet: object, path: tuple[str, ...]) -> Json:
    return {} if type(facet) is not dict or facet.get("_deleted") else mapping(facet, *path)
