"""Finds who hears of an alert, and why. Every address was entered by a person: an event alone never picks one.

Each reason to hear is a subscription: a route or its escalation, a watch, owning a product or an SLA, or being a
default recipient. A subscription has a short key, such as "route:3", which is stored with each alert that it caused.
A recipient who still has such a subscription hears how the incident goes on, even if it no longer matches.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace

from django.conf import settings
from django.utils.functional import cached_property

from lineage.core.pairs import grouped, grouped_sets
from lineage.store.rows import datasets_of
from observe.accounts.models import User
from observe.alerts.channels import CHANNELS
from observe.alerts.channels.email import NOBODY, mailboxes
from observe.alerts.models import Destination, Route, Watch
from observe.alerts.routing import AlertScope, matches
from observe.alerts.scopes import incident_scopes
from observe.common.delivery import is_email
from observe.incidents.models import Failure, Incident, Removal
from observe.quality.terms import Severity
from observe.scope.products.models import Product
from observe.scope.selector import split_values
from observe.slas.models import Sla

DEFAULT = "default"
ANY = "any"  # Everyone who has any other subscription also has this subscription.
ACCOUNT = "account"  # Every active user's address has this subscription, which is enough for a test or a report.
OWNERSHIPS = ("product:", "sla:")

Recipients = dict[Destination, set[str]]  # Maps each recipient to the subscriptions by which it hears.


def default_recipients() -> set[Destination]:
    return mailboxes(settings.ALERT_EMAILS) or {NOBODY}


def owner_mailboxes(owner: str) -> set[Destination]:
    return mailboxes(filter(is_email, split_values(owner)))


def route_key(route: Route) -> str:
    return f"route:{route.id}"


def escalation_key(route: Route) -> str:
    return f"escalation:{route.id}"


def _is_urgent(scope: AlertScope) -> bool:
    promised = scope.has_sla or bool(scope.products or scope.exposures)
    return scope.at_least(Severity.ERROR) or (Failure.Kind.ANOMALY in scope.kinds and promised)


class Audience:
    """All subscriptions, read once for any number of alerts."""

    def __init__(self) -> None:
        routes = Route.objects.prefetch_related("products", "destinations", "escalations").order_by("id")
        self.routes = {route_key(route): route for route in routes}
        watches = Watch.objects.filter(user__is_active=True).exclude(user__email="")
        self._watches = list(watches.values_list("id", "name_id", "product_id", "user__email"))
        self._subscribers = {DEFAULT: mailboxes(settings.ALERT_EMAILS)}
        self._subscribers |= {key: set(route.destinations.all()) for key, route in self.routes.items()}
        self._subscribers |= {escalation_key(route): set(route.escalations.all()) for route in routes}
        self._subscribers |= {f"watch:{id}": mailboxes([email]) for id, _, _, email in self._watches}
        self._whole_audiences: dict[int, Recipients] = {}

    def of(self, scope: AlertScope) -> Recipients:
        keys = [key for key, route in self.routes.items() if matches(route, scope)]
        if scope.at_least(Severity.WARNING):
            watched = [("dataset", id) for id in scope.dataset_ids] + [("product", each.id) for each in scope.products]
            keys += [key for thing in watched for key in self._watches_on.get(thing, ())]
        if scope.at_least(Severity.ERROR):
            keys += [f"product:{product.id}" for product in scope.products] + [f"sla:{id}" for id in scope.sla_ids]
        urgent = scope.in_production and _is_urgent(scope)
        if urgent and not self._is_claimed(scope):
            keys.append(DEFAULT)
        return self._recipients(keys) or ({NOBODY: {DEFAULT}} if urgent else {})

    def of_warning(self, scope: AlertScope) -> Recipients:
        """Finds who hears of an SLA warning. A pager gets no warning, so the default recipients hear in its place."""
        recipients = self.of(scope)
        found = {each: keys for each, keys in recipients.items() if not CHANNELS[each.channel].pages}
        is_routed = any(key in self.routes for keys in found.values() for key in keys)
        if len(found) < len(recipients) and not is_routed and scope.in_production:
            found |= {each: {DEFAULT, *found.get(each, ())} for each in default_recipients()}
        return found

    def still_hears(self, destination: Destination, subscriptions: Collection[str], incident_id: int | None) -> bool:
        """Tells whether a recipient still has one of these subscriptions, or another that covers the incident."""
        if destination == NOBODY or any(self._has(destination, key) for key in subscriptions):
            return True
        return incident_id is not None and destination in self._whole_audience(incident_id)

    def watchers(self, subscriptions: Iterable[str]) -> Recipients:
        """Gives the current address of each watch among these subscriptions. Users can change their addresses."""
        return self._recipients(key for key in subscriptions if key.startswith("watch:"))

    def owners(self, subscriptions: Iterable[str]) -> Recipients:
        """Gives the current owners of the products and SLAs among these subscriptions."""
        return self._recipients(key for key in subscriptions if key.startswith(OWNERSHIPS))

    def waits_for_summary(self, scope: AlertScope) -> bool:
        """Tells whether the default recipients hear of an incident in the daily summary, and not at once."""
        can_wait = Failure.Kind.ANOMALY in scope.kinds and not _is_urgent(scope)
        return scope.in_production and can_wait and not self._is_claimed(scope)

    def label(self, destination: Destination, subscriptions: Collection[str] = ()) -> str:
        """Names a recipient in words that any user may see. A secret address is replaced by its route's name."""
        channel = CHANNELS[destination.channel]
        if not channel.address.secret:
            return destination.address
        routes = self._routes_naming(destination)
        names = [routes[key].name for key in sorted(routes, key=lambda key: key not in subscriptions)]
        return ": ".join([channel.label, *names[:1]])

    def places_naming(self, destination: Destination) -> list[str]:
        """Lists where somebody typed this address as a recipient."""
        places = ["OBSERVE_ALERT_EMAILS"] if self._has(destination, DEFAULT) else []
        places += [f"the route {route}" for route in dict.fromkeys(self._routes_naming(destination).values())]
        for noun, rows in (("data product", Product.objects), ("SLA", Sla.objects)):
            owners = rows.order_by("name").values_list("name", "owner")
            places += [f"the {noun} {name}" for name, owner in owners if destination in owner_mailboxes(owner)]
        return places

    def _recipients(self, keys: Iterable[str]) -> Recipients:
        return dict(grouped_sets((destination, key) for key in keys for destination in self._subscribed_by(key) or ()))

    def _routes_naming(self, destination: Destination) -> dict[str, Route]:
        routes = self.routes | {escalation_key(route): route for route in self.routes.values()}
        return {key: route for key, route in routes.items() if destination in self._subscribers[key]}

    def _has(self, destination: Destination, key: str) -> bool:
        if key == ANY:
            return any(destination in each for each in (self._subscribers | self._owners).values())
        if key == ACCOUNT:
            return destination in mailboxes(User.objects.filter(is_active=True).values_list("email", flat=True))
        if (subscribers := self._subscribed_by(key)) is None:
            return key.startswith(OWNERSHIPS)  # If the last owner is not known, whoever was told may be that owner.
        return destination in subscribers

    def _subscribed_by(self, key: str) -> set[Destination] | None:
        if not key.startswith(OWNERSHIPS):
            return self._subscribers.get(key)
        return (self._owners if key in self._owners else self._last_owners).get(key)

    @cached_property
    def _owners(self) -> dict[str, set[Destination]]:
        products, slas = Product.objects.values_list("id", "owner"), Sla.objects.values_list("id", "owner")
        found = {f"product:{id}": owner_mailboxes(owner) for id, owner in products}
        return found | {f"sla:{id}": owner_mailboxes(owner) for id, owner in slas}

    @cached_property
    def _last_owners(self) -> dict[str, set[Destination]]:
        """The owner of a deleted SLA or product did not unsubscribe, and must still hear how the incident ends."""
        removals = Removal.objects.exclude(owner=None).values_list("reason", "subject", "owner")
        return {f"{reason}:{id}": owner_mailboxes(owner or "") for reason, id, owner in removals}

    @cached_property
    def _watches_on(self) -> dict[tuple[str, int], list[str]]:
        datasets = datasets_of([name_id for _, name_id, _, _ in self._watches if name_id])
        return grouped(
            (("dataset", datasets.get(name_id, name_id)) if name_id else ("product", product_id), f"watch:{id}")
            for id, name_id, product_id, _ in self._watches
        )

    def _whole_audience(self, incident_id: int) -> Recipients:
        """Finds who would hear of an incident today if none of its failures had ended."""
        if incident_id not in self._whole_audiences:
            scopes = incident_scopes(list(Incident.objects.filter(id=incident_id)), with_ended=True)
            self._whole_audiences[incident_id] = self.of(scopes[incident_id]) if scopes else {}
        return self._whole_audiences[incident_id]

    def _is_claimed(self, scope: AlertScope) -> bool:
        """Tells whether a route takes this alert in place of the default recipients."""
        # A route that matches only an exposure, or the owner of what is affected, must not silence the default
        # recipients, who must fix the origin. Nor must a route that matches only a failure outside production.
        narrowed = replace(scope, contacts=set(), exposures=[], failing_in=set())
        return any(matches(route, narrowed) for route in self.routes.values())
