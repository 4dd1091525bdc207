"""Parses one OpenLineage event, and checks only the few fields that it must have."""

import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from lineage.core.ids import job_id, run_key
from lineage.core.names import DatasetName, split_partition
from lineage.events.values import Json, mapping, moment, string, text

# This orders events of the same instant. A failure outranks a success that claims the same time.
TYPE_RANKS = {"START": 0, "RUNNING": 1, "OTHER": 2, "COMPLETE": 3, "ABORT": 4, "FAIL": 5}
CLOSING_TYPES = {"COMPLETE", "ABORT", "FAIL"}
PROGRESS_TYPES = {"RUNNING", "OTHER"}
MOST_DATASETS = 50_000  # An event is read with this many inputs, and as many outputs.
STEP_SUFFIX = re.compile(r"\.(?:(?:manual_)?query|sql)\.\d+")
PRODUCER_URL = re.compile(r"/integration/?([a-z]+)")


class NotAnEventError(ValueError):
    """The message names the field at fault."""


class JobName(NamedTuple):
    namespace: str
    name: str

    @property
    def id(self) -> int:
        return job_id(self.namespace, self.name)


class Parent(NamedTuple):
    run_id: str
    job: JobName
    root_run_id: str


class Pairing(NamedTuple):
    """How an event finds another producer's account of the same work. See `lineage.fold.reports`."""

    locks: tuple[int, ...]  # Two events that may belong together share one of these.
    place: int | None  # The other side finds this event's run by it.
    seeks: tuple[int, ...]  # These are the places or the subjects of the other side, the most exact first.
    is_report: bool = False
    ends_within: timedelta | None = None  # A host at any but the first place must end within this time after it.


@dataclass(slots=True)
class EventDataset:
    """A dataset as an event lists it."""

    name: DatasetName
    id: int
    facets: Json  # These describe the dataset itself.
    run_facets: Json  # These are the inputFacets or outputFacets, which describe this run's use of it.
    first_at: datetime
    last_at: datetime
    implied: bool = False  # The event does not list it, but its SQL or a facet names it.
    # These are the partitions that it was listed by, each with its outputStatistics. The whole dataset is under "".
    parts: dict[str, Json] = field(default_factory=dict)
    overruled_schemas: tuple[Json, ...] = ()  # Other events of the same run gave these schema facets.

    @property
    def partition(self) -> str:
        """The partitions that it was listed by, as one text. It is empty if it was listed as a whole."""
        parts = [] if "" in self.parts else sorted(self.parts)
        return "; ".join(parts) if len(parts) <= 5 else f"{len(parts)} partitions from {parts[0]} to {parts[-1]}"

    def facet(self, name: str) -> Json:
        """Looks in both places, since producers disagree on which of them a facet belongs in."""
        found = self.run_facets.get(name) or self.facets.get(name)
        return found if type(found) is dict and not found.get("_deleted") else {}


@dataclass(slots=True)
class ParsedEvent:
    at: datetime
    type: str
    tie: int  # This orders events of one instant, by type and then by content.
    producer: str
    run_id: str
    run_facets: Json
    job: JobName | None
    job_facets: Json
    inputs: list[EventDataset]
    outputs: list[EventDataset]
    dataset: EventDataset | None
    task: Parent | None  # This is set on a step, which is one query that a task ran and sent as a child job.
    flaws: list[str]  # Each is a sentence about a part of the event that was left out or not understood.
    integration: str  # This is the tool that sent it, in lower case, if the event says.
    live_at: datetime | None = None  # This is when it was accepted, while a live event is being folded.
    # A producer's module sets the rest.
    folded_with: str = ""  # This is the id of another run, without whose events this one cannot be understood.
    single_attempt: bool = False  # Its run id is never used again, so every event with that id is about one attempt.
    resumes: bool = False  # If its run has failed, this event shows that it runs again.
    partial_schemas: bool = False  # A schema without types lists only some columns.
    pairing: Pairing | None = None

    @property
    def is_report(self) -> bool:
        return self.pairing is not None and self.pairing.is_report

    @property
    def subject(self) -> int:
        """Events with one subject are folded together."""
        if self.run_id or self.folded_with:
            return run_key(self.task.run_id if self.task else self.folded_with or self.run_id)
        if self.job:
            return self.job.id
        assert self.dataset
        return self.dataset.id


