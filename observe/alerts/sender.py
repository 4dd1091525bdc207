"""Delivers waiting messages at least once: it leases the row, sends it, and then records the result."""

import logging
import threading
import time
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from datetime import timedelta
from typing import NamedTuple

from django.conf import settings
from django.db.models import Exists, F, Min, OuterRef, QuerySet
from django.utils import timezone

from observe.alerts.channels import CHANNELS, pacing
from observe.alerts.channels.errors import DeliveryError
from observe.alerts.messages import NO_SERVER
from observe.alerts.models import Channel, Message, Route
from observe.common.wording import shorten

logger = logging.getLogger(__name__)

State = Message.State
THREADS = 8
LEASE = timedelta(seconds=20)
LONGEST_WAIT = timedelta(minutes=5)
GIVE_UP_AFTER = timedelta(days=3)


class Delivery(NamedTuple):
    message: Message
    route: Route | None  # It holds the URL. An email has none, and nor has a message whose route was deleted.


def backoff(attempts: int) -> timedelta:
    return min(timedelta(seconds=5 << min(attempts - 1, 10)), LONGEST_WAIT)


def send_waiting(stopping: threading.Event | None = None) -> None:
    """Sends until nothing is due. Each recipient takes one thread at most, so one that hangs holds up no other."""
    in_flight: dict[Future[None], Delivery] = {}
    next_turn = 0.0
    with ThreadPoolExecutor(THREADS, thread_name_prefix="alert") as pool:
        while True:
            busy = [delivery.message for delivery in in_flight.values()]
            for delivery in [] if stopping and stopping.is_set() else _lease(busy):
                in_flight[pool.submit(CHANNELS[delivery.message.channel].send, *delivery)] = delivery
            if not in_flight:
                # A worker waits for a paced URL's next turn. Beat's next call would just miss it, and halve the rate.
                if not stopping or (rest := next_turn - time.monotonic()) <= 0 or stopping.wait(rest):
                    return
                continue
            for future in wait(in_flight, timeout=1, return_when=FIRST_COMPLETED).done:
                _record_attempt(delivery := in_flight.pop(future), future.exception())
                if pace := pacing.PACES.get(delivery.message.channel):
                    next_turn = time.monotonic() + pace.total_seconds()
            for delivery in in_flight.values():
                _renew(delivery.message)


def _still_leased(message: Message) -> QuerySet[Message]:
    """Selects the message's row, or nothing once another sender has taken it over."""
    return Message.objects.filter(id=message.id, state=State.WAITING, attempts=message.attempts)


def _lease(busy: list[Message]) -> list[Delivery]:
    now, waiting = timezone.now(), Message.objects.filter(state=State.WAITING)
    if not waiting.exists():  # This runs every second, and the queries below are slow to build.
        return []
    # A recovery must not overtake the alert that it ends.
    due = waiting.filter(~Exists(waiting.filter(thread=OuterRef("thread"), id__lt=OuterRef("id"))))
    due = due.filter(next_attempt_at__lte=now).exclude(pacing.paused_recipients())
    for message in busy:
        due = due.exclude(channel=message.channel, address=message.address)
    firsts = due.values("channel", "address").annotate(first=Min("id"), since=Min("next_attempt_at")).order_by("since")
    leased = []
    for message in due.filter(id__in=[row["first"] for row in firsts[: THREADS - len(busy)]]):
        row = _still_leased(message)
        route = None if message.channel == Channel.EMAIL else Route.objects.filter(id=message.address).first()
        if not pacing.take_turn(message.channel, route):
            continue
        if message.channel == Channel.EMAIL and not settings.EMAIL_CONFIGURED:
            row.update(state=State.UNSENT, error=NO_SERVER, next_attempt_at=None)
        elif row.filter(next_attempt_at__lte=now).update(attempts=F("attempts") + 1, next_attempt_at=now + LEASE):
            message.attempts, message.next_attempt_at = message.attempts + 1, now + LEASE
            leased.append(Delivery(message, route))
    return leased


def _renew(message: Message) -> None:
    now = timezone.now()
    if message.next_attempt_at and message.next_attempt_at - now < LEASE * 0.75:
        message.next_attempt_at = now + LEASE
        _still_leased(message).update(next_attempt_at=message.next_attempt_at)


def _record_attempt(delivery: Delivery, error: BaseException | None) -> None:
    now, message = timezone.now(), delivery.message
    retry_after = error.retry_after if isinstance(error, DeliveryError) else timedelta()
    pacing.pause_after_attempt(message.channel, delivery.route, retry_after)
    if error is None:
        Message.objects.filter(id=message.id).update(state=State.SENT, sent_at=now, next_attempt_at=None)
        return
    if not isinstance(error, DeliveryError):
        logger.error("Sending message %s broke", message.id, exc_info=error)
        error = DeliveryError(f"Sending broke with {type(error).__name__}. The server's log has the details.")
    # Whoever sent a test is watching, and wants the answer now.
    final = error.final or message.kind == Message.Kind.TEST or now - message.created_at > GIVE_UP_AFTER
    _still_leased(message).update(
        state=State.FAILED if final else State.WAITING,
        error=shorten(str(error), 500),
        next_attempt_at=None if final else now + max(backoff(message.attempts), retry_after),
    )
