"""Reads and saves routes as people write them, in a file or a form."""

import secrets
from typing import NamedTuple
from urllib.parse import urlsplit

from django.db import transaction

from observe.alerts.models import Route
from observe.alerts.routing import is_email
from observe.common.inputs import Fields, InputError, Place, choice_of, parse_name
from observe.environments.specs import known_environment
from observe.incidents.models import Failure
from observe.products.models import Product
from observe.products.specs import find_product
from observe.quality.terms import Severity

TEXT_CONDITIONS = ["owners", "tags", "namespaces", "datasets"]
CONDITIONS = [*TEXT_CONDITIONS, "products", "environments", "kinds", "severity"]
ROUTE_KEYS = ["name", "emails", "slack", "webhook", "secret", *CONDITIONS]


class RouteSpec(NamedTuple):
    values: dict[str, object]
    products: list[Product]


def parse_email(text: str) -> str:
    if not is_email(text):
        raise ValueError(f"'{text}' is not an email address.")
    return text


def parse_url(text: str) -> str:
    """The address is a secret, so no error repeats it."""
    try:
        url = urlsplit(text)
        valid = url.port != 0 and url.hostname and url.hostname.encode("idna") and url.scheme in ("http", "https")
    except ValueError:
        valid = False
    if not valid or not text.isascii() or not text.isprintable() or " " in text:
        raise ValueError("This must be an http or https address, with no spaces or accents.")
    if url.username:
        raise ValueError("The address cannot hold a user name. A receiver checks the signature instead.")
    return text


def read_route(data: object, place: Place = ()) -> RouteSpec:
    fields = Fields(data, place, ROUTE_KEYS)
    values: dict[str, object] = {
        "name": fields.need("name", parse_name),
        **{key: fields.many(key, str) for key in TEXT_CONDITIONS},
        "environments": fields.many("environments", known_environment),
        "kinds": fields.many("kinds", choice_of(Failure.Kind.values)),
        "severity": fields.get("severity", choice_of(Severity.values), Severity.ERROR.value),
        "emails": fields.many("emails", parse_email),
        "slack": fields.get("slack", parse_url, ""),
        "webhook": fields.get("webhook", parse_url, ""),
        "secret": fields.get("secret", str, ""),
    }
    if not any(values[key] for key in ("emails", "slack", "webhook")):
        raise InputError(place, "A route needs at least one of emails, slack and webhook.")
    return RouteSpec(values, fields.many("products", find_product))


@transaction.atomic
def save_route(spec: RouteSpec, route: Route | None = None) -> tuple[Route, bool]:
    """Returns the route and whether it changed. A webhook that is given no secret keeps its own, or gets a new one."""
    route = route or Route()
    if Route.objects.filter(name=spec.values["name"]).exclude(id=route.id or 0).exists():
        raise InputError(("name",), f"Another route is named '{spec.values['name']}'.")
    secret = spec.values["secret"] or route.secret or secrets.token_hex(24)
    values = spec.values | {"secret": secret if spec.values["webhook"] else ""}
    changed = any(getattr(route, key) != value for key, value in values.items())
    changed = changed or set(route.products.all()) != set(spec.products)
    for key, value in values.items():
        setattr(route, key, value)
    route.save()
    route.products.set(spec.products)
    return route, changed
