"""Sorts and pages lists as the query string says."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from django.core.paginator import Page, Paginator
from django.db.models import F, Model, QuerySet
from django.http import HttpRequest

from lineage.events.values import count

M = TypeVar("M", bound=Model)
COUNTED_PAGES = 9


def paginate(
    request: HttpRequest, rows: QuerySet[Any] | Sequence[Any], size: int = 50, key: str = "page"
) -> "Page[Any]":
    return Paginator(rows, size).get_page(request.GET.get(key))


class HistoryPaginator(Paginator):  # type: ignore[type-arg]
    """Counts the rows only up to a few pages past one, because a history can be years long."""

    def __init__(self, rows: QuerySet[Any], size: int, number: int) -> None:
        self.most = (number + COUNTED_PAGES) * size
        super().__init__(rows[: self.most], size)

    @property
    def is_cut(self) -> bool:
        return self.count == self.most


def paginate_history(request: HttpRequest, rows: QuerySet[Any], size: int) -> "Page[Any]":
    number = count(request.GET.get("page"), 2**31) or 1
    return HistoryPaginator(rows, size, number).get_page(number)


def sort(request: HttpRequest, rows: QuerySet[M], fields: Mapping[str, str], default: str, *then: str) -> QuerySet[M]:
    """Orders by `?sort=name` or `?sort=-name`, where `fields` maps each name to a field."""
    choice = request.GET.get("sort", "")
    if choice.removeprefix("-") not in fields:
        choice = default
    field = F(fields[choice.removeprefix("-")])
    direction = field.desc if choice.startswith("-") else field.asc
    return rows.order_by(direction(nulls_last=True), *then, "pk")
