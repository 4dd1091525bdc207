"""Creates, changes and deletes data products."""

from django.db import transaction

from observe.common.inputs import InputError
from observe.products.models import Product


@transaction.atomic
def delete_product(product: Product) -> None:
    """A route that lost its product would match everything, so that is refused too."""
    users = [f"the SLA '{sla}'" for sla in product.slas.all()] + [
        f"the route '{each}'" for each in product.routes.all()
    ]
    if users:
        raise InputError((), f"'{product}' is still used by {', '.join(users)}.")
    product.delete()
