"""Finds data products."""

from collections.abc import Iterable

from django.db.models import QuerySet

from lineage.store.models import Name
from observe.products.models import Member, Product


def products_of(dataset_ids: Iterable[int]) -> QuerySet[Product]:
    """Takes ids, or a query that gives them."""
    members = Member.objects.filter(name_id__in=Name.objects.filter(dataset_id__in=dataset_ids).values("id"))
    return Product.objects.filter(id__in=members.values("product_id")).order_by("name")
