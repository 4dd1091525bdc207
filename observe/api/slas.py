"""SLAs and data products over HTTP. A body has the keys of an entry in the file of `observe apply`."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, Literal

import msgspec
from django.db.models import QuerySet
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Field, Router, Schema, Status
from ninja.errors import HttpError
from ninja.pagination import paginate

from observe.api.auth import admin
from observe.api.paging import KeyPagination
from observe.api.params import Id
from observe.api.shapes import Ref
from observe.common.inputs import InputError
from observe.products import changes as product_changes
from observe.products.models import Product
from observe.products.specs import read_product
from observe.slas import changes
from observe.slas.forecast import Progress
from observe.slas.models import Sla
from observe.slas.specs import read_sla, write_sla

router = Router(tags=["SLAs"])
State = Literal["pending", "met", "at_risk", "missed", "paused"]


class Strict(Schema):
    model_config = {"extra": "forbid"}


class Reference(Strict):
    namespace: str
    name: str


class SlaIn(Strict):
    """Give one of dataset, job and product, and one of deadline, freshness, duration and quality."""

    name: str
    dataset: Reference | None = None
    job: Reference | None = None
    product: str | None = None
    deadline: str | None = Field(None, examples=["06:30", "30 6 * * 1-5"])
    freshness: str | None = Field(None, examples=["6h"])
    duration: str | None = Field(None, examples=["45m"])
    quality: str | float | None = Field(None, examples=["99%"])
    timezone: str = "UTC"
    window: str | None = None
    require_checks: bool = True
    warn_early: bool = True
    paused: bool | None = None
    owner: str = ""
    description: str = ""


class LegOut(Schema):
    job: Ref
    progress: Progress
    start: datetime
    end: datetime
    usual_seconds: float


class ForecastOut(Schema):
    deadline: datetime
    summary: str
    at_risk: bool
    chance: float | None
    estimate: datetime | None
    needs_rerun: bool
    path: list[LegOut]


class SlaOut(Schema):
    id: str
    name: str
    state: State
    reason: str
    next_deadline: datetime | None
    hit_rate: float | None
    forecast: ForecastOut | None
    terms: SlaIn


class PeriodOut(Schema):
    at: datetime
    met: bool
    delivered_at: datetime | None


class ProductIn(Strict):
    name: str
    datasets: list[Reference]
    owner: str = ""
    description: str = ""


class ProductOut(ProductIn):
    id: str


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise HttpError(400, ": ".join(filter(None, [error.where, str(error)]))) from None


def _slas() -> QuerySet[Sla]:
    return Sla.objects.select_related("product")


def _sla(sla: Sla) -> dict[str, Any]:
    return {
        **{name: getattr(sla, name) for name in ("name", "state", "reason", "hit_rate")},
        "id": str(sla.id),
        "next_deadline": sla.deadline,
        "forecast": msgspec.to_builtins(sla.forecast),
        "terms": write_sla(sla),
    }


def _product(product: Product) -> dict[str, Any]:
    datasets = [{"namespace": each.namespace, "name": each.name} for each in product.members.all()]
    described = {name: getattr(product, name) for name in ("name", "owner", "description")}
    return described | {"id": str(product.id), "datasets": datasets}


@router.get("slas", response=list[SlaOut])
@paginate(KeyPagination, convert=_sla)
def slas(request: HttpRequest, state: State | None = None) -> QuerySet[Sla]:
    return _slas().filter(state=state) if state else _slas()


@router.post("slas", response={201: SlaOut}, auth=admin)
def create_sla(request: HttpRequest, body: SlaIn) -> Any:
    with _refusing():
        return Status(201, _sla(changes.save_sla(read_sla(body.model_dump()))[0]))


@router.get("slas/{id}", response=SlaOut)
def sla(request: HttpRequest, id: Id) -> Any:
    return _sla(get_object_or_404(_slas(), id=id))


@router.put("slas/{id}", response=SlaOut, auth=admin)
def update_sla(request: HttpRequest, id: Id, body: SlaIn) -> Any:
    """New terms apply from now on."""
    old = get_object_or_404(Sla, id=id)
    with _refusing():
        return _sla(changes.save_sla(read_sla(body.model_dump(), paused=old.paused), id)[0])


@router.delete("slas/{id}", response={204: None}, auth=admin)
def delete_sla(request: HttpRequest, id: Id) -> Any:
    changes.delete_sla(get_object_or_404(Sla, id=id).id)
    return Status(204, None)


@router.post("slas/{id}/pause", response=SlaOut, auth=admin)
def pause_sla(request: HttpRequest, id: Id) -> Any:
    return _sla(changes.set_paused(get_object_or_404(Sla, id=id).id, True))


@router.post("slas/{id}/resume", response=SlaOut, auth=admin)
def resume_sla(request: HttpRequest, id: Id) -> Any:
    return _sla(changes.set_paused(get_object_or_404(Sla, id=id).id, False))


@router.get("slas/{id}/periods", response=list[PeriodOut])
@paginate(KeyPagination)
def sla_periods(request: HttpRequest, id: Id) -> Any:
    """In the order in which they were judged. `at` is a deadline, or for freshness and quality the start of a day."""
    return get_object_or_404(Sla, id=id).periods.all()


@router.get("products", response=list[ProductOut])
@paginate(KeyPagination, convert=_product)
def products(request: HttpRequest) -> QuerySet[Product]:
    return Product.objects.prefetch_related("members")


@router.post("products", response={201: ProductOut}, auth=admin)
def create_product(request: HttpRequest, body: ProductIn) -> Any:
    with _refusing():
        return Status(201, _product(changes.save_product(read_product(body.model_dump()))[0]))


@router.put("products/{id}", response=ProductOut, auth=admin)
def update_product(request: HttpRequest, id: Id, body: ProductIn) -> Any:
    old = get_object_or_404(Product, id=id)
    with _refusing():
        return _product(changes.save_product(read_product(body.model_dump()), old.id)[0])


@router.delete("products/{id}", response={204: None}, auth=admin)
def delete_product(request: HttpRequest, id: Id) -> Any:
    with _refusing():
        product_changes.delete_product(get_object_or_404(Product, id=id))
    return Status(204, None)
