"""The incidents that were going on at a past time, and the tables that had read their bad data by then."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime

from lineage.graph.catalog import Catalog
from lineage.store.bulk import select_ids
from lineage.store.models import Dataset
from observe.incidents.damage import damage_of, traced_failures
from observe.incidents.models import Failure, Impact, Incident
from observe.incidents.queries import open_at
from observe.tracing.impact import exposed_by


class PastIncidents:
    """An incident stores only its present impact, so its impact at a past time is worked out from the writes."""

    def __init__(self, at: datetime) -> None:
        self._at, self._catalog = at, Catalog()
        self._reach: dict[int, set[int]] = {}
        # An incident that was reopened had no failure between its two stretches.
        failures = Failure.objects.filter(incident__in=open_at(at), started_at__lte=at, retracted=False)
        failures = failures.exclude(ended_at__lte=at)
        ongoing = list(failures.only("incident", "dataset", "kind", "severity"))
        self.incidents = open_at(at).filter(id__in=failures.values("incident"))
        self.origins = {key for key in self.incidents.values_list("dataset", flat=True) if key}
        self.failing = {failure.dataset_id for failure in ongoing if failure.dataset_id}
        self._serious = {failure.incident_id for failure in ongoing if not failure.is_advisory}

    def suspects(self, dataset_ids: Collection[int]) -> dict[int, set[int]]:
        """Maps each of these tables that was suspect to the ids of the incidents that made it so."""
        if not self._serious:
            return {}
        incidents = select_ids(Impact, "incident_id", "dataset_id", dataset_ids, "depth > 0") & self._serious
        for unknown in Incident.objects.filter(id__in=incidents - self._reach.keys()).order_by("id"):
            reach = self._reach[unknown.id] = set()
            failures = traced_failures(unknown)
            for place, (key, damage) in enumerate(damage_of(unknown, failures, self._catalog).items()):
                reach |= exposed_by(key, damage.columns, damage.since, self._at, self._catalog)
                reach |= {key} if place and damage.since <= self._at else set()
        found, gone = defaultdict(set), select_ids(Dataset, "id", "id", dataset_ids, "dropped_at <= %s", self._at)
        for incident in incidents:
            for key in self._reach.get(incident, set()).intersection(dataset_ids) - gone:
                found[key].add(incident)
        return found
