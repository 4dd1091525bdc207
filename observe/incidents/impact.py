"""Keeps each incident's list of what lies downstream of its origin, and of what stays wrong after it has resolved."""

from typing import NamedTuple

from django.db.models import F, Q

from lineage.events.values import EARLIEST
from lineage.graph.catalog import Catalog
from lineage.store.bulk import insert, select_ids
from lineage.store.models import Dataset
from lineage.store.shares import Share
from observe.incidents.backlog import IMPACTS
from observe.incidents.damage import DELAYS, Damage, damage_of, reach_of, traced_failures
from observe.incidents.endings import Ending
from observe.incidents.models import Failure, Impact, Incident
from observe.incidents.repair.progress import assess
from observe.incidents.repair.tables import AffectedTable
from observe.incidents.silence import is_outage, outage_reach
from observe.tracing.history import History
from observe.tracing.impact import Affected

BATCH = 25
LARGE = 200


class Outcome(NamedTuple):
    reached: dict[int, Affected]
    tables: dict[int, AffectedTable]  # This is empty until a repair may have begun.


Outcomes = dict[tuple[int, int], Outcome | None]  # Each key is an incident's id and the revision of its impact.


def stale_impacts(only_small: bool, share: Share) -> list[int]:
    """Lists one batch of incidents whose impact is stale. In a burst, `only_small` leaves the large ones for later."""
    if not IMPACTS.waiting():
        return []
    stale = share.of(IMPACTS.rows()).filter(Q(impact_count__lt=LARGE) if only_small else Q())
    return list(stale.order_by(F("impact_live_at").asc(nulls_last=True)).values_list("id", flat=True)[:BATCH])


def work_out_impacts(ids: list[int]) -> Outcomes:
    """This only reads, so it needs no lock."""
    catalog, stale = Catalog(), Incident.objects.filter(id__in=ids, impact_stale=True)
    return {(incident.id, incident.impact_revision): _work_out(incident, catalog) for incident in stale}


def store_impacts(outcomes: Outcomes) -> None:
    """The caller holds the lock on incidents. An incident that has changed meanwhile is worked out again."""
    catalog = Catalog()
    for incident in Incident.objects.filter(id__in=[key for key, _ in outcomes], impact_stale=True):
        key = (incident.id, incident.impact_revision)
        _save(incident, outcomes[key] if key in outcomes else _work_out(incident, catalog))


def refresh_impact(incident: Incident, catalog: Catalog, anew: bool = False) -> None:
    """What the origin reached stays on record once the incident is over, unless `anew` asks to look again."""
    _save(incident, _work_out(incident, catalog, anew))


def _work_out(incident: Incident, catalog: Catalog, anew: bool = False) -> Outcome | None:
    """Gives None if the stored impact stays as it is."""
    is_recorded = incident.state != Incident.State.OPEN and _is_recorded(incident)
    if is_recorded and not anew and not incident.impacts.filter(active=True).exists():
        return None
    failures = traced_failures(incident)
    damage = damage_of(incident, failures, catalog)
    if is_recorded:
        reached = {row[0]: Affected(*row) for row in incident.impacts.values_list(*Affected._fields)}
    elif is_outage(incident.origin):
        reached = outage_reach(incident)
    else:
        reached = reach_of(damage, incident.resolved_at, catalog)
    return Outcome(reached, _assessed(incident, failures, damage, catalog))


def _save(incident: Incident, outcome: Outcome | None) -> None:
    incident.impact_stale, incident.impact_live_at = False, None
    if outcome:
        _store(incident, *outcome)
    incident.save(update_fields=["impact_stale", "impact_live_at", "impact_count", "unmended_count", "mended_at"])


def _is_recorded(incident: Incident) -> bool:
    """Tells whether the stored impact starts from the present origin, which can move after an incident has ended."""
    origin = incident.origin
    return bool(origin.dataset and incident.impacts.filter(depth=0, dataset_id=int(origin.dataset.id)).exists())


def _assessed(
    incident: Incident, failures: list[Failure], damage: dict[int, Damage], catalog: Catalog
) -> dict[int, AffectedTable]:
    """Follows the repair, once one may have begun. A table that is first built by the repair has read no bad data."""
    if not damage or incident.origin.cause in DELAYS:
        return {}
    # A later write of an origin may be the repair. No write since an edit means that the edit was stopped.
    since = min(one.since for one in damage.values()) if incident.origin.cause == "code_change" else EARLIEST
    unlike = "(last_written_at > %s OR last_written_at < %s)"
    if not (
        any(one.recovered for one in failures)
        or select_ids(Dataset, "id", "id", damage, unlike, incident.opened_at, since)
    ):
        return {}
    history = History()
    history.catalog = catalog
    return {table.id: table for table in assess(incident, failures, damage, history).tables}


def _is_advisory(incident: Incident) -> bool:
    """Tells whether all that still fails is advisory or, if nothing does, all that has failed."""
    ongoing = incident.failures.filter(ended_at=None).exclude(id__in=incident.dismissed)
    sorts = [rows.values("kind", "severity").distinct() for rows in (ongoing, incident.failures)]
    return all(Failure(**one).is_advisory for one in sorts[0] or sorts[1])


def _store(incident: Incident, reached: dict[int, Affected], tables: dict[int, AffectedTable]) -> None:
    is_open = incident.state == Incident.State.OPEN
    advisory = is_outage(incident.origin) or _is_advisory(incident)  # A silent producer's runs may well go on.
    dropped = select_ids(Dataset, "id", "id", reached, "dropped")
    unmended = set[int]()
    if incident.ending == Ending.RECOVERED and not advisory:
        unmended = {key for key in reached.keys() & tables.keys() if tables[key].holds_bad_rows} - dropped
    for key in reached.keys() & tables.keys():
        if reached[key].depth > 0 and not tables[key].is_origin:
            reached[key] = reached[key]._replace(has_read=tables[key].bad_at is not None)
    incident.impacts.all().delete()
    flags = {"incident_id": incident.id, "advisory": advisory}
    mended_at = {key: table.done_at for key, table in tables.items() if not table.done_by}
    insert(
        Impact,
        [
            flags
            | {"active": is_open or key in unmended, "unmended": key in unmended, "mended_at": mended_at.get(key)}
            | one._asdict()
            for key, one in reached.items()
        ],
    )
    incident.impact_count = sum(one.has_read and one.depth > 0 and key not in dropped for key, one in reached.items())
    if incident.unmended_count and not unmended:
        incident.mended_at = max((table.done_at for table in tables.values() if table.done_at), default=None)
    incident.unmended_count = len(unmended)
