"""What pages, the API and the command line ask about incidents."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import NamedTuple

import msgspec
from django.db.models import Count, Exists, F, Min, OuterRef, Q, QuerySet

from lineage.core.names import DatasetName, schema_of
from lineage.core.pairs import grouped
from lineage.events.labels.marks import capital
from lineage.graph.lookup import in_namespace
from lineage.graph.queries import job_and_children
from lineage.store.bulk import select_links
from lineage.store.models import Dataset, Edge, Job
from observe.incidents.endings import Ending
from observe.incidents.models import Failure, Impact, Incident, TimelineEntry
from observe.incidents.titles import WHAT_BROKE
from observe.quality.models import Check
from observe.quality.queries import SEVERITY_RANK, TABLE_STATUS
from observe.quality.terms import CheckStatus
from observe.tracing.answer import Candidate


def find(key: int) -> Incident | None:
    """Finds an incident by its id, or by the id of one that was merged into it."""
    incident = Incident.objects.filter(id=key).select_related("merged_into").first()
    return incident and (incident.merged_into or incident)


def all_incidents() -> QuerySet[Incident]:
    """Lists open and resolved incidents, which can be sorted by `severity_rank`."""
    rows = Incident.objects.exclude(state=Incident.State.MERGED).select_related("assignee")
    return rows.alias(severity_rank=SEVERITY_RANK)


def open_incidents() -> QuerySet[Incident]:
    """Lists the open incidents, the most urgent first."""
    rows = all_incidents().filter(state=Incident.State.OPEN)
    return rows.order_by("-severity_rank", "-impact_count", "-opened_at", "id")


def closed_but_failing() -> QuerySet[Incident]:
    """Lists the incidents that a person has closed, and in which something still fails."""
    ongoing = Failure.objects.filter(incident=OuterRef("pk"), ended_at=None, retracted=False)
    closed = all_incidents().filter(state=Incident.State.RESOLVED, ending=Ending.BY_HAND)
    return closed.filter(Exists(ongoing)).order_by("-resolved_at", "id")


def open_incidents_affecting(dataset_ids: Collection[int]) -> QuerySet[Incident]:
    """Lists the open incidents that began in one of these datasets, or upstream of one."""
    return open_at(None).filter(
        id__in=Impact.objects.filter(dataset_id__in=dataset_ids, active=True).values("incident")
    )


def open_at(at: datetime | None) -> QuerySet[Incident]:
    """Lists the incidents that are open now, or that were open at a past time."""
    if not at:
        return Incident.objects.filter(state=Incident.State.OPEN)
    unresolved = Q(state=Incident.State.OPEN) | Q(state=Incident.State.RESOLVED, resolved_at__gt=at)
    return Incident.objects.filter(unresolved, opened_at__lte=at)


def suspects() -> QuerySet[Impact]:
    """A dataset is suspect when it has read the bad data of an open incident that is more than an anomaly.

    After that incident has resolved, a dataset is suspect while it still holds bad rows, even if it is the origin.
    """
    reached = Impact.objects.filter(active=True, has_read=True, advisory=False, dataset__dropped=False)
    return reached.filter(Q(depth__gt=0) | Q(unmended=True))


def left_unmended() -> QuerySet[Incident]:
    """Lists the resolved incidents after which some tables still hold bad rows."""
    left = all_incidents().filter(id__in=suspects().filter(unmended=True).values("incident"))
    return left.filter(state=Incident.State.RESOLVED).order_by("-resolved_at", "id")


def unmended_tables(incidents: Collection[Incident]) -> dict[int, list[Dataset]]:
    """Lists, for each of these incidents that has resolved, the tables that still hold its bad rows."""
    ids = [one.id for one in incidents if one.unmended_count and one.outcome == "resolved"]
    rows = suspects().filter(incident__in=ids, unmended=True).order_by("depth", "dataset__sort_name")
    rows = rows.select_related("dataset").only("incident", "dataset__namespace", "dataset__name")
    return grouped((row.incident_id, row.dataset) for row in rows)


def datasets_with_status() -> QuerySet[Dataset]:
    """Lists datasets with `status` and `suspect`, and without the large fields that lists do not show."""
    rows = Dataset.objects.defer("columns", "column_names", "description")
    return rows.annotate(status=TABLE_STATUS, suspect=Exists(suspects().filter(dataset=OuterRef("pk"))))


def upstream_incidents(dataset: Dataset) -> QuerySet[Incident]:
    """Lists the incidents that make a dataset suspect."""
    return Incident.objects.filter(id__in=suspects().filter(dataset=dataset).values("incident"))


def incidents_reaching(dataset: Dataset) -> QuerySet[Incident]:
    """Lists the open incidents that began in a dataset, and the incidents that make it suspect."""
    began = Impact.objects.filter(dataset=dataset, active=True, depth=0).values("incident")
    return Incident.objects.filter(id__in=began) | upstream_incidents(dataset)


def incidents_of_dataset(dataset: Dataset) -> QuerySet[Incident]:
    """Lists the incidents that began in a dataset, showed in it, or make it suspect now. Open ones come first."""
    showed = Failure.objects.filter(dataset=dataset, retracted=False).values_list("incident")
    reached = suspects().filter(dataset=dataset).values_list("incident")
    began = Incident.objects.filter(dataset=dataset).values_list("id")
    return all_incidents().filter(id__in=showed.union(reached, began)).order_by("state", "-opened_at")


def incidents_of_job(job: Job) -> QuerySet[Incident]:
    """Lists the incidents in which a job, its children or their checks failed, and the open ones that began in it."""
    jobs = job_and_children(job).values_list("id")
    subjects = jobs.union(Check.objects.filter(job__in=jobs).values_list("id"))
    failed = Failure.objects.filter(subject__in=subjects, retracted=False).values_list("incident")
    began = open_at(None).filter(job=job).values_list("id")
    return all_incidents().filter(id__in=failed.union(began)).order_by("state", "-opened_at")


def incidents_in_namespace(namespace: str) -> QuerySet[Incident]:
    """Lists the incidents that began or showed in a dataset of this namespace."""
    tables = in_namespace(namespace)
    showed = Failure.objects.filter(dataset__in=tables).values("incident")
    return all_incidents().filter(Q(dataset__in=tables) | Q(id__in=showed))


def open_incidents_of(check_ids: Collection[int]) -> dict[int, Incident]:
    """Maps each failing check to the incident of its latest failure that has not ended."""
    failures = Failure.objects.filter(subject__in=check_ids, ended_at=None, incident__isnull=False)
    return {
        failure.subject: failure.incident
        for failure in failures.select_related("incident").order_by("started_at")
        if failure.incident
    }


def failing_checks(dataset: Dataset, at: datetime | None) -> QuerySet[Check]:
    """Lists the checks of a dataset that fail or cannot run, now or at a past time."""
    checks = Check.objects.filter(tables__dataset=dataset).distinct().order_by("name", "id")
    if not at:
        return checks.filter(status__in=[CheckStatus.FAILED, CheckStatus.ERROR])
    failures = Failure.objects.filter(started_at__lte=at, retracted=False).exclude(ended_at__lte=at)
    return checks.filter(id__in=failures.values("subject"))


def failures_of(incident: Incident) -> QuerySet[Failure]:
    """Lists the failures that an incident explains. Those that have not ended come first."""
    failures = incident.failures.filter(retracted=False).select_related("dataset")
    return failures.order_by(F("ended_at").desc(nulls_first=True), "started_at", "name", "id")


def timeline_of(incident: Incident) -> QuerySet[TimelineEntry]:
    """Lists an incident's timeline, oldest first."""
    return incident.entries.order_by("at", "id")


