"""Tells whether a route takes an alert."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product, starmap

from observe.alerts.models import Route
from observe.catalog.exposures.queries import AffectedExposure
from observe.incidents.models import Failure
from observe.quality.terms import Severity, severity_rank
from observe.scope.environments.models import PRODUCTION
from observe.scope.products.models import Product
from observe.scope.selector import Selector, namespace_matches, text_matches, with_parts


@dataclass
class AlertScope:
    """What an alert is about, which routes and watchers are matched against."""

    severity: str = Severity.ERROR
    environment: str = PRODUCTION
    failing_in: set[str] = field(default_factory=set)  # The environments of an incident's failures.
    kinds: set[str] = field(default_factory=set)
    owners: set[str] = field(default_factory=set)
    tags: set[str] = field(default_factory=set)
    namespaces: set[str] = field(default_factory=set)  # Those of its datasets and jobs.
    names: list[tuple[str, str]] = field(default_factory=list)  # Every namespace and name of its datasets.
    dataset_ids: set[int] = field(default_factory=set)  # Includes those downstream.
    products: set[Product] = field(default_factory=set)
    exposures: list[AffectedExposure] = field(default_factory=list)
    contacts: set[str] = field(default_factory=set)  # The owners of its products, SLAs and exposures.
    sla_ids: set[int] = field(default_factory=set)
    has_sla: bool = False  # An SLA covers one of its datasets, a dataset downstream, or a job that writes either.

    @property
    def in_production(self) -> bool:
        return self.environment == PRODUCTION

    def at_least(self, severity: str) -> bool:
        return severity_rank(self.severity) >= severity_rank(severity)


def _lower(values: Iterable[str]) -> set[str]:
    return {value.lower() for value in values}


def _has_owner(scope: AlertScope, wanted: Iterable[str]) -> bool:
    """Producers write an owner as "team:finance", which "finance" finds."""
    owners = with_parts(scope.owners)
    present = owners | with_parts(scope.contacts) | {owner.partition(":")[2] for owner in owners}
    return bool(_lower(with_parts(wanted)) & _lower(present))


def _has_tag(scope: AlertScope, wanted: Iterable[str]) -> bool:
    """Producers write a tag as "tier:gold", which "tier" finds."""
    return bool(_lower(with_parts(wanted)) & _lower(scope.tags | {tag.partition(":")[0] for tag in scope.tags}))


# Each condition that people type freely, with the test of whether any of its values fits.
TEXT_TESTS: dict[str, Callable[[AlertScope, Sequence[str]], bool]] = {
    "owners": _has_owner,
    "tags": _has_tag,
    "namespaces": lambda scope, wanted: any(starmap(namespace_matches, product(scope.namespaces, wanted))),
    "datasets": lambda scope, wanted: Selector("datasets", wanted).matches(scope.names),
    "exposures": lambda scope, wanted: any(text_matches(each.exposure.name, wanted) for each in scope.exposures),
}


def covers(route: Route, scope: AlertScope) -> bool:
    """Tests the conditions on what an alert is about, and leaves out those on its kind and severity."""
    if {scope.environment, *scope.failing_in}.isdisjoint(route.environments or [PRODUCTION]):
        return False
    if not all(fits(scope, wanted) for key, fits in TEXT_TESTS.items() if (wanted := getattr(route, key))):
        return False
    products = route.products.all()
    return not products or not scope.products.isdisjoint(products)


def matches(route: Route, scope: AlertScope) -> bool:
    # An anomaly is a warning, so a route that asks for anomalies would get none at the default severity.
    asked_for = Failure.Kind.ANOMALY in scope.kinds & set(route.kinds) and route.severity == Severity.ERROR
    of_kind = not route.kinds or not scope.kinds.isdisjoint(route.kinds)
    return of_kind and (asked_for or scope.at_least(route.severity)) and covers(route, scope)
