"""Routes for checks, their results and their traces."""

from datetime import datetime
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Field, Query, Router, Schema

from lineage.graph.lookup import in_namespace
from observe.api import shapes
from observe.api.auth import actor, admin
from observe.api.paging import Page, Paging, page
from observe.api.params import Id, Moment, Text
from observe.incidents.traces import check_trace
from observe.pipeline import overrides
from observe.quality.models import Check, CheckTable

router = Router(tags=["Checks"])


class ResultOut(Schema):
    at: datetime
    outcome: Literal["passed", "failed", "error", "skipped", "unknown"]
    severity: shapes.Severity
    expected: str
    actual: str
    message: str
    partition: str


class TraceOut(Schema):
    failed_at: datetime | None
    candidates: list[shapes.CandidateOut]


class Change(Schema):
    severity: shapes.Severity | Literal[""] | None = Field(None, description='"" goes back to what its tool sends.')
    retired: bool | None = None


@router.get("checks", response=Page[shapes.CheckOut])
def checks(
    request: HttpRequest, paging: Query[Paging], namespace: Text | None = None, status: shapes.CheckStatus | None = None
) -> Any:
    found = _checks()
    if namespace is not None:
        found = found.filter(
            id__in=CheckTable.objects.filter(dataset__in=in_namespace(namespace)).values("quality_check")
        )
    if status:
        found = found.filter(status=status)
    return page(request, found, lambda rows: list(map(shapes.check, rows)))


@router.get("checks/{id}", response=shapes.CheckOut)
def check(request: HttpRequest, id: Id) -> Any:
    return shapes.check(get_object_or_404(_checks(), id=id))


@router.patch("checks/{id}", response=shapes.CheckOut, auth=admin)
def change_check(request: HttpRequest, id: Id, change: Change) -> Any:
    """Raises or lowers its severity, or retires it."""
    found = get_object_or_404(Check, id=id)
    if change.severity is not None:
        overrides.set_severity(found, change.severity, actor(request))
    if change.retired is not None:
        overrides.set_retired(found, change.retired, actor(request))
    return check(request, id)


@router.get("checks/{id}/results", response=Page[ResultOut])
def results(
    request: HttpRequest, id: Id, before: Moment | None = None, limit: Annotated[int, Field(ge=1, le=1000)] = 200
) -> Any:
    """Newest first."""
    found = get_object_or_404(Check, id=id).results.order_by("-at")
    rows = list((found.filter(at__lt=before) if before else found)[:limit])
    if len(rows) < limit:
        return {"items": rows, "next": None}
    # The next page starts before this instant, so this one takes every result that shares it.
    last = rows[-1].at
    rows = [row for row in rows if row.at > last] + list(found.filter(at=last))
    return {
        "items": rows,
        "next": request.build_absolute_uri("?" + urlencode({"before": last.isoformat(), "limit": limit})),
    }


@router.get("checks/{id}/trace", response=TraceOut)
def trace(request: HttpRequest, id: Id, at: Moment | None = None) -> Any:
    """For its latest failure, or its latest at or before `at`. Best first, one for each dataset."""
    found = check_trace(get_object_or_404(Check, id=id), at)
    return {"failed_at": found.at, "candidates": list(map(shapes.candidate, found.candidates))}


def _checks() -> Any:
    return Check.objects.select_related("dataset").defer("content", "dataset__columns", "dataset__column_names")
