"""Keeps to the rate that a destination allows. The pauses are in the database, so they hold for every worker."""

from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from observe.alerts.channels import CHANNELS
from observe.alerts.models import Destination


def take_turn(destination: Destination) -> bool:
    """Tells whether a message may go now. Of senders that ask together for a destination with a pace, only one may."""
    if not (pace := CHANNELS[destination.channel].pace):
        return True
    now = timezone.now()
    return bool(_at_same_address(destination).exclude(paused_until__gt=now).update(paused_until=now + pace))


def pause_after_attempt(destination: Destination, retry_after: timedelta) -> None:
    """The pace counts from the answer, because the receiver may have seen the message at any time until then."""
    if length := max(retry_after, CHANNELS[destination.channel].pace):
        until = timezone.now() + length
        _at_same_address(destination).exclude(paused_until__gt=until).update(paused_until=until)


def _at_same_address(destination: Destination) -> QuerySet[Destination]:
    """Destinations that differ only in their options have one receiver, and so one rate limit."""
    return Destination.objects.filter(channel=destination.channel, address=destination.address)
