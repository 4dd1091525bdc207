"""Routes for the event log, datasets, runs and the graph."""

from datetime import datetime
from typing import Annotated, Any, Literal

from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Field, Query, Router, Schema
from ninja.errors import HttpError

from lineage.core.ids import run_key
from lineage.graph.lookup import find_dataset, in_namespace
from lineage.graph.walk import walk
from lineage.store.bulk import select
from lineage.store.models import Dataset, Job, Name, Run
from observe.api import shapes
from observe.api.paging import Page, Paging, page
from observe.api.params import Text
from observe.incidents.backlog import measure_backlog
from observe.incidents.models import Impact

MAX_DEPTH = 100

router = Router(tags=["Lineage"])


class Status(Schema):
    events: int = Field(description="Distinct events that are stored.")
    pending: int = Field(description="Events not yet reflected in the graph, checks, traces and incidents.")
    rejected: int
    set_aside: int = Field(description="Stored events that could not be folded.")


class DatasetOut(shapes.Ref):
    status: shapes.TableStatus
    suspect: bool = Field(description="It has read the bad data of an open incident upstream.")
    owners: list[str]
    tags: list[str]
    dropped: bool
    last_written_at: datetime | None
    url: str


class RunOut(Schema):
    id: str
    state: Literal["running", "completed", "failed", "aborted"]
    job: shapes.Ref
    started_at: datetime
    ended_at: datetime | None
    error: str | None
    url: str


class Node(shapes.Ref):
    type: Literal["dataset", "job"]
    depth: int


class Arrow(Schema):
    source: str
    target: str
    last_seen: datetime


class GraphOut(Schema):
    nodes: list[Node]
    edges: list[Arrow]


def dataset_or_404(namespace: str, name: str) -> Dataset:
    if dataset := find_dataset(namespace, name):
        return dataset
    raise HttpError(404, f"no event has named the dataset {name} in {namespace}")


@router.get("status", response=Status)
def status(request: HttpRequest) -> Any:
    return measure_backlog()._asdict()


@router.get("datasets", response=Page[DatasetOut])
def datasets(request: HttpRequest, paging: Query[Paging], namespace: Text | None = None, q: Text = "") -> Any:
    found = Dataset.objects.select_related("quality").defer("columns", "column_names", "description")
    if namespace is not None:
        found = found.filter(id__in=in_namespace(namespace))
    if q:
        found = found.filter(id__in=Name.objects.filter(name__icontains=q).values("dataset"))
    return page(request, found, _datasets)


def _datasets(rows: list[Dataset]) -> list[dict[str, Any]]:
    suspects = {
        row.dataset_id
        for row in select(
            Impact, "dataset_id", "dataset_id", [row.id for row in rows], "active AND has_read AND depth > 0"
        )
    }
    return [
        {name: getattr(row, name) for name in ("namespace", "name", "owners", "tags", "dropped", "last_written_at")}
        | {"id": str(row.id), "suspect": row.id in suspects, "url": shapes.url("datasets", row.id)}
        | {"status": row.quality.status if hasattr(row, "quality") else "unchecked"}
        for row in rows
    ]


@router.get("runs/{path:runId}", response=RunOut)
def run(request: HttpRequest, runId: Text) -> Any:
    """By the id that was sent."""
    found = get_object_or_404(Run.objects.select_related("job"), id=run_key(runId))
    fields = {name: getattr(found, name) for name in ("state", "started_at", "ended_at")}
    return fields | {
        "id": runId,
        "job": shapes.ref(found.job),
        "error": found.error or None,
        "url": shapes.url("runs", found.id),
    }


@router.get("graph", response=GraphOut)
def graph(
    request: HttpRequest,
    namespace: Text,
    name: Text,
    direction: Literal["upstream", "downstream", "both"] = "both",
    depth: Annotated[int, Field(ge=0, le=MAX_DEPTH)] = 3,
) -> Any:
    """Depth counts dataset hops."""
    found = walk([dataset_or_404(namespace, name).id], direction, depth)
    nodes = [
        {"id": str(row.id), "type": kind, "namespace": row.namespace, "name": row.name, "depth": depths[row.id]}
        for kind, model, depths in (("dataset", Dataset, found.datasets), ("job", Job, found.jobs))
        for row in sorted(select(model, "name namespace id", "id", depths))
    ]
    edges = [{"source": str(source), "target": str(target), "last_seen": seen} for source, target, seen in found.edges]
    return {"nodes": nodes, "edges": edges}
