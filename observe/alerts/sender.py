"""Delivers waiting messages at least once: it leases the row, sends it, and then records the result."""

import logging
import threading
import time
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from datetime import timedelta

from django.db.models import Exists, F, Min, OuterRef, QuerySet
from django.utils import timezone

from lineage.store.bulk import exists
from lineage.store.counts import rebuilding
from observe.alerts import pacing
from observe.alerts.audience import Audience
from observe.alerts.channels import CHANNELS
from observe.alerts.models import Message
from observe.alerts.recheck import drop_parts, parts_to_drop
from observe.common.delivery import DeliveryError, backoff
from observe.common.wording import shorten

logger = logging.getLogger(__name__)

State = Message.State
THREADS = 8
LEASE = timedelta(seconds=20)
GIVE_UP_AFTER = timedelta(days=3)


def send_waiting(stopping: threading.Event | None = None) -> None:
    """Sends until nothing is due. Each recipient takes one thread at most, so one that hangs holds up no other."""
    in_flight: dict[Future[None], Message] = {}
    next_turn = 0.0
    with ThreadPoolExecutor(THREADS, thread_name_prefix="alert") as pool:
        while True:
            for message in [] if stopping and stopping.is_set() else _lease(list(in_flight.values())):
                send = CHANNELS[message.destination.channel].send
                in_flight[pool.submit(send, message, message.destination)] = message
            if not in_flight:
                # A worker waits for a paced URL's next turn. Beat's next call would just miss it, and halve the rate.
                if not stopping or (rest := next_turn - time.monotonic()) <= 0 or stopping.wait(rest):
                    return
                continue
            for future in wait(in_flight, timeout=1, return_when=FIRST_COMPLETED).done:
                _record_attempt(message := in_flight.pop(future), future.exception())
                if pace := CHANNELS[message.destination.channel].pace:
                    next_turn = time.monotonic() + pace.total_seconds()
            for message in in_flight.values():
                _renew(message)


def _still_leased(message: Message) -> QuerySet[Message]:
    """Selects the message's row, or nothing once another sender has taken it over."""
    return Message.objects.filter(id=message.id, state=State.WAITING, attempts=message.attempts)


def _lease(busy: list[Message]) -> list[Message]:
    """Takes the next message of each recipient that is free. One that is dropped makes way for the one behind it."""
    leased: list[Message] = []
    look_again = True
    while look_again and exists(Message, "state = 'waiting'") and (messages := _next_due([*busy, *leased])):
        look_again, audience, now = False, Audience(), timezone.now()
        for message in messages:
            row = _still_leased(message).filter(next_attempt_at__lte=now)
            if reason := CHANNELS[message.destination.channel].why_unavailable():
                row.update(state=State.UNSENT, error=reason, next_attempt_at=None, parts=[])
            elif positions := parts_to_drop(message, audience):
                if rebuilding():  # Until it ends, another subscription of theirs that covers this may not match.
                    row.update(next_attempt_at=now + LEASE)
                else:
                    drop_parts(message, row, positions)
                    look_again = True
            elif pacing.take_turn(message.destination) and row.update(
                attempts=F("attempts") + 1, next_attempt_at=now + LEASE
            ):
                message.attempts, message.next_attempt_at = message.attempts + 1, now + LEASE
                leased.append(message)
    return leased


def _next_due(busy: list[Message]) -> list[Message]:
    now, waiting = timezone.now(), Message.objects.filter(state=State.WAITING)
    if not waiting.exists():  # This runs every second, and the queries below are slow to build.
        return []
    # A recovery must not overtake the alert that it ends.
    due = waiting.filter(~Exists(waiting.filter(thread=OuterRef("thread"), id__lt=OuterRef("id"))))
    due = due.filter(next_attempt_at__lte=now).exclude(destination__paused_until__gt=now)
    due = due.exclude(destination__in=[message.destination_id for message in busy])
    firsts = due.values("destination").annotate(first=Min("id"), since=Min("next_attempt_at")).order_by("since")
    ids = [row["first"] for row in firsts[: THREADS - len(busy)]]
    return list(due.filter(id__in=ids).select_related("destination"))


def _renew(message: Message) -> None:
    now = timezone.now()
    if message.next_attempt_at and message.next_attempt_at - now < LEASE * 0.75:
        message.next_attempt_at = now + LEASE
        _still_leased(message).update(next_attempt_at=message.next_attempt_at)


def _record_attempt(message: Message, error: BaseException | None) -> None:
    now = timezone.now()
    retry_after = error.retry_after if isinstance(error, DeliveryError) else timedelta()
    pacing.pause_after_attempt(message.destination, retry_after)
    if error is None:
        Message.objects.filter(id=message.id).update(state=State.SENT, sent_at=now, next_attempt_at=None, parts=[])
        return
    if not isinstance(error, DeliveryError):
        logger.error("Sending message %s broke", message.id, exc_info=error)
        error = DeliveryError(f"Sending broke with {type(error).__name__}. The server's log has the details.")
    # Whoever sent a test is watching, and wants the answer now.
    final = error.final or message.kind == Message.Kind.TEST or now - message.created_at > GIVE_UP_AFTER
    _still_leased(message).update(
        state=State.FAILED if final else State.WAITING,
        error=shorten(str(error), 500),
        parts=[] if final else F("parts"),
        next_attempt_at=None if final else now + max(backoff(message.attempts), retry_after),
    )
