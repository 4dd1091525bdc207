"""Works out what a route matches today, so that a condition that matches nothing is noticed in time."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from django.db.models import Q, prefetch_related_objects

from lineage.store.models import Dataset, Job
from lineage.store.streaming import stream
from observe.alerts.models import Route
from observe.alerts.routing import TEXT_TESTS, AlertScope, covers, matches
from observe.alerts.scopes import incident_scopes, sla_scopes
from observe.catalog.exposures import queries as exposures
from observe.common.urls import page_path
from observe.incidents.models import Incident
from observe.scope.environments.models import PRODUCTION, Assignment
from observe.scope.naming import every_id, names_of
from observe.scope.products.models import products_by_dataset
from observe.scope.selector import split_namespaces, split_values
from observe.slas.models import Sla

MOST_EXAMPLES = 5
LABELS = {"dataset": "Datasets", "job": "Jobs", "exposure": "Exposures", "sla": "SLAs", "incident": "Open incidents"}


@dataclass
class Matched:
    count: int = 0
    examples: list[tuple[str, str]] = field(default_factory=list)  # Each has a name and the path of its page.


@dataclass
class Reach:
    groups: list[tuple[str, Matched]]
    unmatched: list[tuple[str, str]]  # Each pair is a condition and one of its values that matches nothing.

    @property
    def is_empty(self) -> bool:
        return not any(found.count for _, found in self.groups)


def reach_of(route: Route) -> Reach:
    prefetch_related_objects([route], "products")
    groups = {page: Matched() for page in LABELS}
    unmatched = [
        (key, text, value)
        for key in TEXT_TESTS
        for text in getattr(route, key)
        for value in (split_namespaces if key == "namespaces" else split_values)(text)
    ]
    for page, id, name, scope in _everything():
        unmatched = [each for each in unmatched if not _fits(scope, *each)]
        if (matches if page == "incident" else covers)(route, scope):
            groups[page].count += 1
            if len(groups[page].examples) < MOST_EXAMPLES:
                groups[page].examples.append((name, page_path(page, id)))
    labelled = [(LABELS[page], found) for page, found in groups.items()]
    return Reach(labelled, [(key.removesuffix("s"), value) for key, _, value in unmatched])


def _fits(scope: AlertScope, key: str, text: str, value: str) -> bool:
    """Tells whether a value matches. It also does if the whole text that it came from, with commas, is one name."""
    return TEXT_TESTS[key](scope, [value]) or text in {*scope.tags, *(name for _, name in scope.names)}


def _everything() -> Iterator[tuple[str, int, str, AlertScope]]:
    """Gives the page, id, name and scope of each thing that an alert can be about."""
    environments = dict(Assignment.objects.values_list("id", "environment"))
    products, names = products_by_dataset(), names_of(every_id())
    models: dict[str, Any] = {"dataset": Dataset, "job": Job}
    for page, model in models.items():
        rows = model.objects.order_by("sort_name").values_list("id", "namespace", "name", "owners", "tags")
        for id, namespace, name, owners, tags in stream(rows):
            scope = AlertScope(
                environment=environments.get(id, PRODUCTION),
                owners=set(owners),
                tags=set(tags),
                namespaces={namespace, *(own for own, _ in names[id])},
                names=names[id],
                products=products.get(id, set()),
                contacts={product.owner for product in products.get(id, ())},
            )
            yield page, id, name, scope
    for exposure in exposures.load(set(exposures.matching(Q()))):
        affected = [exposures.AffectedExposure(exposure, reached=True)]
        yield "exposure", exposure.id, exposure.name, AlertScope(exposures=affected, contacts=set(exposure.owners))
    slas = dict(Sla.objects.order_by("name").values_list("id", "name"))
    for id, scope in sla_scopes(slas).items():
        yield "sla", id, slas[id], scope
    incidents = Incident.objects.filter(state=Incident.State.OPEN).order_by("-opened_at").in_bulk()
    for id, scope in incident_scopes(incidents.values()).items():
        yield "incident", id, incidents[id].title, scope
