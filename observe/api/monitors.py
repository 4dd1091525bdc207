"""Routes for anomalies, monitors and their rules."""

from datetime import datetime
from typing import Any, Literal

from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Field, Router, Schema
from ninja.errors import HttpError
from ninja.pagination import paginate

from lineage.graph.lookup import in_namespace
from observe.api import shapes
from observe.api.auth import actor, admin
from observe.api.bodies import Reply, Strict, WithMatches, body_schema, entry_of
from observe.api.environments import InEnvironment, filtered
from observe.api.lineage import dataset_or_404
from observe.api.paging import KeyPagination
from observe.api.params import Id, Text
from observe.common.fields import write_entry
from observe.incidents.effects import with_effects, without_effects
from observe.monitors import queries
from observe.monitors.models import Anomaly, Monitor, MonitorRule
from observe.monitors.rules import RULE_FIELDS, read_rule
from observe.pipeline.changes import monitors as monitor_changes

router = Router(tags=["Monitors"])

State = Literal["learning", "watching", "unusual", "dormant", "off"]
Kind = Literal[shapes.MonitorKind, "column"]
Sensitivity = Literal["low", "normal", "high"]


class SegmentOut(Schema):
    column: str
    value: str | None = Field(description="Only for an admin token, and only with `show_values`.")


class PlacedAnomalyOut(shapes.AnomalyOut, InEnvironment):
    segment: SegmentOut | None = Field(description="The unusual or missing rows share one value of this column.")
    sql: shapes.TextOrNull = Field(description="A query that shows the values.")

    @staticmethod
    def resolve_segment(anomaly: Anomaly, context: dict[str, Any]) -> Reply | None:
        value = anomaly.segment_value if context["request"].auth.allows("admin") else None
        return {"column": anomaly.segment_column, "value": value} if anomaly.segment_column else None


class MonitorOut(InEnvironment):
    id: shapes.IdText
    kind: Kind
    name: str
    dataset: shapes.RefOut | None
    job: shapes.RefOut | None
    column: shapes.TextOrNull
    state: State
    reason: shapes.TextOrNull = Field(description="Why it judges nothing at present.")
    sensitivity: Sensitivity
    severity: shapes.Severity
    last_at: datetime = Field(description="Of its latest value.")
    url: str
    resolve_url = shapes.link_to("monitor")

    @staticmethod
    def resolve_reason(monitor: Monitor) -> str:
        return queries.reason(monitor, monitor.dataset)


class Marking(Strict):
    ending: Literal["expected", "new_normal"] | None = Field(description="Null takes the mark back.")


class RuleIn(body_schema(RULE_FIELDS)):  # type: ignore[misc]
    """Give one dataset, one job, or patterns, or none of them for every monitor. Give at least one setting."""


class RuleOut(WithMatches, RuleIn):
    id: shapes.IdText


def _rule(rule: MonitorRule) -> Reply:
    return write_entry(rule, RULE_FIELDS) | {"id": rule.id}


def _save(request: HttpRequest, body: RuleIn, id: int | None) -> Reply:
    return _rule(monitor_changes.save_rule(read_rule(entry_of(body)), id, actor(request))[0])


def _of_tables(namespace: str | None, name: str | None) -> Q:
    if namespace is None:
        if name is not None:
            raise HttpError(400, "name needs namespace")
        return Q()
    return Q(subject__in=in_namespace(namespace)) if name is None else Q(subject=dataset_or_404(namespace, name).id)


@router.get("anomalies", response=list[PlacedAnomalyOut])
@paginate(KeyPagination)
def anomalies(
    request: HttpRequest,
    namespace: Text | None = None,
    name: Text | None = None,
    kind: shapes.MonitorKind | None = None,
    open: bool | None = None,
    effects: bool = False,
    environment: Text | None = None,
) -> QuerySet[Anomaly]:
    """Lists past anomalies too, unless `open` is given. One fault is listed once, unless `name` or `effects` is."""
    found = filtered(queries.all_anomalies(), environment).filter(_of_tables(namespace, name))
    found = found if open is None else found.filter(ended_at__isnull=open)
    found = found.filter(kind=kind) if kind else found
    return found if effects or name else without_effects(found)


@router.post("anomalies/{id}/mark", response=PlacedAnomalyOut, auth=admin)
def mark(request: HttpRequest, id: Id, body: Marking) -> Anomaly:
    """Marks an anomaly and its effects as expected, or as the new normal."""
    try:
        monitor_changes.mark_anomalies(with_effects(get_object_or_404(Anomaly, id=id)), body.ending, actor(request))
    except ValueError as error:
        raise HttpError(400, str(error)) from None
    return get_object_or_404(queries.all_anomalies(), id=id)


@router.get("monitors", response=list[MonitorOut])
@paginate(KeyPagination)
def monitors(
    request: HttpRequest,
    namespace: Text | None = None,
    name: Text | None = None,
    kind: Kind | None = None,
    state: State | None = None,
    environment: Text | None = None,
) -> QuerySet[Monitor]:
    """The kinds `nulls` and `value` also list the monitors of profiled columns, which watch both."""
    found = filtered(queries.all_monitors(), environment).filter(_of_tables(namespace, name))
    return found.filter(queries.of_kind(kind) if kind else Q(), Q(state=state) if state else Q())


@router.get("monitor-rules", response=list[RuleOut])
@paginate(KeyPagination, convert=_rule)
def rules(request: HttpRequest) -> QuerySet[MonitorRule]:
    return MonitorRule.objects.all()


@router.post("monitor-rules", response={201: RuleOut}, auth=admin)
def create_rule(request: HttpRequest, body: RuleIn) -> Reply:
    return _save(request, body, None)


@router.put("monitor-rules/{id}", response=RuleOut, auth=admin)
def update_rule(request: HttpRequest, id: Id, body: RuleIn) -> Reply:
    return _save(request, body, get_object_or_404(MonitorRule, id=id).id)


@router.delete("monitor-rules/{id}", response={204: None}, auth=admin)
def delete_rule(request: HttpRequest, id: Id) -> None:
    monitor_changes.delete_rule(get_object_or_404(MonitorRule, id=id), actor(request))
