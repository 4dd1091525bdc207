"""Points a route at its destinations."""

from typing import Any

from django.db import transaction

from lineage.core.ids import make_id
from lineage.store.bulk import lock
from observe.alerts.channels import CHANNELS
from observe.alerts.models import Destination, Message, RecipientState, Route

LOCK = make_id("lock", "destinations")


@transaction.atomic
def set_destinations(route: Route, wanted: list[Destination], escalations: list[Destination]) -> bool:
    """Returns whether anything changed."""
    lock([LOCK])
    changed = _point(route.destinations, wanted) | _point(route.escalations, escalations)
    forget_unused_secrets()
    return changed


def _point(related: Any, wanted: list[Destination]) -> bool:
    before: set[Destination] = set(related.all())
    by_channel = {each.channel: each for each in before}
    after = {CHANNELS[each.channel].complete(each, by_channel.get(each.channel)) for each in wanted}
    Destination.objects.bulk_create(
        after, update_conflicts=True, unique_fields=["id"], update_fields=["address", "options"]
    )
    related.set(after)
    by_address = {(each.channel, each.address): each for each in after}
    for old in before - after:
        if new := by_address.get((old.channel, old.address)):
            _hand_over(old, new)
    return before != after


@transaction.atomic
def delete_route(route: Route) -> None:
    route.delete()
    forget_unused_secrets()


def forget_unused_secrets() -> None:
    """A destination that no route has any more keeps its row for its messages' sake, but not its secrets."""
    lock([LOCK])
    secret = [channel.name for channel in CHANNELS.values() if channel.address.secret]
    unused = Destination.objects.filter(channel__in=secret, routes=None, escalating_routes=None)
    unused.exclude(address="").update(address="", options={})


def _hand_over(old: Destination, new: Destination) -> None:
    """Only an option changed, such as a signing secret, so the same receiver's threads and queue go on."""
    states = list(RecipientState.objects.filter(destination=old, open=True))
    for state in states:
        state.pk, state.destination = None, new
    RecipientState.objects.filter(destination=new, open=False).delete()
    RecipientState.objects.bulk_create(states, ignore_conflicts=True)
    Destination.objects.filter(id=new.id, paused_until=None).update(paused_until=old.paused_until)
    if not old.routes.exists() and not old.escalating_routes.exists():
        Message.objects.filter(destination=old, state=Message.State.WAITING).update(destination=new)
        RecipientState.objects.filter(destination=old).delete()
