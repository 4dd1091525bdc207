"""Shows the anomalies of one fault as one. The anomaly nearest to the origin leads, and the others are its effects."""

from collections.abc import Collection

from django.db.models import Exists, OuterRef, QuerySet

from lineage.core.pairs import grouped
from lineage.events.values import LATEST
from lineage.store.bulk import update
from observe.incidents.models import Failure
from observe.monitors.models import Anomaly
from observe.monitors.queries import LABEL
from observe.quality.terms import severity_rank
from observe.tracing.answer import Candidate


def mark_effects(members: list[Failure], origin: Candidate) -> None:
    """Sets `effect_of` on the anomalies of one incident. An anomaly never hides another that is more severe."""
    table = int(origin.dataset.id) if origin.dataset else None

    def precedence(failure: Failure) -> tuple[object, ...]:
        # A trace that stops short, as at a job that the fault broke, has a short path and is still further away.
        found = failure.origin
        distance = (found.dataset != origin.dataset, len(found.path)) if found else (True, 0)
        return -severity_rank(failure.severity), failure.dataset_id != table, distance, failure.started_at, failure.id

    leads: list[Failure] = []
    changed = []
    for failure in sorted((one for one in members if one.kind == Failure.Kind.ANOMALY), key=precedence):
        lead_id = next((lead.id for lead in leads if _stands_for(lead, failure)), None)
        leads += [] if lead_id else [failure]
        if failure.effect_of_id != lead_id:
            failure.effect_of_id = lead_id
            changed.append({"id": failure.id, "effect_of_id": lead_id})
    update(Failure, changed)


def _stands_for(lead: Failure, other: Failure) -> bool:
    """An anomaly that has ended cannot stand for one that goes on, and each of a monitor's anomalies counts."""
    if lead.subject == other.subject or (lead.ended_at and not other.ended_at):
        return False
    return lead.started_at <= (other.ended_at or LATEST) and other.started_at <= (lead.ended_at or LATEST)


def without_effects(anomalies: QuerySet[Anomaly]) -> QuerySet[Anomaly]:
    """Leaves out each effect whose leading anomaly is in the list too."""
    led = Failure.objects.filter(anomaly=OuterRef("id"), effect_of__anomaly__in=anomalies.order_by().values("id"))
    return anomalies.exclude(Exists(led))


def effects_of(anomaly_ids: Collection[int]) -> dict[int, list[Anomaly]]:
    """Lists the effects of each of these anomalies, with their datasets, by name."""
    leads = Failure.objects.filter(anomaly__in=anomaly_ids)
    effects = Failure.objects.filter(incident__in=leads.values("incident"), effect_of__in=leads, retracted=False)
    links = dict(effects.values_list("anomaly", "effect_of__anomaly"))
    rows = Anomaly.objects.filter(id__in=effects.values("anomaly")).select_related("dataset").annotate(label=LABEL)
    rows = rows.defer("dataset__columns", "dataset__column_names").order_by("dataset__sort_name", "name", "id")
    return grouped((links[row.id], row) for row in rows if row.id in links)


def with_effects(anomaly: Anomaly) -> list[Anomaly]:
    """Lists the anomalies that a mark on this one covers. While it goes on, an effect that has ended is left alone."""
    effects = effects_of([anomaly.id])[anomaly.id]
    return [anomaly, *(one for one in effects if anomaly.ended_at or not one.ended_at)]
