"""Keeps to the rate that a URL allows. The pauses are in the database, so they hold for every route and worker."""

from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from lineage.core.ids import make_id
from lineage.store.bulk import insert_new, upsert
from observe.alerts.models import Channel, Route
from observe.outbox.models import Pause

# Slack allows one message a second to an incoming webhook.
PACES: dict[str, timedelta] = {Channel.SLACK: timedelta(seconds=1)}


def paused_recipients() -> Q:
    """Selects the messages whose URL must be left alone for now."""
    paused = set(Pause.objects.filter(until__gt=timezone.now()).values_list("id", flat=True))
    found = Q()
    for route in Route.objects.only("slack", "webhook") if paused else ():
        for channel in (Channel.SLACK, Channel.WEBHOOK):
            if _pause_id(channel, route) in paused:
                found |= Q(channel=channel, address=str(route.id))
    return found


def take_turn(channel: str, route: Route | None) -> bool:
    """Tells whether a message may go now. Of senders that ask together for a URL with a pace, only one may."""
    if route is None or channel not in PACES:
        return True
    key, now = _pause_id(channel, route), timezone.now()
    Pause.objects.filter(id=key, until__lte=now).delete()
    return bool(insert_new(Pause, [{"id": key, "until": now + PACES[channel]}], "id"))


def pause_after_attempt(channel: str, route: Route | None, retry_after: timedelta) -> None:
    """The pace counts from the answer, because the receiver may have seen the message at any time until then."""
    if route and (length := max(retry_after, PACES.get(channel, timedelta()))):
        upsert(Pause, [{"id": _pause_id(channel, route), "until": timezone.now() + length}], greatest=["until"])


def _pause_id(channel: str, route: Route) -> int:
    return make_id("url", route.slack if channel == Channel.SLACK else route.webhook)
