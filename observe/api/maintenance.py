"""Routes for maintenance windows, so that a deployment script can open one and end it."""

from datetime import datetime

from django.db.models import QuerySet
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from django.utils import timezone
from ninja import Field, Router, Status
from ninja.pagination import paginate

from observe.api.auth import actor, admin
from observe.api.bodies import Strict, refusing_bad_input
from observe.api.environments import NamePattern
from observe.api.paging import KeyPagination
from observe.api.params import Id
from observe.api.shapes import IdText
from observe.maintenance import changes
from observe.maintenance.models import Window
from observe.maintenance.specs import read_window, write_window
from observe.maintenance.times import open_until

router = Router(tags=["Maintenance"])


class WindowIn(Strict):
    name: str
    description: str = ""
    datasets: list[NamePattern] = []
    jobs: list[NamePattern] = []
    products: list[str] = []
    environments: list[str] = []
    start: datetime | None = Field(None, description="By default, now.")
    end: datetime | None = None
    duration: str | None = Field(None, description='Such as "2h".')
    schedule: str | None = Field(None, description="A time of day or five cron fields. Null for once.")
    timezone: str = "UTC"


class WindowOut(WindowIn):
    id: IdText
    open_until: datetime | None = Field(description="Null unless it is open now.")


def _window(window: Window) -> WindowOut:
    state = {"id": window.id, "open_until": open_until(window, timezone.now())}
    return WindowOut.model_validate(write_window(window) | state)


@router.get("maintenance", response=list[WindowOut])
@paginate(KeyPagination, convert=_window)
def windows(request: HttpRequest) -> QuerySet[Window]:
    return Window.objects.prefetch_related("products")


@router.post("maintenance", response={201: WindowOut}, auth=admin)
def create_window(request: HttpRequest, body: WindowIn) -> Status[WindowOut]:
    return Status(201, _save(request, body, None))


@router.put("maintenance/{id}", response=WindowOut, auth=admin)
def update_window(request: HttpRequest, id: Id, body: WindowIn) -> WindowOut:
    return _save(request, body, get_object_or_404(Window, id=id))


@router.post("maintenance/{id}/end", response=WindowOut, auth=admin)
def end_window(request: HttpRequest, id: Id) -> WindowOut:
    """Ends it if it is open. A schedule goes on."""
    changes.end_now(id)
    return _window(get_object_or_404(Window, id=id))


@router.delete("maintenance/{id}", response={204: None}, auth=admin)
def delete_window(request: HttpRequest, id: Id) -> Status[None]:
    changes.delete_window(get_object_or_404(Window, id=id))
    return Status(204, None)


def _save(request: HttpRequest, body: WindowIn, old: Window | None) -> WindowOut:
    with refusing_bad_input():
        spec = read_window(
            body.model_dump(mode="json", exclude_unset=True), (), old.starts_at if old else timezone.now()
        )
        return _window(changes.save_window(spec, old.id if old else None, actor(request))[0])
