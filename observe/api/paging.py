"""Pages a list by key or by time. A page starts after the last row of the previous page, so no page is slow."""

from collections.abc import Callable
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest
from ninja import Field, Schema
from ninja.pagination import PaginationBase

from observe.api.params import Id, Moment

DEFAULT_LIMIT, MAX_LIMIT = 200, 1000


class _Pagination(PaginationBase):
    class Output(Schema):
        items: list[Any]
        next: str | None


class KeyPagination(_Pagination):
    """Pages rows by id. Give `convert` where the response schema cannot read a row as it is."""

    class Input(Schema):
        limit: int = Field(DEFAULT_LIMIT, ge=1, le=MAX_LIMIT)
        after: Id | None = Field(None, description="From `next`.")

    def __init__(self, convert: Callable[[Any], object] = lambda row: row) -> None:
        super().__init__()
        self.convert = convert

    def paginate_queryset(
        self, queryset: QuerySet[Any], pagination: Input, request: HttpRequest, **params: Any
    ) -> dict[str, object]:
        if pagination.after is not None:
            queryset = queryset.filter(pk__gt=pagination.after)
        rows = list(queryset.order_by("pk")[: pagination.limit + 1])
        following = _next_url(request, "after", str(rows[-2].pk)) if len(rows) > pagination.limit else None
        return {"items": list(map(self.convert, rows[: pagination.limit])), "next": following}


class ListPagination(_Pagination):
    """Pages by position, for a list that is worked out whole, or for rows whose order no single key gives."""

    class Input(Schema):
        limit: int = Field(DEFAULT_LIMIT, ge=1, le=MAX_LIMIT)
        after: Id = Field(0, description="From `next`.")

    def paginate_queryset(
        self, queryset: Any, pagination: Input, request: HttpRequest, **params: Any
    ) -> dict[str, object]:
        end = pagination.after + pagination.limit
        rows = list(queryset[pagination.after : end + 1])
        following = _next_url(request, "after", str(end)) if len(rows) > pagination.limit else None
        return {"items": rows[: pagination.limit], "next": following}


class WholeListPagination(ListPagination):
    """Allows long pages, for a list that is costly, and that is worked out whole again for each page."""

    class Input(ListPagination.Input):
        limit: int = Field(DEFAULT_LIMIT, ge=1, le=50 * MAX_LIMIT)


class TimePagination(_Pagination):
    """Pages rows by their field `at`, newest first."""

    class Input(Schema):
        before: Moment | None = None
        limit: int = Field(DEFAULT_LIMIT, ge=1, le=MAX_LIMIT)

    def paginate_queryset(
        self, queryset: QuerySet[Any], pagination: Input, request: HttpRequest, **params: Any
    ) -> dict[str, object]:
        earlier = queryset.filter(at__lt=pagination.before) if pagination.before else queryset
        return _page_by_time(request, earlier.order_by("-at"), pagination.limit, "before")


class ForwardTimePagination(_Pagination):
    """Pages rows by their field `at`, oldest first."""

    class Input(Schema):
        after: Moment | None = None
        limit: int = Field(DEFAULT_LIMIT, ge=1, le=MAX_LIMIT)

    def paginate_queryset(
        self, queryset: QuerySet[Any], pagination: Input, request: HttpRequest, **params: Any
    ) -> dict[str, object]:
        later = queryset.filter(at__gt=pagination.after) if pagination.after else queryset
        return _page_by_time(request, later.order_by("at", "pk"), pagination.limit, "after")


def _page_by_time(request: HttpRequest, ordered: QuerySet[Any], limit: int, key: str) -> dict[str, object]:
    rows = list(ordered[:limit])
    if len(rows) < limit:
        return {"items": rows, "next": None}
    # The next page starts beyond this instant, so this page takes every row with the same time.
    last = rows[-1].at
    rows = [row for row in rows if row.at != last] + list(ordered.filter(at=last))
    return {"items": rows, "next": _next_url(request, key, last.isoformat())}


def _next_url(request: HttpRequest, key: str, value: str) -> str:
    query = request.GET.copy()
    query[key] = value
    return request.build_absolute_uri(f"?{query.urlencode()}")
