from typing import Any

from django import template
from django.template import Context

from lineage.store.models import Dataset
from observe.alerts.watching import watches
from observe.products.models import Product

register = template.Library()


@register.inclusion_tag("alerts/watch.html", takes_context=True)
def watch_button(context: Context, thing: Dataset | Product) -> dict[str, Any]:
    return {
        "folder": "products" if isinstance(thing, Product) else "datasets",
        "id": thing.id,
        "watching": watches(context["user"], thing).exists(),
    }
