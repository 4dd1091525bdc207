"""The fields of an alert route, and how a route is saved."""

from dataclasses import replace
from datetime import timedelta
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import Q, QuerySet

from lineage.core.ids import make_id
from lineage.store.bulk import lock
from observe.alerts.audience import route_key
from observe.alerts.channels import CHANNELS, ROUTE_FIELDS
from observe.alerts.models import Destination, Message, RecipientState, Route
from observe.catalog.exposures import queries as exposures
from observe.common.durations import parse_duration
from observe.common.fields import NAME, Entry, Field, choice, refuse_taken_name
from observe.common.inputs import Fields, InputError, Place
from observe.incidents.models import Failure
from observe.incidents.outbox.models import Notice
from observe.incidents.outbox.notices import leave_notice
from observe.quality.terms import Severity
from observe.scope.environments.queries import environment_names
from observe.scope.environments.specs import ENVIRONMENTS, environment_choices
from observe.scope.naming import Naming
from observe.scope.products.models import Product
from observe.scope.products.specs import PRODUCTS
from observe.scope.selector import text_matches
from observe.scope.specs import DATASETS, NAMESPACES, Patterns


class ExposurePatterns(Patterns):
    def count(self, stored: str, naming: Naming) -> int:
        return sum(text_matches(each.name, [stored]) for each in exposures.load(set(exposures.matching(Q()))))


EXPOSURES = ExposurePatterns("exposures", help="Dashboards and the like that are affected, such as cfo_*")
CONDITIONS = [
    choice("severity", dict(Severity.choices), label="From severity", default=Severity.ERROR.value),
    replace(
        ENVIRONMENTS,
        help="With none, it takes production only.",
        choices=lambda: environment_choices() if environment_names() else {},
    ),
    choice("kinds", dict(Failure.Kind.choices) | {Failure.Kind.SLA.value: "SLA missed or at risk"}, many=True),
    Field("owners", help="finance also matches team:finance.", many=True),
    Field("tags", help="A key, or key:value.", many=True),
    NAMESPACES,
    replace(DATASETS, as_text=True),
    EXPOSURES,
    PRODUCTS,
]
AFTER = Field("after", "After", "Such as 15m, from the first alert.", parse_duration, required=True)
LOCK = make_id("lock", "destinations")
CHANNEL_KEYS = [field.key for field in ROUTE_FIELDS]


class RouteSpec(NamedTuple):
    values: dict[str, Any]
    products: list[Product]
    destinations: list[Destination]
    escalations: list[Destination]


def read_route(data: object, place: Place = ()) -> RouteSpec:
    entry = Entry(data, place, [NAME, *CONDITIONS], [*CHANNEL_KEYS, "escalate"])
    destinations, escalations, after = _read_destinations(entry, "A route"), [], None
    if "escalate" in entry:
        second = Entry(entry.data["escalate"], (*place, "escalate"), [AFTER], CHANNEL_KEYS)
        after, escalations = second.values["after"], _read_destinations(second, "An escalation")
        if {each.address for each in escalations} <= {each.address for each in destinations}:
            raise InputError(second.place, "An escalation needs somebody who did not get the first alert.")
    products = entry.values.pop("products")
    return RouteSpec(entry.values | {"escalate_after": after}, products, destinations, escalations)


def _read_destinations(fields: Fields, what: str) -> list[Destination]:
    if found := [each for channel in CHANNELS.values() for each in channel.read(fields)]:
        return found
    *others, last = (channel.address.key for channel in CHANNELS.values())
    raise InputError(fields.place, f"{what} needs at least one of {', '.join(others)} and {last}.")


@transaction.atomic
def save_route(spec: RouteSpec, route: Route | None = None) -> tuple[Route, bool]:
    """Returns the route and whether it changed."""
    route = route or Route()
    refuse_taken_name(Route, "route", spec.values["name"], route.id)
    changed = any(getattr(route, key) != value for key, value in spec.values.items())
    changed = changed or set(route.products.all()) != set(spec.products)
    is_new_wait = route.escalate_after != spec.values["escalate_after"]
    vars(route).update(spec.values)
    route.save()
    route.products.set(spec.products)
    lock([LOCK])
    changed |= _point(route.destinations, spec.destinations)
    has_new_escalations = _point(route.escalations, spec.escalations)
    if route.escalate_after and (is_new_wait or has_new_escalations):
        _review_escalations(route)
    _forget_unused_secrets()
    return route, changed or has_new_escalations


def _review_escalations(route: Route) -> None:
    """Has the escalation planned again for each open incident that the route has told somebody of."""
    told = RecipientState.objects.filter(open=True).values_list("incident_id", "subscriptions")
    for id in {id for id, subscriptions in told if route_key(route) in subscriptions}:
        leave_notice(Notice.Topic.ESCALATION, id, "", longest_delay=timedelta())


def destination_values(destinations: QuerySet[Destination]) -> dict[str, str]:
    """Gives the text of each channel's fields, with one address on each line. The result includes secrets."""
    values: dict[str, str] = {}
    for destination in destinations.order_by("address"):
        key = CHANNELS[destination.channel].address.key
        values |= destination.options | {key: f"{values.get(key, '')}\n{destination.address}".lstrip()}
    return values


def _point(related: Any, wanted: list[Destination]) -> bool:
    """Sets a route's destinations or its escalations. Returns whether they changed."""
    before: set[Destination] = set(related.all())
    by_channel = {each.channel: each for each in before}
    after = {CHANNELS[each.channel].complete(each, by_channel.get(each.channel)) for each in wanted}
    Destination.objects.bulk_create(
        after, update_conflicts=True, unique_fields=["id"], update_fields=["address", "options"]
    )
    related.set(after)
    by_address = {(each.channel, each.address): each for each in after}
    for old in before - after:
        if new := by_address.get((old.channel, old.address)):
            _hand_over(old, new)
    return before != after


@transaction.atomic
def delete_route(route: Route) -> None:
    route.delete()
    _forget_unused_secrets()


def _forget_unused_secrets() -> None:
    """Erases the secrets of the destinations that no route has any more. Their rows stay, for their messages."""
    lock([LOCK])
    secret = [channel.name for channel in CHANNELS.values() if channel.address.secret]
    unused = Destination.objects.filter(channel__in=secret, routes=None, escalating_routes=None)
    unused.exclude(address="").update(address="", options={})


def _hand_over(old: Destination, new: Destination) -> None:
    """Moves threads and waiting messages to a destination that differs only in an option, such as its secret."""
    states = list(RecipientState.objects.filter(destination=old, open=True))
    for state in states:
        state.pk, state.destination = None, new
    RecipientState.objects.filter(destination=new, open=False).delete()
    RecipientState.objects.bulk_create(states, ignore_conflicts=True)
    Destination.objects.filter(id=new.id, paused_until=None).update(paused_until=old.paused_until)
    if not old.routes.exists() and not old.escalating_routes.exists():
        Message.objects.filter(destination=old, state=Message.State.WAITING).update(destination=new)
        RecipientState.objects.filter(destination=old).delete()
