"""Delivers waiting messages at least once, at the pace that each destination allows, to those still subscribed."""

import logging
import threading
import time
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

import msgspec
from django.db import transaction
from django.db.models import Exists, F, Min, OuterRef, Q, QuerySet
from django.utils import timezone

from lineage.store.counts import is_partial
from lineage.store.work import Lease, Queue, backoff
from observe.alerts.audience import Audience
from observe.alerts.channels import CHANNELS
from observe.alerts.messages import Part, rendered
from observe.alerts.models import Destination, Message, RecipientState
from observe.alerts.writing import digest
from observe.common.delivery import DeliveryError
from observe.common.wording import shorten

logger = logging.getLogger(__name__)

State = Message.State
THREADS = 8
LEASE = timedelta(seconds=20)
GIVE_UP_AFTER = timedelta(days=3)
LEFT = "The recipient was no longer subscribed when this was to be sent."
SENDING = Queue("send", Message, "Sending the alert", where="state = 'waiting'")


class Attempt(NamedTuple):
    message: Message
    lease: Lease


def send_waiting(stopping: threading.Event | None = None) -> None:
    """Sends until nothing is due. Each recipient takes at most one thread, so a hung receiver holds up no other."""
    in_flight: dict[Future[None], Attempt] = {}
    next_turn = 0.0
    with ThreadPoolExecutor(THREADS, thread_name_prefix="alert") as pool:
        while True:
            for attempt in [] if stopping and stopping.is_set() else _begin_attempts(list(in_flight.values())):
                destination = attempt.message.destination
                in_flight[pool.submit(CHANNELS[destination.channel].send, attempt.message, destination)] = attempt
            if not in_flight:
                # A worker waits for a paced URL's next turn. Beat's next call would just miss it, and halve the rate.
                if not stopping or (rest := next_turn - time.monotonic()) <= 0 or stopping.wait(rest):
                    return
                continue
            for future in wait(in_flight, timeout=1, return_when=FIRST_COMPLETED).done:
                _record(attempt := in_flight.pop(future), future.exception())
                if pace := CHANNELS[attempt.message.destination.channel].pace:
                    next_turn = time.monotonic() + pace.total_seconds()
            for attempt in in_flight.values():
                attempt.lease.renew()


def _begin_attempts(busy: list[Attempt]) -> list[Attempt]:
    """Leases the next message of each free recipient. A message that cannot be sent makes way for the next."""
    begun: list[Attempt] = []
    taken = [attempt.message for attempt in busy]  # The recipients of these messages get no other for now.

    def begin(message: Message, audience: Audience) -> None:
        now, own = timezone.now(), Message.objects.filter(id=message.id, state=State.WAITING)
        unchanged = Q(attempts=message.attempts, next_attempt_at__lte=now)
        if reason := CHANNELS[message.destination.channel].why_unavailable():
            own.filter(unchanged).update(state=State.UNSENT, error=reason, next_attempt_at=None, parts=[])
        elif positions := _parts_to_drop(message, audience):
            if is_partial():  # For the moment, another subscription that covers this alert may not match.
                own.filter(unchanged).update(next_attempt_at=now + LEASE)
            else:
                _drop_parts(message, own.filter(unchanged), positions)
        else:
            lease, message.attempts = Lease(own, "next_attempt_at", LEASE), message.attempts + 1
            if _take_turn(message.destination) and lease.take(unchanged, attempts=message.attempts):
                begun.append(Attempt(message, lease))
            taken.append(message)

    while messages := _next_due(taken):
        audience = Audience()
        for message in messages:
            SENDING.run_one(message.id, partial(begin, message, audience))
        if set(messages) <= set(taken):
            break
    return begun


def due_messages() -> QuerySet[Message]:
    # A recovery must not overtake the alert that it ends.
    earlier = Message.objects.filter(state=State.WAITING, thread=OuterRef("thread"), id__lt=OuterRef("id"))
    return SENDING.due("next_attempt_at").filter(~Exists(earlier)).exclude(destination__paused_until__gt=timezone.now())