def downstream_of(incident: Incident) -> QuerySet[Impact]:
    """Lists an incident's impact, without its origin and the tables that have been dropped."""
    return incident.impacts.filter(depth__gt=0, dataset__dropped=False).select_related("dataset", "job")


def with_what_broke(incidents: Collection[Incident]) -> list[tuple[Incident, str]]:
    """Pairs each incident with words such as "3 checks failed, 2 SLAs missed".

    Like its title, the words of an open incident count only what still fails.
    """
    words: dict[int, list[str]] = {incident.id: [] for incident in incidents}
    failures = Failure.objects.filter(incident__in=list(words), retracted=False, effect_of=None)
    still_open = [incident for incident in incidents if incident.state == Incident.State.OPEN]
    over = Q(ended_at__isnull=False) | Q(id__in=[key for incident in still_open for key in incident.dismissed])
    kinds = failures.exclude(over, incident__in=still_open).values_list("incident", "kind")
    about = Count("subject", distinct=True), Min("name"), Min("label"), Min("dataset__name")
    for key, kind, count, name, label, table in kinds.annotate(*about).order_by("kind"):
        (one, several), what = WHAT_BROKE[kind], Failure(kind=kind, name=name, label=label).in_sentence
        # Checks of several tables can have the same words.
        place = f" on `{table.rpartition('.')[2]}`" if table and what.startswith('"') else ""
        words[key].append(one.format(what) + place if count == 1 else several.format(f"{count:,}"))
    return [(incident, capital(", ".join(words[incident.id]))) for incident in incidents]


