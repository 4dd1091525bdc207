"""Watches for incidents that an import or a rebuild has ended, since those leave no notice.

Their recipients must not go on counting as told, or the next failure would alert nobody, and a page would stay open.
"""

from django.db.models import Exists, OuterRef
from django.db.models.functions import Coalesce
from django.utils import timezone

from lineage.store import refresh_queue
from lineage.store.bulk import exists
from observe.alerts.models import RecipientState
from observe.incidents.models import Incident
from observe.outbox.models import Notice
from observe.outbox.notices import alert_delay, leave_notice

Topic = Notice.Topic


def note_silent_endings() -> None:
    """It waits for the end of an import, the rest of which may open an incident again."""
    if not exists(RecipientState, "open") or refresh_queue.loading():
        return
    coming = Notice.objects.filter(
        subject=OuterRef("current"),
        topic__in=[Topic.INCIDENT, Topic.ENDED_SILENTLY],
        due_at__lte=timezone.now() + alert_delay(),
    )
    told = RecipientState.objects.filter(open=True).annotate(
        current=Coalesce("incident__merged_into", "incident"),
        current_state=Coalesce("incident__merged_into__state", "incident__state"),
    )
    ended = told.filter(~Exists(coming), current_state=Incident.State.RESOLVED)
    for id in set(ended.values_list("current", flat=True)):
        leave_notice(Topic.ENDED_SILENTLY, id, "")
