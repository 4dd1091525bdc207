"""Watches the incidents that production has not heard of, in case one spreads there.

It spreads as soon as a production job reads its table. That changes none of its failures, and so leaves no notice.
"""

from django.db import transaction
from django.db.models import QuerySet

from lineage.store.bulk import delete, exists
from observe.alerts.models import WithheldAlert
from observe.common.terms import PRODUCTION
from observe.environments.queries import in_environment
from observe.incidents.models import Incident
from observe.incidents.notices import notice


def now_in_production() -> QuerySet[WithheldAlert]:
    incidents = Incident.objects.filter(id__in=WithheldAlert.objects.values("incident_id"))
    return WithheldAlert.objects.filter(incident_id__in=in_environment(incidents, PRODUCTION).values("id"))


def release_withheld() -> None:
    """Leaves a notice for each withheld incident that has reached production, and forgets those that are over."""
    if not exists(WithheldAlert):
        return
    withheld = set(WithheldAlert.objects.values_list("incident_id", flat=True))
    still_open = Incident.objects.filter(id__in=WithheldAlert.objects.values("incident_id"), state=Incident.State.OPEN)
    if over := withheld.difference(still_open.values_list("id", flat=True)):
        delete(WithheldAlert, "incident_id", over)
    for incident in in_environment(still_open.filter(impact_stale=False), PRODUCTION):
        with transaction.atomic():
            if WithheldAlert.objects.filter(incident_id=incident.id).delete()[0]:
                notice(incident)
