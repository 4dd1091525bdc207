"""Routes for one dataset, for jobs and their runs, for exposures, and for search."""

from datetime import datetime
from functools import partial
from typing import Annotated, Any

from django.db.models import QuerySet
from django.http import Http404, HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Field, Router, Schema
from ninja.pagination import paginate

from lineage.graph.columns import known_columns
from lineage.graph.lookup import dataset_by_id
from lineage.graph.queries import jobs_using
from lineage.store.models import Dataset, Job, Name, Run
from observe.api import shapes
from observe.api.environments import InEnvironment, filtered, named_environment
from observe.api.lineage import DatasetOut, RunOut, dataset_or_404, listed_datasets
from observe.api.paging import KeyPagination, ListPagination, TimePagination
from observe.api.params import Id, Text
from observe.catalog import search
from observe.catalog.exposures import queries as exposures
from observe.catalog.trust import judge_trust
from observe.scope.hiding.queries import IS_HIDDEN

router = Router(tags=["Lineage"])


class DatasetColumnOut(Schema):
    name: str
    type: str
    description: str


class SpellingOut(Schema):
    namespace: str
    name: str


class DatasetDetail(DatasetOut):
    description: str
    is_view: bool
    row_count: int | None = Field(description="Of its last write.")
    complete_schema: bool = Field(description="Otherwise `columns` may leave some out.")
    columns: list[DatasetColumnOut]
    names: list[SpellingOut]
    writers: list[shapes.RefOut]
    readers: list[shapes.RefOut]
    trust: shapes.TrustOut
    resolve_trust = staticmethod(judge_trust)
    resolve_columns = staticmethod(known_columns)
    resolve_writers = staticmethod(partial(jobs_using, writes=True))
    resolve_readers = staticmethod(partial(jobs_using, writes=False))

    @staticmethod
    def resolve_names(dataset: Dataset) -> QuerySet[Name]:
        return dataset.names.order_by(*Name.PREFERENCE)


class JobOut(shapes.RefOut, InEnvironment):
    label: str
    parent_id: shapes.IdText | None
    integration: shapes.TextOrNull
    kind: shapes.TextOrNull
    description: str
    owners: list[str]
    tags: list[str]
    last_state: shapes.TextOrNull
    last_run_at: datetime | None
    hidden: bool = False
    url: str
    resolve_url = shapes.link_to("job")


def _ends(job: Job, writes: bool) -> QuerySet[Dataset]:
    rows = Dataset.objects.filter(id__in=job.edges.filter(writes=writes).values("dataset"))
    return rows.only("namespace", "name").order_by("sort_name", "id")


class JobDetail(JobOut):
    inputs: list[shapes.RefOut]
    outputs: list[shapes.RefOut]

    resolve_inputs = staticmethod(partial(_ends, writes=False))
    resolve_outputs = staticmethod(partial(_ends, writes=True))


class ExposureOut(Schema):
    id: shapes.IdText
    name: str
    project: shapes.TextOrNull
    kind: shapes.TextOrNull = Field(description='What dbt calls its type, such as "dashboard".')
    description: str
    owners: list[str]
    address: str | None = Field(description="Of the dashboard itself.")
    dataset_ids: list[shapes.IdText]
    url: str
    resolve_url = shapes.link_to("exposure")

    @staticmethod
    def resolve_address(exposure: exposures.Exposure) -> str | None:
        return exposure.url or None

    @staticmethod
    def resolve_dataset_ids(exposure: exposures.Exposure) -> list[int]:
        return sorted(exposure.dataset_ids)


class ColumnHitOut(Schema):
    dataset: shapes.RefOut
    name: str


class SearchOut(Schema):
    datasets: list[DatasetOut]
    columns: list[ColumnHitOut]
    jobs: list[JobOut]
    checks: list[shapes.CheckOut]
    exposures: list[ExposureOut]


@router.get("dataset", response=DatasetDetail)
def dataset_by_name(request: HttpRequest, namespace: Text, name: Text) -> Dataset:
    """Finds a dataset by any spelling or alias of its name."""
    return listed_datasets().get(id=dataset_or_404(namespace, name).id)


@router.get("datasets/{id}", response=DatasetDetail)
def dataset(request: HttpRequest, id: Id) -> Dataset:
    """An id from before a merge gives the dataset that it joined."""
    if not (found := dataset_by_id(id)):
        raise Http404
    return listed_datasets().get(id=found.id)


@router.get("jobs", response=list[JobOut])
@paginate(KeyPagination)
def jobs(
    request: HttpRequest,
    namespace: Text | None = None,
    name: Text | None = None,
    q: Text = "",
    state: shapes.RunState | None = None,
    environment: Text | None = None,
) -> QuerySet[Job]:
    """`name` is exact, `q` is words in the name, owners or tags, and `state` is that of the latest run."""
    exact = {"namespace": namespace, "name": name, "last_state": state}
    rows = Job.objects.filter(**{key: value for key, value in exact.items() if value is not None})
    return filtered(rows.filter(search.containing(q, "name", "owners", "tags")).annotate(hidden=IS_HIDDEN), environment)


@router.get("jobs/{id}", response=JobDetail)
def job(request: HttpRequest, id: Id) -> Job:
    return get_object_or_404(Job.objects.annotate(hidden=IS_HIDDEN), id=id)


@router.get("jobs/{id}/runs", response=list[RunOut])
@paginate(TimePagination)
def runs(request: HttpRequest, id: Id, state: shapes.RunState | None = None) -> QuerySet[Run]:
    """Lists a job's runs by the time of their latest event, newest first. Each try is a run."""
    rows = get_object_or_404(Job, id=id).runs.filter(step="")
    return rows.filter(state=state) if state else rows


@router.get("exposures", response=list[ExposureOut])
@paginate(ListPagination)
def exposure_list(request: HttpRequest, q: Text = "") -> list[exposures.Exposure]:
    return exposures.load(search.exposure_ids(q))


@router.get("search", response=SearchOut)
def search_all(
    request: HttpRequest, q: Text, limit: Annotated[int, Field(ge=1, le=100)] = 25, environment: Text | None = None
) -> dict[str, list[Any]]:
    """Gives the closest matches of each kind, up to `limit` of each."""
    return search.everything(q.strip(), limit, named_environment(environment) or "")
