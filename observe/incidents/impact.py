"""Keeps each incident's list of what lies downstream of its origin."""

from django.db.models import F, Q

from lineage.graph.catalog import Catalog
from lineage.store.bulk import insert, select_ids
from lineage.store.models import Dataset
from observe.incidents.backlog import IMPACTS
from observe.incidents.edits import origins_of
from observe.incidents.models import Failure, Impact, Incident
from observe.tracing.answer import Candidate
from observe.tracing.impact import Affected, either, spread

BATCH = 25
LARGE = 200


def stale_impacts(only_small: bool) -> list[int]:
    """Lists one batch of incidents whose impact is stale. In a burst, `only_small` leaves the large ones for later."""
    if not IMPACTS.waiting():
        return []
    stale = IMPACTS.rows().filter(Q(impact_count__lt=LARGE) if only_small else Q())
    return list(stale.order_by(F("impact_live_at").asc(nulls_last=True)).values_list("id", flat=True)[:BATCH])


def refresh_impacts(ids: list[int]) -> None:
    """The caller holds the lock on incidents."""
    catalog = Catalog()
    for incident in Incident.objects.filter(id__in=ids, impact_stale=True):
        refresh_impact(incident, catalog)


def refresh_impact(incident: Incident, catalog: Catalog) -> None:
    is_open = incident.state == Incident.State.OPEN
    incident.impact_stale, incident.impact_live_at = False, None
    if not is_open and _is_recorded(incident):
        incident.impacts.update(active=False)  # What the origin reached while the incident was open stays on record.
    else:
        failures = list(incident.failures.only("kind", "severity", "ended_at"))
        ongoing = [one for one in failures if one.ended_at is None and one.id not in incident.dismissed]
        flags = {"active": is_open, "advisory": all(one.is_advisory for one in ongoing or failures)}
        reached = _reached(incident, {failure.kind for failure in failures}, catalog)
        incident.impacts.all().delete()
        insert(Impact, [{"incident_id": incident.id, **flags, **affected._asdict()} for affected in reached])
        # A dropped table keeps its row, because the job that makes it anew on each run is part of the repair.
        read = [affected.dataset_id for affected in reached if affected.has_read and affected.depth > 0]
        incident.impact_count = len(read) - len(select_ids(Dataset, "id", "id", read, "dropped"))
    incident.save(update_fields=["impact_stale", "impact_live_at", "impact_count"])


def _is_recorded(incident: Incident) -> bool:
    """Tells whether the stored impact starts from the present origin, which can move after an incident has ended."""
    origin = incident.origin
    return bool(origin.dataset and incident.impacts.filter(depth=0, dataset_id=int(origin.dataset.id)).exists())


def _reached(incident: Incident, kinds: set[str], catalog: Catalog) -> list[Affected]:
    origin = incident.origin
    # A check that was edited, or that could not run, says nothing against the data.
    only_checks = origin.cause == "check_change" or (
        kinds == {Failure.Kind.CHECK_ERROR} and origin.cause == "job_failure"
    )
    if not (origin.dataset and origin.has_table) or only_checks:
        return []
    reached: dict[int, Affected] = {}
    for key, one in origins_of(incident).items():
        steps = 1 if reached else 0  # Another table that the same edit changed is affected, and so is suspect.
        for affected in spread(key, bad_column(one), one.bad_at or incident.opened_at, incident.resolved_at, catalog):
            affected = affected._replace(depth=affected.depth + steps)
            reached[affected.dataset_id] = either(reached.get(affected.dataset_id, affected), affected)
    return list(reached.values())


def bad_column(origin: Candidate) -> str | None:
    """Gives the one column that is wrong in the origin, or None if whole rows are."""
    return None if origin.cause in ("job_failure", "stale") or origin.whole_rows else origin.column
