"""Routes for incidents, and for what people do about them."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Literal

from django.db.models import Prefetch, QuerySet, prefetch_related_objects
from django.http import HttpRequest
from ninja import Field, Router, Schema
from ninja.errors import HttpError
from ninja.pagination import paginate

from observe.accounts.models import User
from observe.api import shapes
from observe.api.auth import actor, admin
from observe.api.catalogue import ExposureOut
from observe.api.environments import InEnvironment, filtered
from observe.api.lineage import dataset_or_404
from observe.api.paging import DEFAULT_LIMIT, KeyPagination, ListPagination
from observe.api.params import Id, Moment, Text
from observe.catalog.exposures.queries import AffectedExposure, affected_by
from observe.incidents import actions, queries
from observe.incidents.endings import Ending
from observe.incidents.models import Failure, Impact, Incident, TimelineEntry
from observe.incidents.removals import removal_of_incident
from observe.incidents.repair.plan import RepairPlan, repair_plan
from observe.tracing.answer import Cause

router = Router(tags=["Incidents"])

# `IncidentOut` lists what failed. This loads it for many incidents at once, and leaves out the stored traces.
FAILURES = Prefetch("failures", Failure.objects.only("incident", "kind", "subject", "anomaly"))


EndingOrNull = Annotated[Ending | None, shapes.EMPTY_IS_NULL]


def _subjects_of(*kinds: str) -> Any:
    """Makes the resolver of a field that lists the ids of what failed, for failures of these kinds."""
    return staticmethod(lambda row: sorted({str(one.subject) for one in row.failures.all() if one.kind in kinds}))


class IncidentOut(shapes.IncidentBrief, InEnvironment):
    state: Literal["open", "resolved"]
    checks: list[str]
    jobs: list[str]
    slas: list[str]
    owners: list[str]
    impact_count: int
    unmended_count: int = Field(description="Tables that still hold its bad rows, although it has resolved.")
    anomalies: list[str]
    opened_at: datetime
    resolved_at: datetime | None = Field(description="When it ended, in whatever way.")
    ending: EndingOrNull = Field(description='Only "recovered" means that the data is good again. Null while open.')
    ended_by: shapes.TextOrNull
    acknowledged_by: shapes.TextOrNull
    assignee: str | None
    muted_until: datetime | None

    resolve_checks = _subjects_of(Failure.Kind.CHECK, Failure.Kind.CHECK_ERROR)
    resolve_jobs = _subjects_of(Failure.Kind.JOB)
    resolve_slas = _subjects_of(Failure.Kind.SLA)

    @staticmethod
    def resolve_anomalies(incident: Incident) -> list[str]:
        return sorted(str(failure.anomaly_id) for failure in incident.failures.all() if failure.anomaly_id)

    @staticmethod
    def resolve_assignee(incident: Incident) -> str | None:
        return incident.assignee.username if incident.assignee else None


class TimelineEntryOut(Schema):
    at: datetime
    kind: str
    author: str
    text: str

    @staticmethod
    def resolve_text(entry: TimelineEntry) -> str:
        return entry.shown_text


class ImpactOut(Schema):
    dataset: shapes.RefOut
    job: shapes.RefOut | None
    columns: list[str] = Field(description="Empty where whole rows are affected.")
    owners: list[str] = Field(validation_alias="dataset.owners")
    has_read: bool = Field(description="Otherwise it will read the bad data on its next run.")
    unmended: bool = Field(description="The incident has resolved, and the table still holds its bad rows.")


class AffectedExposureOut(Schema):
    exposure: ExposureOut
    reached: bool = Field(description="Otherwise a table that it reads will be affected on its next run.")


class IncidentDetail(IncidentOut):
    exposures: list[AffectedExposureOut]
    impact: list[ImpactOut]
    timeline: list[TimelineEntryOut] = Field(description=f"The latest {DEFAULT_LIMIT} entries, oldest first.")
    timeline_count: int = Field(description="How many entries there are. `incidents/{id}/timeline` lists them all.")

    @staticmethod
    def resolve_exposures(incident: Incident) -> list[AffectedExposure]:
        return affected_by([incident.id])[incident.id]

    @staticmethod
    def resolve_impact(incident: Incident) -> QuerySet[Impact]:
        return queries.downstream_of(incident).order_by("depth", "dataset__sort_name")

    @staticmethod
    def resolve_timeline(incident: Incident) -> list[TimelineEntry]:
        return list(queries.timeline_of(incident).reverse()[:DEFAULT_LIMIT])[::-1]

    @staticmethod
    def resolve_timeline_count(incident: Incident) -> int:
        return incident.entries.count()


class RepairStepOut(Schema):
    job: shapes.RefOut | None
    dataset: shapes.RefOut | None
    since: datetime | None = Field(description="The first period to run again, or else the start of the first bad run.")
    keeps_bad_rows: bool | None = Field(description="Its next ordinary run will not mend it. Null where no event says.")
    action: str
    command: str | None = Field(description="For dbt and Airflow, quoted for a POSIX shell.")
    done: bool
    done_at: datetime | None
    done_by: shapes.TextOrNull = Field(description="Who marked the table as mended, if a person did.")
    holds_bad_rows: bool


class RepairCheckOut(Schema):
    id: shapes.IdText = Field(validation_alias="subject")
    name: str


class RepairOut(Schema):
    steps: list[RepairStepOut]
    commands: list[str] = Field(description="The fewest commands that do what is left, in order, for a POSIX shell.")
    checks: list[RepairCheckOut] = Field(description="The checks that have yet to pass again.")
    more_tables: int = Field(description="Affected tables beyond the nearest 1,000, which have no step.")

    @staticmethod
    def resolve_checks(plan: RepairPlan) -> list[Failure]:
        """A check has a failure for each of its bad partitions, and is listed once."""
        return list({failure.subject: failure for failure in plan.checks}.values())


class Assignment(Schema):
    username: Text | None


class Comment(Schema):
    text: str


class Muting(Schema):
    until: Moment | None


class DatasetReference(Schema):
    namespace: Text
    name: Text


class Mending(Schema):
    dataset: DatasetReference | None = Field(None, description="Null means every table of the repair plan.")
    mended: bool = Field(True, description="False takes the mark back.")


class StatedOrigin(Schema):
    dataset: DatasetReference | None = Field(description="Null goes back to the traced origin.")
    cause: Cause = "bad_data"
    note: str = ""


@router.get("incidents", response=list[IncidentOut])
@paginate(KeyPagination)
def incidents(
    request: HttpRequest,
    namespace: Text | None = None,
    state: Literal["open", "resolved"] | None = None,
    environment: Text | None = None,
) -> QuerySet[Incident]:
    found = queries.all_incidents() if namespace is None else queries.incidents_in_namespace(namespace)
    return filtered(found.filter(state=state) if state else found, environment).prefetch_related(FAILURES)


@router.get("incidents/{id}", response=IncidentDetail)
def incident(request: HttpRequest, id: Id) -> Incident:
    """The id of an incident that was merged gives the one that it joined."""
    found = incident_or_404(id)
    prefetch_related_objects([found], FAILURES)
    return found


@router.get("incidents/{id}/timeline", response=list[TimelineEntryOut])
@paginate(ListPagination)
def timeline(request: HttpRequest, id: Id) -> QuerySet[TimelineEntry]:
    """Lists every entry of the timeline, oldest first."""
    return queries.timeline_of(incident_or_404(id))


@router.get("incidents/{id}/repair", response=RepairOut)
def repair(request: HttpRequest, id: Id) -> RepairPlan:
    """Lists the steps that mend the incident, in the order to run them."""
    return repair_plan(incident_or_404(id))


@router.post("incidents/{id}/acknowledge", response=IncidentDetail, auth=admin)
def acknowledge(request: HttpRequest, id: Id) -> Incident:
    return _act(request, id, actions.acknowledge)


@router.post("incidents/{id}/assign", response=IncidentDetail, auth=admin)
def assign(request: HttpRequest, id: Id, body: Assignment) -> Incident:
    user = User.objects.filter(username=body.username, is_active=True).first()
    if body.username is not None and user is None:
        raise HttpError(404, f"there is no user {body.username}")
    return _act(request, id, actions.assign, user)


@router.post("incidents/{id}/comments", response=IncidentDetail, auth=admin)
def comment(request: HttpRequest, id: Id, body: Comment) -> Incident:
    return _act(request, id, actions.comment, body.text)


@router.post("incidents/{id}/mute", response=IncidentDetail, auth=admin)
def mute(request: HttpRequest, id: Id, body: Muting) -> Incident:
    return _act(request, id, actions.mute, body.until)


@router.post("incidents/{id}/verify", response=IncidentDetail, auth=admin)
def verify(request: HttpRequest, id: Id) -> Incident:
    """Has a worker ask the warehouse again. The answer comes on the timeline."""
    return _act(request, id, actions.verify)


@router.post("incidents/{id}/resolve", response=IncidentDetail, auth=admin)
def resolve(request: HttpRequest, id: Id) -> Incident:
    return _act(request, id, actions.resolve)


@router.post("incidents/{id}/reopen", response=IncidentDetail, auth=admin)
def reopen(request: HttpRequest, id: Id) -> Incident:
    """Undoes a resolve, while something in the incident still fails."""
    return _act(request, id, actions.reopen)


@router.post("incidents/{id}/origin", response=IncidentDetail, auth=admin)
def state_origin(request: HttpRequest, id: Id, body: StatedOrigin) -> Incident:
    """Records the real origin, which overrides the ranking."""
    dataset = body.dataset and dataset_or_404(body.dataset.namespace, body.dataset.name)
    return _act(request, id, actions.state_origin, dataset, body.cause, body.note)


@router.post("incidents/{id}/mended", response=IncidentDetail, auth=admin)
def mark_mended(request: HttpRequest, id: Id, body: Mending) -> Incident:
    """Says that a table is mended, where no event shows it."""
    dataset = body.dataset and dataset_or_404(body.dataset.namespace, body.dataset.name)
    return _act(request, id, actions.mark_mended, dataset, body.mended)


def _act(request: HttpRequest, key: int, action: Callable[..., None], *arguments: object) -> Incident:
    try:
        action(incident_or_404(key), *arguments, actor(request))
    except ValueError as error:
        raise HttpError(400, str(error)) from None
    return incident(request, key)


def incident_or_404(key: int) -> Incident:
    if found := queries.find(key):
        return found
    if removal := removal_of_incident(key):
        raise HttpError(410, removal.get_reason_display().lower())
    raise HttpError(404, "there is no such incident")
