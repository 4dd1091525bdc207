"""Reads and saves routes as people write them, in a file or a form."""

from typing import NamedTuple

from django.db import transaction
from django.db.models import QuerySet

from observe.alerts.channels import CHANNELS, ROUTE_FIELDS
from observe.alerts.destinations import set_destinations
from observe.alerts.models import Destination, Route
from observe.common.durations import parse_duration
from observe.common.inputs import Fields, InputError, Place, choice_of, parse_name
from observe.environments.specs import known_environment
from observe.incidents.models import Failure
from observe.products.models import Product
from observe.products.specs import find_product
from observe.quality.terms import Severity

TEXT_CONDITIONS = ["owners", "tags", "namespaces", "datasets", "exposures"]
CONDITIONS = [*TEXT_CONDITIONS, "products", "environments", "kinds", "severity"]
ROUTE_KEYS = ["name", *(field.key for field in ROUTE_FIELDS), *CONDITIONS, "escalate"]
ESCALATION_KEYS = ["after", *(field.key for field in ROUTE_FIELDS)]


class RouteSpec(NamedTuple):
    values: dict[str, object]
    products: list[Product]
    destinations: list[Destination]
    escalations: list[Destination]


def read_route(data: object, place: Place = ()) -> RouteSpec:
    fields = Fields(data, place, ROUTE_KEYS)
    values: dict[str, object] = {
        "name": fields.need("name", parse_name),
        **{key: fields.many(key, str) for key in TEXT_CONDITIONS},
        "environments": fields.many("environments", known_environment),
        "kinds": fields.many("kinds", choice_of(Failure.Kind.values)),
        "severity": fields.get("severity", choice_of(Severity.values), Severity.ERROR.value),
    }
    destinations, escalations = _read_destinations(fields, "A route"), []
    values["escalate_after"] = None
    if "escalate" in fields:
        second = Fields(fields.data["escalate"], (*place, "escalate"), ESCALATION_KEYS)
        values["escalate_after"] = second.need("after", parse_duration)
        escalations = _read_destinations(second, "An escalation")
        if {each.address for each in escalations} <= {each.address for each in destinations}:
            raise InputError(second.place, "An escalation needs somebody who did not get the first alert.")
    return RouteSpec(values, fields.many("products", find_product), destinations, escalations)


def _read_destinations(fields: Fields, what: str) -> list[Destination]:
    if found := [each for channel in CHANNELS.values() for each in channel.read(fields)]:
        return found
    *others, last = (channel.address.key for channel in CHANNELS.values())
    raise InputError(fields.place, f"{what} needs at least one of {', '.join(others)} and {last}.")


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
    return route, set_destinations(route, spec.destinations, spec.escalations) or changed


def destination_values(destinations: QuerySet[Destination]) -> dict[str, str]:
    """Gives the text of each channel's fields, with several addresses on a line each. It holds secrets."""
    values: dict[str, str] = {}
    for destination in destinations.order_by("address"):
        key = CHANNELS[destination.channel].address.key
        values |= destination.options | {key: f"{values.get(key, '')}\n{destination.address}".lstrip()}
    return values
