"""Routes for incidents, and for what people do about them."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from typing import Any, Literal

from django.db.models import Q
from django.http import HttpRequest
from ninja import Field, Query, Router, Schema
from ninja.errors import HttpError

from lineage.graph.lookup import in_namespace
from lineage.store.bulk import select
from observe.accounts.models import User
from observe.api import shapes
from observe.api.auth import actor, admin
from observe.api.lineage import dataset_or_404
from observe.api.paging import Page, Paging, page
from observe.api.params import Id, Moment, Text
from observe.incidents import actions
from observe.incidents.models import Failure, Incident
from observe.incidents.queries import find
from observe.tracing.answer import Cause

router = Router(tags=["Incidents"])


class IncidentOut(shapes.IncidentBrief):
    state: Literal["open", "resolved"]
    checks: list[str]
    jobs: list[str]
    slas: list[str]
    owners: list[str]
    impact_count: int
    opened_at: datetime
    resolved_at: datetime | None
    acknowledged_by: str | None
    assignee: str | None
    muted_until: datetime | None


class EntryOut(Schema):
    at: datetime
    kind: str
    author: str
    text: str


class ImpactOut(Schema):
    dataset: shapes.Ref
    job: shapes.Ref | None
    columns: list[str] = Field(description="Empty where whole rows are affected.")
    owners: list[str]
    has_read: bool = Field(description="Otherwise it will read the bad data on its next run.")


class IncidentDetail(IncidentOut):
    impact: list[ImpactOut]
    timeline: list[EntryOut]


class Assignment(Schema):
    username: Text | None


class Comment(Schema):
    text: str


class Muting(Schema):
    until: Moment | None


class DatasetReference(Schema):
    namespace: Text
    name: Text


class StatedOrigin(Schema):
    dataset: DatasetReference | None = Field(description="Null goes back to the traced origin.")
    cause: Cause = "bad_data"
    note: str = ""


@router.get("incidents", response=Page[IncidentOut])
def incidents(
    request: HttpRequest,
    paging: Query[Paging],
    namespace: Text | None = None,
    state: Literal["open", "resolved"] | None = None,
) -> Any:
    found = Incident.objects.filter(state__in=[state] if state else ["open", "resolved"]).select_related("assignee")
    if namespace is not None:
        tables = in_namespace(namespace)
        found = found.filter(
            Q(dataset__in=tables) | Q(id__in=Failure.objects.filter(dataset__in=tables).values("incident"))
        )
    return page(request, found, _incidents)


@router.get("incidents/{id}", response=IncidentDetail)
def incident(request: HttpRequest, id: Id) -> Any:
    """The id of an incident that was merged gives the one that it joined."""
    found = _found(id)
    impacts = found.impacts.filter(depth__gt=0).select_related("dataset", "job").order_by("depth", "dataset__sort_name")
    impact = [
        {"dataset": shapes.ref(row.dataset), "job": shapes.ref(row.job), "owners": row.dataset.owners}
        | {"columns": row.columns, "has_read": row.has_read}
        for row in impacts
    ]
    return _incidents([found])[0] | {"impact": impact, "timeline": list(found.entries.order_by("at", "id"))}


@router.post("incidents/{id}/acknowledge", response=IncidentDetail, auth=admin)
def acknowledge(request: HttpRequest, id: Id) -> Any:
    return _act(request, id, actions.acknowledge)


@router.post("incidents/{id}/assign", response=IncidentDetail, auth=admin)
def assign(request: HttpRequest, id: Id, body: Assignment) -> Any:
    user = User.objects.filter(username=body.username, is_active=True).first()
    if body.username is not None and user is None:
        raise HttpError(404, f"there is no user {body.username}")
    return _act(request, id, actions.assign, user)


@router.post("incidents/{id}/comments", response=IncidentDetail, auth=admin)
def comment(request: HttpRequest, id: Id, body: Comment) -> Any:
    return _act(request, id, actions.comment, body.text)


@router.post("incidents/{id}/mute", response=IncidentDetail, auth=admin)
def mute(request: HttpRequest, id: Id, body: Muting) -> Any:
    return _act(request, id, actions.mute, body.until)


@router.post("incidents/{id}/resolve", response=IncidentDetail, auth=admin)
def resolve(request: HttpRequest, id: Id) -> Any:
    return _act(request, id, actions.resolve)


@router.post("incidents/{id}/origin", response=IncidentDetail, auth=admin)
def state_origin(request: HttpRequest, id: Id, body: StatedOrigin) -> Any:
    """Records the real origin, which overrides the ranking."""
    dataset = body.dataset and dataset_or_404(body.dataset.namespace, body.dataset.name)
    return _act(request, id, actions.state_origin, dataset, body.cause, body.note)


def _act(request: HttpRequest, key: int, action: Callable[..., None], *arguments: object) -> Any:
    try:
        action(_found(key), *arguments, actor(request))
    except ValueError as error:
        raise HttpError(400, str(error)) from None
    return incident(request, key)


def _found(key: int) -> Incident:
    if found := find(key):
        return found
    raise HttpError(404, "there is no such incident")


def _incidents(rows: list[Incident]) -> list[dict[str, Any]]:
    members: dict[tuple[int, str], set[str]] = defaultdict(set)
    lists = {"check": "checks", "check_error": "checks", "job": "jobs", "sla": "slas"}
    for key, kind, subject in select(Failure, "incident_id kind subject", "incident_id", [row.id for row in rows]):
        members[key, lists[kind]].add(str(subject))
    return [
        shapes.incident_brief(row)
        | {name: sorted(members[row.id, name]) for name in lists.values()}
        | {
            name: getattr(row, name)
            for name in ("state", "owners", "impact_count", "opened_at", "resolved_at", "muted_until")
        }
        | {"acknowledged_by": row.acknowledged_by or None, "assignee": row.assignee and row.assignee.username}
        for row in rows
    ]