def parse_event(content: object, digest: int = 0) -> ParsedEvent:
    if type(content) is not dict:
        raise NotAnEventError("an event must be a JSON object")
    if content.get("eventTime") is None:
        raise NotAnEventError("eventTime is missing")
    at = moment(content["eventTime"])
    if at is None:
        shown = text(content["eventTime"])[:60]
        raise NotAnEventError(f"eventTime must be an ISO 8601 time from 1970 to 2199, not {shown!r}")

    run, job, dataset = content.get("run"), content.get("job"), content.get("dataset")
    about_dataset = run is None and job is None and dataset is not None
    job_name = None if about_dataset else JobName(*_names(job, "job"))
    run_facets, job_facets, producer = mapping(run, "facets"), mapping(job, "facets"), string(content.get("producer"))
    flaws: list[str] = []
    kind = _event_type(content.get("eventType"), flaws)
    return ParsedEvent(
        at=at,
        type=kind,
        tie=TYPE_RANKS[kind] << 56 | digest % 2**56,
        producer=producer,
        run_id="" if run is None else _run_id(run),
        run_facets=run_facets,
        job=job_name,
        job_facets=job_facets,
        inputs=_mentions(content, "inputs", at, flaws),
        outputs=_mentions(content, "outputs", at, flaws),
        dataset=_mention(dataset, "dataset", at) if about_dataset else None,
        task=_task_of(job_name, run_facets) if job_name else None,
        flaws=flaws,
        integration=string(mapping(job_facets, "jobType").get("integration")).lower() or _integration_in(producer),
    )


@lru_cache(maxsize=64)
def _integration_in(producer: str) -> str:
    return found[1] if (found := PRODUCER_URL.search(producer)) else ""


def _event_type(sent: object, flaws: list[str]) -> str:
    kind = text(sent).strip().upper()
    if kind and kind not in TYPE_RANKS:
        flaws.append(f"eventType {text(sent)[:60]!r} is not an OpenLineage event type, so it did not end its run")
    return kind if kind in TYPE_RANKS else "OTHER"


def parent_of(run_facets: Json) -> Parent | None:
    facet = mapping(run_facets.get("parent") or run_facets.get("parentRun"))
    run_id, job = string(mapping(facet, "run").get("runId")), job_name_in(mapping(facet, "job"))
    if not run_id or not job:
        return None
    return Parent(run_id, job, string(mapping(facet, "root", "run").get("runId")) or run_id)


def job_name_in(value: Json) -> JobName | None:
    return JobName(string(value.get("namespace")), value["name"]) if string(value.get("name")) else None


def dataset_name_in(value: Json) -> DatasetName | None:
    """Gives the dataset that this object names, or that it names a partition of."""
    return split_partition(string(value.get("namespace")), value["name"])[0] if string(value.get("name")) else None


def _task_of(job: JobName, run_facets: Json) -> Parent | None:
    if not job.name[-1].isdigit():
        return None
    parent = parent_of(run_facets)
    if parent and job.name.startswith(parent.job.name) and STEP_SUFFIX.fullmatch(job.name, len(parent.job.name)):
        return parent
    return None


def _run_id(run: object) -> str:
    value = mapping(run).get("runId")
    if type(value) not in (str, int) or value == "":
        raise NotAnEventError("run.runId must be a string that is not empty")
    return str(value)


def _names(value: object, place: str) -> tuple[str, str]:
    if type(value) is not dict:
        raise NotAnEventError(f"{place} is missing" if value is None else f"{place} must be an object")
    if type(value.get("namespace")) is not str:
        raise NotAnEventError(f"{place}.namespace must be a string")
    if not string(value.get("name")):
        raise NotAnEventError(f"{place}.name must be a string that is not empty")
    return value["namespace"], value["name"]


def _mentions(content: Json, place: str, at: datetime, flaws: list[str]) -> list[EventDataset]:
    listed = content.get(place)
    if listed is None:
        return []
    if type(listed) is not list:
        raise NotAnEventError(f"{place} must be an array")
    if len(listed) > MOST_DATASETS:
        flaws.append(f"{place} has more than {MOST_DATASETS:,} datasets, so the rest were left out")
    mentions = []
    for index, value in enumerate(listed[:MOST_DATASETS]):
        try:
            mentions.append(_mention(value, f"{place}[{index}]", at))
        except NotAnEventError as error:
            flaws.append(f"{error}, so that dataset was left out")
    return mentions


def _mention(value: object, place: str, at: datetime) -> EventDataset:
    name, part = split_partition(*_names(value, place))
    run_facets = mapping(value, "inputFacets") | mapping(value, "outputFacets")
    mention = EventDataset(name, name.id, mapping(value, "facets"), run_facets, at, at)
    mention.parts[part] = mention.facet("outputStatistics") if part else {}
    return mention