def other_candidates(incident: Incident, failures: Iterable[Failure]) -> list[Candidate]:
    """Lists the other candidates of the trace that gave the incident its origin, so that all shares add up to one."""
    traced, origin = msgspec.convert(incident.answer, Candidate), incident.origin
    traces = sorted((failure.trace.candidates for failure in failures), key=lambda found: found[:1] != [traced])
    own = next((found for found in traces if found and found[0].dataset == traced.dataset), [])
    return [other for other in own if _place_of(other) != _place_of(origin)]


def _place_of(candidate: Candidate) -> str | None:
    place = candidate.dataset or candidate.job
    return place.id if place else None


def earlier_origin(failure: Failure, latest: Candidate) -> Candidate | None:
    """Gives the origin of the first failure in a stretch, if it differs from that of the latest failure.

    An origin that a person stated holds for the whole stretch.
    """
    if failure.incident and failure.incident.stated_origin:
        return None
    first = failure.origin or latest
    return None if (first.dataset, first.cause) == (latest.dataset, latest.cause) else first


class InvolvedDatasets(NamedTuple):
    """The ids of datasets, by their part in the incidents that are open."""

    origins: set[int]
    suspects: set[int]
    failing: set[int]


def involved_datasets() -> InvolvedDatasets:
    incidents = open_at(None)
    parts = (incidents, suspects(), Failure.objects.filter(incident__in=incidents))
    return InvolvedDatasets(*({key for (key,) in rows.values_list("dataset_id") if key} for rows in parts))


class FailedWriter(NamedTuple):
    job: Job
    since: datetime
    incident_id: int | None


def failed_writers(dataset_ids: Collection[int]) -> dict[int, list[FailedWriter]]:
    """Lists the failing jobs that write each of these datasets, the longest failing first.

    The table's checks may still pass, on the data of an earlier run. A job counts until it succeeds or another job
    writes the table, whatever has become of its incident.
    """
    ongoing = Failure.objects.filter(kind=Failure.Kind.JOB, ended_at=None, retracted=False)
    failures = list(ongoing.defer("answer").order_by("started_at", "id")) if dataset_ids else []
    wanted, written = set(dataset_ids), defaultdict(set)
    for job_id, dataset_id in select_links(Edge, "dataset_id", "job_id", {one.subject for one in failures}, "writes"):
        if dataset_id in wanted:
            written[job_id].add(dataset_id)
    if not written:
        return {}
    jobs = Job.objects.only("namespace", "name", "label").in_bulk(list(written))
    tables = Dataset.objects.only("namespace", "name", "last_written_at").in_bulk(
        {key for job_id in jobs for key in written[job_id]}
    )
    found = defaultdict(list)
    for failure in (failure for failure in failures if failure.subject in jobs):
        for table in (tables[key] for key in written[failure.subject] if key in tables):
            in_target = failure.partition in ("", schema_of(DatasetName(table.namespace, table.name)))
            if in_target and (table.last_written_at or failure.last_at) <= failure.last_at:
                found[table.id].append(FailedWriter(jobs[failure.subject], failure.started_at, failure.incident_id))
    return dict(found)
