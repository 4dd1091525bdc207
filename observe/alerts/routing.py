"""Finds the recipients of an alert. Every address was entered by a person: an event alone never picks one."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from lineage.store.rows import datasets_of
from observe.alerts.models import Channel, Route, Watch
from observe.common.patterns import name_matches, namespace_matches
from observe.common.terms import PRODUCTION
from observe.incidents.models import Failure
from observe.products.models import Product
from observe.quality.terms import Severity, severity_rank


class Recipient(NamedTuple):
    channel: str
    address: str


# Stands in for the default recipients where there are none, so that the Alerts page still shows the alert.
NOBODY = Recipient(Channel.EMAIL, "")


@dataclass
class AlertScope:
    """What an alert is about, which routes and watchers are matched against."""

    severity: str = Severity.ERROR
    environment: str = PRODUCTION
    failing_in: set[str] = field(default_factory=set)  # The environments of an incident's failures.
    kinds: set[str] = field(default_factory=set)
    owners: set[str] = field(default_factory=set)
    tags: set[str] = field(default_factory=set)
    namespaces: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    dataset_ids: set[int] = field(default_factory=set)  # Includes those downstream.
    products: set[Product] = field(default_factory=set)
    contacts: set[str] = field(default_factory=set)  # The owners that people gave to its products and SLAs.
    has_sla: bool = False  # One of its datasets, or one downstream, has an SLA or is written by a job that has.

    @property
    def in_production(self) -> bool:
        return self.environment == PRODUCTION

    def at_least(self, severity: str) -> bool:
        return severity_rank(self.severity) >= severity_rank(severity)


def _lower(values: Iterable[str]) -> set[str]:
    return {value.lower() for value in values}


def matches(route: Route, scope: AlertScope) -> bool:
    # Producers write an owner as "team:finance" and a tag as "tier:gold": "finance" and "tier" find those.
    owners = _lower(scope.owners | scope.contacts | {owner.partition(":")[2] for owner in scope.owners})
    tags = _lower(scope.tags | {tag.partition(":")[0] for tag in scope.tags})
    conditions = [
        (_lower(route.owners), owners),
        (_lower(route.tags), tags),
        (set(route.environments or [PRODUCTION]), {scope.environment, *scope.failing_in}),
        ({product.name for product in route.products.all()}, {product.name for product in scope.products}),
        (set(route.kinds), scope.kinds),
    ]
    # An anomaly is a warning, so a route that asks for anomalies would get none at the default severity.
    asked_for = Failure.Kind.ANOMALY in scope.kinds & set(route.kinds) and route.severity == Severity.ERROR
    return (
        (asked_for or scope.at_least(route.severity))
        and all(wanted & present for wanted, present in conditions if wanted)
        and (not route.namespaces or any(namespace_matches(each, route.namespaces) for each in scope.namespaces))
        and (not route.datasets or any(name_matches(name, route.datasets) for name in scope.names))
    )


def is_email(text: str) -> bool:
    try:
        validate_email(text)
    except ValidationError:
        return False
    return True


def mailboxes(addresses: Iterable[str]) -> set[Recipient]:
    return {Recipient(Channel.EMAIL, address) for address in _lower(addresses)}


def default_recipients() -> set[Recipient]:
    return mailboxes(settings.ALERT_EMAILS) or {NOBODY}


def _is_urgent(scope: AlertScope) -> bool:
    promised = scope.has_sla or bool(scope.products)
    return scope.at_least(Severity.ERROR) or (Failure.Kind.ANOMALY in scope.kinds and promised)


class Audience:
    """All routes and watchers, read once for any number of alerts."""

    def __init__(self) -> None:
        self.routes = {route.id: route for route in Route.objects.prefetch_related("products").order_by("id")}
        self.dataset_watchers = defaultdict[int | None, set[str]](set)
        self.product_watchers = defaultdict[int | None, set[str]](set)
        watches = Watch.objects.filter(user__is_active=True).exclude(user__email="")
        watchers = list(watches.values_list("name_id", "product_id", "user__email"))
        datasets = datasets_of([name_id for name_id, _, _ in watchers if name_id])
        for name_id, product_id, email in watchers:
            self.dataset_watchers[name_id and datasets.get(name_id, name_id)].add(email)
            self.product_watchers[product_id].add(email)

    def of(self, scope: AlertScope) -> set[Recipient]:
        routes = [route for route in self.routes.values() if matches(route, scope)]
        found = {recipient for route in routes for recipient in self.of_route(route)}
        if scope.at_least(Severity.WARNING):
            found |= mailboxes(email for id in scope.dataset_ids for email in self.dataset_watchers.get(id, ()))
            found |= mailboxes(email for each in scope.products for email in self.product_watchers.get(each.id, ()))
        if scope.at_least(Severity.ERROR):
            found |= mailboxes(filter(is_email, scope.contacts))
        if scope.in_production and _is_urgent(scope):
            found |= set() if self._is_claimed(scope) else mailboxes(settings.ALERT_EMAILS)
            return found or {NOBODY}
        return found

    def waits_for_summary(self, scope: AlertScope) -> bool:
        """Tells whether the default recipients hear of this in the daily summary, and not at once."""
        can_wait = Failure.Kind.ANOMALY in scope.kinds and not _is_urgent(scope)
        return scope.in_production and can_wait and not self._is_claimed(scope)

    def _is_claimed(self, scope: AlertScope) -> bool:
        # A route that matches only the owner of an affected product must not silence the default recipients, who are
        # the ones to fix the origin. Nor must a route that matches only a failure outside production.
        narrowed = replace(scope, contacts=set(), failing_in=set())
        return any(matches(route, narrowed) for route in self.routes.values())

    def of_route(self, route: Route) -> set[Recipient]:
        """Routes that share a URL share one recipient, named after the first of them."""
        found, routes = mailboxes(route.emails), self.routes.values()
        if route.slack:
            found.add(Recipient(Channel.SLACK, next(str(each.id) for each in routes if each.slack == route.slack)))
        if route.webhook:
            twins = (each for each in routes if (each.webhook, each.secret) == (route.webhook, route.secret))
            found.add(Recipient(Channel.WEBHOOK, str(next(twins).id)))
        return found

    def label(self, recipient: Recipient) -> str:
        if recipient.channel == Channel.EMAIL:
            return recipient.address
        return f"{Channel(recipient.channel).label}: {self.routes.get(int(recipient.address), 'a deleted route')}"
