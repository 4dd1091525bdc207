"""Routes for data products."""

from functools import partial

from django.db.models import QuerySet
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Router, Status
from ninja.pagination import paginate

from observe.api.auth import actor, admin
from observe.api.bodies import Reference, Strict, refusing_bad_input
from observe.api.paging import KeyPagination
from observe.api.params import Id
from observe.api.shapes import IdText
from observe.products import changes
from observe.products.models import Product
from observe.products.specs import read_product
from observe.slas.changes import restart_slas_of

router = Router(tags=["SLAs"])


class ProductIn(Strict):
    name: str
    datasets: list[Reference]
    owner: str = ""
    description: str = ""


class ProductOut(ProductIn):
    id: IdText


def _product(product: Product) -> ProductOut:
    datasets = [Reference(namespace=member.namespace, name=member.name) for member in product.members.all()]
    return ProductOut(
        id=str(product.id), name=product.name, datasets=datasets, owner=product.owner, description=product.description
    )


@router.get("products", response=list[ProductOut])
@paginate(KeyPagination, convert=_product)
def products(request: HttpRequest) -> QuerySet[Product]:
    return Product.objects.prefetch_related("members")


@router.post("products", response={201: ProductOut}, auth=admin)
def create_product(request: HttpRequest, body: ProductIn) -> Status[ProductOut]:
    with refusing_bad_input():
        return Status(201, _product(changes.save_product(read_product(body.model_dump()), None, restart_slas_of)[0]))


@router.put("products/{id}", response=ProductOut, auth=admin)
def update_product(request: HttpRequest, id: Id, body: ProductIn) -> ProductOut:
    old = get_object_or_404(Product, id=id)
    restart = partial(restart_slas_of, by=actor(request))
    with refusing_bad_input():
        return _product(changes.save_product(read_product(body.model_dump()), old.id, restart)[0])


@router.delete("products/{id}", response={204: None}, auth=admin)
def delete_product(request: HttpRequest, id: Id) -> Status[None]:
    with refusing_bad_input():
        changes.delete_product(get_object_or_404(Product, id=id), actor(request))
    return Status(204, None)
