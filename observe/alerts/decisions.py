"""What is worth telling, and when. Nothing here reads the database."""

from collections.abc import Sequence
from datetime import datetime

from observe.alerts.models import Message, RecipientState
from observe.alerts.routing import AlertScope
from observe.incidents.models import Failure
from observe.outbox.models import Notice
from observe.quality.terms import severity_rank


def settles_at(notices: Sequence[Notice]) -> datetime:
    """When a subject's latest state will have lasted for the delay. More news of that state does not put it off."""
    moment = notices[-1].due_at
    for notice in reversed(notices):
        if notice.state != notices[-1].state:
            break
        moment = min(moment, notice.due_at)
    return moment


def news_for(told: RecipientState | None, scope: AlertScope) -> str | None:
    """What a recipient has yet to hear of an open incident."""
    if not told or not told.open:
        return Message.Kind.OPENED
    first_miss = Failure.Kind.SLA in scope.kinds and not told.sla_missed
    return Message.Kind.WORSE if first_miss or severity_rank(scope.severity) > severity_rank(told.severity) else None
