"""Reads one record for each incident of a period, and sums the records up."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from math import ceil
from statistics import median
from typing import Any, NamedTuple

from django.db.models import Min, QuerySet, TextField
from django.db.models.fields.json import KT
from django.db.models.functions import Coalesce

from lineage.core.pairs import earliest, grouped
from lineage.events.values import moment
from lineage.store.bulk import select
from lineage.store.rows import DatasetNameRow, JobLabelRow, datasets_of
from observe.common.urls import page_path
from observe.incidents.endings import Ending
from observe.incidents.models import Failure, Incident, TimelineEntry
from observe.scope.environments.queries import with_environment

Kind = TimelineEntry.Kind
COPIED = ("id", "title", "environment", "severity", "owners", "ending", "opened_at")  # From an incident to its record.


class Origin(NamedTuple):
    page: str  # This is "dataset" or "job".
    id: int
    namespace: str
    name: str
    label: str = ""

    @property
    def path(self) -> str:
        return page_path(self.page, self.id)


@dataclass(slots=True)
class Record:
    id: int
    title: str
    environment: str
    severity: str
    cause: str
    origin: Origin | None
    owners: list[str]
    ending: str  # This is empty while it is open.
    opened_at: datetime
    reopened_at: list[datetime]  # The same fault came back at these times.
    to_detect: timedelta | None  # This runs from the first bad write to the first failure.
    to_acknowledge: timedelta | None
    to_resolve: timedelta | None  # Only a recovery counts. Time between an ending and a reopening is left out.
    corrected: bool  # A person named another dataset or cause than the trace did.


class Durations(NamedTuple):
    known: int
    median: timedelta | None
    slow: timedelta | None  # Nine in ten took no longer than this.

    @classmethod
    def of(cls, lengths: Iterable[timedelta | None]) -> "Durations":
        found = sorted(length.total_seconds() for length in lengths if length is not None)
        if not found:
            return cls(0, None, None)
        return cls(len(found), timedelta(seconds=median(found)), timedelta(seconds=found[ceil(len(found) * 0.9) - 1]))


class Group(NamedTuple):
    key: Any  # This is None for the incidents whose owner or origin is not known.
    incidents: int
    still_open: int
    to_resolve: timedelta | None  # This is the median.


def read_records(incidents: QuerySet[Incident]) -> list[Record]:
    acknowledged = TimelineEntry.objects.filter(incident__in=incidents, kind=Kind.ACKNOWLEDGED)
    first_seen = dict(acknowledged.values_list("incident").annotate(Min("at")))
    gaps = _gaps(incidents)
    first_bad = _first_bad(incidents, gaps)
    described: QuerySet[Any] = with_environment(incidents)
    rows = list(
        described.order_by("opened_at", "id").values(
            *COPIED,
            "resolved_at",
            "dataset",
            "job",
            traced_cause=KT("answer__cause"),
            traced_dataset=KT("answer__dataset__id"),
            stated_cause=KT("stated_origin__cause"),
            bad_at=Coalesce(KT("stated_origin__bad_at"), KT("answer__bad_at"), output_field=TextField()),
        )
    )
    named = {int(row["traced_dataset"]) for row in rows if row["stated_cause"] and _is_id(row["traced_dataset"])}
    dataset_of = datasets_of(named | {row["dataset"] for row in rows if row["dataset"]})
    origins = {row.id: Origin("dataset", *row) for row in select(DatasetNameRow, "id", set(dataset_of.values()))}
    jobs = select(JobLabelRow, "id", {row["job"] or 0 for row in rows})
    origins |= {job.id: Origin("job", job.id, job.namespace, job.name, job.label) for job in jobs}
    records = []
    for row in rows:
        opened_at, dataset = row["opened_at"], dataset_of.get(row["dataset"], 0)
        traced = dataset_of.get(int(row["traced_dataset"])) if _is_id(row["traced_dataset"]) else None
        bad_at, seen_at = moment(row["bad_at"]), first_seen.get(row["id"])
        if not (bad_at and bad_at < opened_at):  # An incident that has reopened has the origin of its latest stretch.
            bad_at = first_bad.get(row["id"])
        recovered_for = sum((end - start for start, end in gaps[row["id"]]), timedelta())
        lasted = (row["resolved_at"] or opened_at) - opened_at - recovered_for
        records.append(
            Record(
                **{key: row[key] for key in COPIED},
                cause=row["stated_cause"] or row["traced_cause"],
                origin=origins.get(dataset) or origins.get(row["job"]),
                to_detect=opened_at - bad_at if bad_at and bad_at < opened_at else None,
                to_acknowledge=max(seen_at - opened_at, timedelta()) if seen_at else None,
                reopened_at=[end for _, end in gaps[row["id"]]],
                to_resolve=lasted if row["ending"] == Ending.RECOVERED else None,
                corrected=bool(row["stated_cause"]) and (dataset, row["stated_cause"]) != (traced, row["traced_cause"]),
            )
        )
    return records


def reopenings() -> QuerySet[TimelineEntry]:
    return TimelineEntry.objects.filter(kind=Kind.REOPENED, author="")


def _gaps(incidents: QuerySet[Incident]) -> dict[int, list[tuple[datetime, datetime]]]:
    """Maps each incident to the gaps between its endings and the failures that reopened it."""
    lines = TimelineEntry.objects.filter(incident__in=reopenings().filter(incident__in=incidents).values("incident"))
    lines = lines.filter(kind__in=[Kind.RESOLVED, Kind.CLOSED, Kind.REOPENED], author="")
    changes = lines.order_by("incident", "at", "id").values_list("incident", "at", "kind")
    return grouped(
        (key, (earlier[1], at))
        for earlier, (key, at, kind) in pairwise(changes)
        if kind == Kind.REOPENED and earlier[0] == key
    )


def _first_bad(incidents: QuerySet[Incident], gaps: dict[int, list[tuple[datetime, datetime]]]) -> dict[int, datetime]:
    """Tells when each incident that has reopened was first known to be bad, by the traces from before it reopened."""
    reopened = reopenings().filter(incident__in=incidents).values("incident")
    failures = Failure.objects.filter(incident__in=reopened, retracted=False)
    rows = failures.values_list("incident", "started_at", KT("answer__candidates__0__bad_at"))
    return earliest(
        (key, bad_at)
        for key, started_at, text in rows
        if (bad_at := moment(text)) and gaps[key] and started_at < gaps[key][0][1]
    )


def groups_of(records: Iterable[Record], keys: Callable[[Record], Iterable[Any]]) -> list[Group]:
    """Puts the largest group first. An incident with two keys, such as two owners, counts under each."""
    members = grouped((key, record) for record in records for key in keys(record))
    groups = [
        Group(key, len(own), sum(not one.ending for one in own), Durations.of(one.to_resolve for one in own).median)
        for key, own in members.items()
    ]
    return sorted(groups, key=lambda group: (-group.incidents, group.key is None, str(group.key)))


def _is_id(value: object) -> bool:
    """SQLite gives the text "null" for a null in JSON."""
    return str(value).isdigit()
