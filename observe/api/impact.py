"""Routes for the impact of a change, and for column lineage."""

from typing import Annotated

from django.http import HttpRequest
from ninja import Field, Query, Router, Schema
from ninja.errors import HttpError
from ninja.pagination import paginate

from lineage.events.datasets import column_key
from lineage.graph.columns import column_lineage
from lineage.graph.dependents import Use
from lineage.store.bulk import select
from lineage.store.rows import DatasetNameRow
from observe.api import shapes
from observe.api.lineage import MAX_DEPTH, dataset_or_404
from observe.api.paging import ListPagination, WholeListPagination
from observe.api.params import Text
from observe.catalog.impact import Dependent, Type, UnknownColumn, impact_of

router = Router(tags=["Lineage"])


class ImpactQuery(Schema):
    namespace: Text
    name: Text
    column: list[Text] = Field([], max_length=200, description="With none, it is about the whole table.")
    type: list[Type] = Field(["dataset", "exposure"], description="The types to list.")


class DependentOut(Schema):
    type: Type
    id: shapes.IdText
    namespace: shapes.TextOrNull = Field(description="For an exposure, its dbt project. For a check, its table's name.")
    name: str
    label: shapes.TextOrNull = Field(description="For a job or a check, what it is.")
    columns: list[str] = Field(description="Empty where whole rows are affected.")
    owners: list[str]
    depth: int
    use: Use = Field(description="How it uses the nearest table upstream that is affected.")
    is_certain: bool = Field(description="Otherwise it only may depend on the column, because no column lineage says.")
    environment: str
    hidden: bool
    url: str


class ColumnOut(Schema):
    dataset: shapes.RefOut
    column: str


class ColumnEdgeOut(Schema):
    source: ColumnOut
    target: ColumnOut
    direct: bool = Field(description="Otherwise the source only chooses among values, as in a CASE.")


@router.get("impact", response=list[DependentOut])
@paginate(WholeListPagination)
def impact(request: HttpRequest, query: Query[ImpactQuery]) -> list[Dependent]:
    """Lists all that depends on a table or on some of its columns, at any depth."""
    try:
        return impact_of(dataset_or_404(query.namespace, query.name), list(filter(None, query.column)), query.type)
    except UnknownColumn as error:
        raise HttpError(404, str(error)) from None


@router.get("column-lineage", response=list[ColumnEdgeOut])
@paginate(ListPagination)
def columns(
    request: HttpRequest,
    namespace: Text,
    name: Text,
    column: Text = "",
    direction: shapes.Direction = "both",
    depth: Annotated[int, Field(ge=1, le=MAX_DEPTH)] = 3,
) -> list[dict[str, object]]:
    """Lists the steps by which values reach a table's columns, or go on from them. `impact` adds joins and filters."""
    edges = column_lineage(dataset_or_404(namespace, name).id, column_key(column), direction, depth)
    tables = {row.id: row for row in select(DatasetNameRow, "id", {key for edge in edges for key in edge[0:3:2]})}
    return [
        {
            "source": {"dataset": tables[edge.source_id], "column": edge.source_column},
            "target": {"dataset": tables[edge.target_id], "column": edge.target_column},
            "direct": edge.direct,
        }
        for edge in edges
        if edge.source_id in tables and edge.target_id in tables
    ]
