"""Routes for data products."""

from django.db.models import QuerySet
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Router
from ninja.pagination import paginate

from observe.api.auth import actor, admin
from observe.api.bodies import Reply, body_schema, entry_of
from observe.api.paging import KeyPagination
from observe.api.params import Id
from observe.api.shapes import IdText
from observe.common.fields import write_entry
from observe.scope.products.models import Product
from observe.scope.products.specs import PRODUCT_FIELDS, read_product
from observe.slas import changes

router = Router(tags=["SLAs"])


class ProductIn(body_schema(PRODUCT_FIELDS)):  # type: ignore[misc]
    """A dataset of a product need not have been seen yet."""


class ProductOut(ProductIn):
    id: IdText


def _product(product: Product) -> Reply:
    return write_entry(product, PRODUCT_FIELDS) | {"id": product.id}


@router.get("products", response=list[ProductOut])
@paginate(KeyPagination, convert=_product)
def products(request: HttpRequest) -> QuerySet[Product]:
    return Product.objects.prefetch_related("members")


@router.post("products", response={201: ProductOut}, auth=admin)
def create_product(request: HttpRequest, body: ProductIn) -> Reply:
    return _product(changes.save_product(read_product(entry_of(body)), None)[0])


@router.put("products/{id}", response=ProductOut, auth=admin)
def update_product(request: HttpRequest, id: Id, body: ProductIn) -> Reply:
    old = get_object_or_404(Product, id=id)
    return _product(changes.save_product(read_product(entry_of(body)), old.id, actor(request))[0])


@router.delete("products/{id}", response={204: None}, auth=admin)
def delete_product(request: HttpRequest, id: Id) -> None:
    changes.delete_product(get_object_or_404(Product, id=id), actor(request))