def _next_due(busy: list[Message]) -> list[Message]:
    due = due_messages().order_by().exclude(destination__in=[message.destination_id for message in busy])
    firsts = due.values("destination").annotate(first=Min("id"), since=Min("next_attempt_at")).order_by("since")
    ids = [row["first"] for row in firsts[: THREADS - len(busy)]]
    return list(due.filter(id__in=ids).select_related("destination"))


def _record(attempt: Attempt, error: BaseException | None) -> None:
    now, (message, lease) = timezone.now(), attempt
    retry_after = error.retry_after if isinstance(error, DeliveryError) else timedelta()
    # The pace counts from the answer, because the receiver may have seen the message at any time until then.
    if pause := max(retry_after, CHANNELS[message.destination.channel].pace):
        _pause(message.destination, now + pause)
    if error is None:
        Message.objects.filter(id=message.id).update(state=State.SENT, sent_at=now, next_attempt_at=None, parts=[])
        return
    if not isinstance(error, DeliveryError):
        logger.error("Sending message %s broke", message.id, exc_info=error)
        error = DeliveryError(f"Sending broke with {type(error).__name__}. The server's log has the details.")
    # Whoever sent a test is watching, and wants the answer now.
    final = error.final or message.kind == Message.Kind.TEST or now - message.created_at > GIVE_UP_AFTER
    lease.release(
        None if final else now + max(backoff(message.attempts), retry_after),
        state=State.FAILED if final else State.WAITING,
        error=shorten(str(error), 500),
        parts=[] if final else F("parts"),
    )


def _take_turn(destination: Destination) -> bool:
    """Tells whether a message may go now. Where a destination has a pace, only one sender gets each turn."""
    channel, now = CHANNELS[destination.channel], timezone.now()
    if channel.quota and (until := _quota_used_until(channel.name, *channel.quota)):
        _pause(destination, until)
        return False
    free = _at_same_address(destination).exclude(paused_until__gt=now)
    return not channel.pace or bool(free.update(paused_until=now + channel.pace))


def _quota_used_until(channel: str, most: int, period: timedelta) -> datetime | None:
    """Returns when a full quota has room again. Messages whose first attempt is under way count as sent."""
    now, under_way = timezone.now(), Q(state=Message.State.WAITING, attempts=1, error="")
    rows = Message.objects.filter(Q(sent_at__gt=now - period) | under_way, destination__channel=channel)
    times = sorted(at or now for at in rows.values_list("sent_at", flat=True))
    return times[-most] + period if len(times) >= most else None


def _pause(destination: Destination, until: datetime) -> None:
    """The pause is in the database, so it holds for every worker."""
    _at_same_address(destination).exclude(paused_until__gt=until).update(paused_until=until)


def _at_same_address(destination: Destination) -> QuerySet[Destination]:
    """Destinations that differ only in their options have one receiver, and so one rate limit."""
    return Destination.objects.filter(channel=destination.channel, address=destination.address)


def _parts_to_drop(message: Message, audience: Audience) -> list[int]:
    """Returns the positions of the message's parts that its recipient must no longer get."""
    return [
        index
        for index, part in enumerate(message.parts)
        if not audience.still_hears(message.destination, part["subscriptions"], part["incident_id"])
    ]


@transaction.atomic
def _drop_parts(message: Message, row: QuerySet[Message], positions: list[int]) -> None:
    """Writes a digest again without these parts. A message with nothing left is not sent."""
    parts = dict(enumerate(msgspec.convert(message.parts, list[Part])))
    dropped = [parts.pop(position) for position in positions]
    if headlines := [part.headline for part in parts.values() if part.headline]:
        changed = row.update(
            parts=[message.parts[position] for position in parts],
            **rendered(digest(headlines), message.destination),
        )
    else:
        changed = row.update(state=Message.State.UNSENT, error=LEFT, next_attempt_at=None, parts=[])
    if changed:
        # The recipient never heard that these incidents opened, and must get that alert on subscribing again.
        ids = [part.incident_id for part in dropped if part.incident_id]
        RecipientState.objects.filter(destination=message.destination, incident_id__in=ids, thread=message.key).delete()
