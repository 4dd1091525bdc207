"""Decides when a route's alert also goes to its second destinations. Nothing here reads the database."""

from collections.abc import Collection, Iterator
from datetime import datetime
from typing import NamedTuple

from lineage.events.values import EARLIEST
from observe.alerts.audience import Audience, Recipients, escalation_key
from observe.alerts.models import RecipientState, Route


class Escalation(NamedTuple):
    route: Route
    due_at: datetime

    @property
    def subscription(self) -> str:
        return escalation_key(self.route)


def escalations(
    audience: Audience, recipients: Recipients, heard: Collection[RecipientState], now: datetime
) -> Iterator[Escalation]:
    """The time counts from a route's first alert since the incident opened, or from now if that is only being sent.

    An alert from before an upgrade has no time, and counts as old.
    """
    matched = set().union(*recipients.values())
    for key, route in audience.routes.items():
        told = [state.opened_at or EARLIEST for state in heard if state.open and key in state.subscriptions]
        if route.escalate_after and (told or key in matched):
            yield Escalation(route, min(told, default=now) + route.escalate_after)
