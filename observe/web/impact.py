"""The Impact tab of a dataset, and its CSV file."""

from collections import Counter
from itertools import chain
from typing import Any

from django.http import Http404, HttpRequest, StreamingHttpResponse

from lineage.events.datasets import column_key
from lineage.graph.columns import known_columns
from lineage.store.models import Dataset
from observe.catalog.impact import TYPES, Dependent, UnknownColumn, impact_of, owners_of
from observe.common.wording import counted
from observe.web.common import params
from observe.web.common.csv_export import csv_response
from observe.web.common.paging import paginate
from observe.web.common.shortcuts import dataset_or_404

NOUNS = {"exposure": "exposure", "product": "data product", "dataset": "dataset", "job": "job", "check": "check"}
USES = {
    "table": "Reads the table",
    "values": "Uses its values",
    "join": "Joins on it",
    "filter": "Filters on it",
    "group": "Groups by it",
    "unknown": "May use it",
}
HEADER = ["type", "namespace", "name", "columns", "use", "certain", "depth", "owners", "environment", "url"]


def _impact(request: HttpRequest, dataset: Dataset) -> list[Dependent]:
    return impact_of(dataset, list(filter(None, [params.text(request, "column")])))


def impact_tab(request: HttpRequest, dataset: Dataset) -> dict[str, Any]:
    column = column_key(params.text(request, "column"))
    names = {column_key(each["name"]): each["name"] for each in known_columns(dataset)}
    context = {"column": column, "columns": (({column: column} if column else {}) | names).items()}
    try:
        found = _impact(request, dataset)
    except UnknownColumn:
        return context | {"unknown": True}
    counts, groups = Counter(one.type for one in found), []
    for type in filter(counts.get, TYPES):
        page = paginate(request, [one for one in found if one.type == type], 25, type)
        groups.append((type, counted(counts[type], NOUNS[type]), page, [(one, USES[one.use]) for one in page]))
    return context | {"groups": groups, "owners": owners_of(found), "unsure": sum(not one.is_certain for one in found)}


def export(request: HttpRequest, id: int) -> StreamingHttpResponse:
    try:
        found = _impact(request, dataset_or_404(id))
    except UnknownColumn:
        raise Http404 from None
    return csv_response("impact.csv", chain([HEADER], map(_row, found)))


def _row(one: Dependent) -> list[object]:
    named = [one.type, one.namespace, one.name, ", ".join(one.columns), one.use, "yes" if one.is_certain else "no"]
    return [*named, one.depth, ", ".join(one.owners), one.environment, one.url]
