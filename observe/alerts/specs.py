"""Reads and saves routes as people write them, in a file or a form."""

from typing import NamedTuple

from django.db import transaction

from observe.alerts.channels import CHANNELS, ROUTE_FIELDS
from observe.alerts.destinations import set_destinations
from observe.alerts.models import Destination, Route
from observe.common.inputs import Fields, InputError, Place, choice_of, parse_name
from observe.environments.specs import known_environment
from observe.incidents.models import Failure
from observe.products.models import Product
from observe.products.specs import find_product
from observe.quality.terms import Severity

TEXT_CONDITIONS = ["owners", "tags", "namespaces", "datasets", "exposures"]
CONDITIONS = [*TEXT_CONDITIONS, "products", "environments", "kinds", "severity"]
ROUTE_KEYS = ["name", *(field.key for field in ROUTE_FIELDS), *CONDITIONS]


class RouteSpec(NamedTuple):
    values: dict[str, object]
    products: list[Product]
    destinations: list[Destination]


def read_route(data: object, place: Place = ()) -> RouteSpec:
    fields = Fields(data, place, ROUTE_KEYS)
    values: dict[str, object] = {
        "name": fields.need("name", parse_name),
        **{key: fields.many(key, str) for key in TEXT_CONDITIONS},
        "environments": fields.many("environments", known_environment),
        "kinds": fields.many("kinds", choice_of(Failure.Kind.values)),
        "severity": fields.get("severity", choice_of(Severity.values), Severity.ERROR.value),
    }
    destinations = [each for channel in CHANNELS.values() for each in channel.read(fields)]
    if not destinations:
        *others, last = (channel.address.key for channel in CHANNELS.values())
        raise InputError(place, f"A route needs at least one of {', '.join(others)} and {last}.")
    return RouteSpec(values, fields.many("products", find_product), destinations)


@transaction.atomic
def save_route(spec: RouteSpec, route: Route | None = None) -> tuple[Route, bool]:
    """Returns the route and whether it changed."""
    route = route or Route()
    if Route.objects.filter(name=spec.values["name"]).exclude(id=route.id or 0).exists():
        raise InputError(("name",), f"Another route is named '{spec.values['name']}'.")
    changed = any(getattr(route, key) != value for key, value in spec.values.items())
    changed = changed or set(route.products.all()) != set(spec.products)
    for key, value in spec.values.items():
        setattr(route, key, value)
    route.save()
    route.products.set(spec.products)
    return route, set_destinations(route, spec.destinations) or changed


def destination_values(route: Route) -> dict[str, str]:
    """Gives the text of each channel's fields, with several addresses on a line each. It holds secrets."""
    values: dict[str, str] = {}
    for destination in route.destinations.order_by("address"):
        key = CHANNELS[destination.channel].address.key
        values |= destination.options | {key: f"{values.get(key, '')}\n{destination.address}".lstrip()}
    return values
