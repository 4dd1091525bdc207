"""Pages a list by key or by time. Each page goes on from the last row of the one before, so none is slow."""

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
    """Use it as `@paginate(KeyPagination)`. Give `convert` where the response schema cannot read a row as it is."""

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
        following = None
        if len(rows) > pagination.limit:
            del rows[-1]
            following = _next_url(request, "after", str(rows[-1].pk))
        return {"items": list(map(self.convert, rows)), "next": following}


class TimePagination(_Pagination):
    """Pages rows by their field `at`, newest first."""

    class Input(Schema):
        before: Moment | None = None
        limit: int = Field(DEFAULT_LIMIT, ge=1, le=MAX_LIMIT)

    def paginate_queryset(
        self, queryset: QuerySet[Any], pagination: Input, request: HttpRequest, **params: Any
    ) -> dict[str, object]:
        earlier = queryset.filter(at__lt=pagination.before) if pagination.before else queryset
        rows = list(earlier.order_by("-at")[: pagination.limit])
        if len(rows) < pagination.limit:
            return {"items": rows, "next": None}
        # The next page starts before this instant, so this one takes every row that shares it.
        last = rows[-1].at
        rows = [row for row in rows if row.at > last] + list(queryset.filter(at=last))
        return {"items": rows, "next": _next_url(request, "before", last.isoformat())}


def _next_url(request: HttpRequest, key: str, value: str) -> str:
    query = request.GET.copy()
    query[key] = value
    return request.build_absolute_uri(f"?{query.urlencode()}")
