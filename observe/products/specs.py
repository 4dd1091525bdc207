"""Reads a data product as people write it, in a file, a form or a request."""

from typing import NamedTuple

from lineage.core.names import DatasetName
from observe.common.inputs import Fields, InputError, Place, parse_name, read_reference
from observe.products.models import Product

PRODUCT_KEYS = ["name", "datasets", "owner", "description"]

MOST_MEMBERS = 200


def find_product(name: str) -> Product:
    if not (product := Product.objects.filter(name=parse_name(name)).first()):
        raise ValueError(f"There is no data product named '{name}'.")
    return product


class ProductSpec(NamedTuple):
    name: str
    owner: str
    description: str
    datasets: list[DatasetName]


def read_product(data: object, place: Place = ()) -> ProductSpec:
    fields = Fields(data, place, PRODUCT_KEYS)
    name = fields.need("name", parse_name)
    datasets = {each.id: each for each in (read_reference(*item) for item in fields.items("datasets"))}
    if not 1 <= len(datasets) <= MOST_MEMBERS:
        raise InputError((*place, "datasets"), f"A data product has between 1 and {MOST_MEMBERS} datasets.")
    owner, description = fields.get("owner", parse_name, ""), fields.get("description", str, "")
    return ProductSpec(name, owner, description, list(datasets.values()))
