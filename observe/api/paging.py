"""Lists, a page at a time. A page goes on from the last id of the one before, so none is slower than the first."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from django.db.models import Model, QuerySet
from django.http import HttpRequest
from ninja import Field, Schema
from ninja.errors import HttpError

from observe.api.params import Id

M = TypeVar("M", bound=Model)
T = TypeVar("T")

DEFAULT_LIMIT, MAX_LIMIT = 200, 1000


class Page(Schema, Generic[T]):
    items: list[T]
    next: str | None


class Paging(Schema):
    limit: int = Field(DEFAULT_LIMIT, ge=1, le=MAX_LIMIT)
    after: Id | None = Field(None, description="From `next`.")


def page(request: HttpRequest, queryset: QuerySet[M], build: Callable[[list[M]], list[Any]]) -> dict[str, Any]:
    """`build` gets all the rows of the page at once, so that it can load what they need in bulk."""
    try:
        paging = Paging.model_validate(request.GET.dict())
    except ValueError:
        raise HttpError(400, f"limit must be from 1 to {MAX_LIMIT}, and after must be an id") from None
    if paging.after is not None:
        queryset = queryset.filter(pk__gt=paging.after)
    rows = list(queryset.order_by("pk")[: paging.limit + 1])
    following = None
    if len(rows) > paging.limit:
        query = request.GET.copy()
        query["after"] = str(rows[paging.limit - 1].pk)
        following = request.build_absolute_uri(f"?{query.urlencode()}")
    return {"items": build(rows[: paging.limit]), "next": following}
