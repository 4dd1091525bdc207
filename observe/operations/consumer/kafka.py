"""Stores the events of a topic. An offset is committed only after its event is durable, so a kill loses nothing."""

import json
import logging
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import DatabaseError, InterfaceError, close_old_connections, transaction
from django.utils import timezone

from lineage.core.ids import make_id
from lineage.events.event import NotAnEventError
from lineage.ingest import log
from lineage.ingest.acceptance import Accepted, accept, decode
from lineage.store.bulk import save
from lineage.store.models import Event
from observe.operations.consumer.config import NEEDS_MECHANISM
from observe.operations.consumer.models import ConsumerGroup, PartitionLag
from observe.pipeline.tasks import wake

BATCH = 500
WAIT_SECONDS = 0.2
RETRY_SECONDS = 2
CLOSE_SECONDS = 5
REPEAT_SECONDS = 60  # The same error is logged once in this time.
# Events that were older than this when the consumer group first ran are history, and send no alerts.
HISTORY_AFTER = timedelta(hours=1)
NO_KERBEROS = (
    "SASL uses Kerberos (GSSAPI) by default, and this build of confluent-kafka has none. "
    f"{NEEDS_MECHANISM} For Kerberos, build confluent-kafka from source, against a librdkafka that has libsasl2."
)

logger = logging.getLogger(__name__)


class TopicReader:
    def __init__(self, topic: str, properties: dict[str, str], stopping: threading.Event) -> None:
        self._topic, self._stopping = topic, stopping
        self._lags: dict[int, int] = {}
        self._logged: dict[int, float] = {}
        callbacks = {"stats_cb": self._note_lag, "error_cb": self._note_error, "on_commit": self._note_commit}
        try:
            self._consumer = Consumer(properties | callbacks | {"logger": logger, "log_level": 2})
        except KafkaException as error:
            reason = NO_KERBEROS if "No provider for SASL mechanism GSSAPI" in str(error) else error.args[0].str()
            raise ImproperlyConfigured(f"The Kafka settings are wrong: {reason}") from None
        self._group = make_id("consumer", properties["group.id"], topic)
        group, _ = ConsumerGroup.objects.get_or_create(id=self._group, defaults={"started_at": timezone.now()})
        self._live_from = (group.started_at - HISTORY_AFTER).timestamp() * 1000

    def run(self, on_assigned: Callable[[list[int]], None]) -> None:
        """Returns once `stopping` is set. It waits for a broker or a database that is away."""
        self._consumer.subscribe([self._topic], on_assign=lambda _, own: on_assigned([each.partition for each in own]))
        try:
            while not self._stopping.is_set():
                messages = self._next_batch()
                if (messages or self._lags) and self._store_until_done(messages) and messages:
                    self._commit(messages)
        finally:
            # Closing waits for the last commit, which never ends while the broker is away.
            closing = threading.Thread(target=self._consumer.close, daemon=True)
            closing.start()
            closing.join(CLOSE_SECONDS)

    def _next_batch(self) -> list[Message]:
        messages = []
        for message in self._consumer.consume(BATCH, WAIT_SECONDS):
            if error := message.error():
                self._note_error(error)
            else:
                messages.append(message)
        return messages

    def _store_until_done(self, messages: list[Message]) -> bool:
        """Returns False if it was told to stop before the messages were durable."""
        events: dict[Event.State, list[Accepted]] = {Event.State.REPLAY: [], Event.State.LIVE: []}
        refusals = []
        for message in messages:
            body, is_history = message.value() or b"", 0 < message.timestamp()[1] < self._live_from
            try:
                events[Event.State.REPLAY if is_history else Event.State.LIVE].append(accept(decode(body)).slim())
            except NotAnEventError as error:
                place = f"partition {message.partition()}, offset {message.offset()}"
                refusals.append((f"{place}: {error}", body[:20_000].decode(errors="replace")))
        while True:
            try:
                self._store(events, refusals)
                return True
            except (DatabaseError, InterfaceError) as error:
                logger.warning("The events wait in Kafka until the database takes them: %s", error)
                close_old_connections()
                if self._stopping.wait(RETRY_SECONDS):
                    return False

    def _store(self, events: dict[Event.State, list[Accepted]], refusals: list[tuple[str, str]]) -> None:
        for state, own in events.items():
            if own and log.receive(own, state) and settings.REDIS_URL:
                wake()
        with transaction.atomic():
            if refusals:
                log.reject(f"Kafka topic {self._topic}", refusals)
            shared = {"topic": self._topic, "at": timezone.now()}
            rows = ({"id": make_id(self._topic, key), "partition": key, "messages": n} for key, n in self._lags.items())
            save(PartitionLag, [row | shared for row in rows])
        self._lags = {}

    def _commit(self, messages: list[Message]) -> None:
        """Does not wait for the answer, because nothing would be logged for as long as the broker is away.

        If a commit fails, its messages come again, and their events are known as repeats.
        """
        last = {message.partition() or 0: message.offset() or 0 for message in messages}
        offsets = [TopicPartition(self._topic, partition, offset + 1) for partition, offset in last.items()]
        self._consumer.commit(offsets=offsets, asynchronous=True)

    def _note_commit(self, error: KafkaError | None, _: list[TopicPartition]) -> None:
        if error:
            self._note_error(error)

    def _note_error(self, error: KafkaError) -> None:
        if error.fatal():
            raise ImproperlyConfigured(f"Kafka: {error.str()}")
        if time.monotonic() - self._logged.get(error.code(), -REPEAT_SECONDS) >= REPEAT_SECONDS:
            self._logged[error.code()] = time.monotonic()
            logger.warning("Kafka: %s", error.str())

    def _note_lag(self, text: str) -> None:
        """Reads each partition's lag from librdkafka's statistics. The lag is outdated where the broker is down."""
        statistics = json.loads(text)
        up = {broker["nodeid"] for broker in statistics["brokers"].values() if broker["state"] == "UP"}
        partitions: dict[str, Any] = statistics["topics"].get(self._topic, {}).get("partitions", {})
        self._lags = {
            one["partition"]: max(0, one["ls_offset"] - max(one["committed_offset"], one["lo_offset"], 0))
            for one in partitions.values()
            if one["fetch_state"] == "active" and one["broker"] in up and one["ls_offset"] >= 0
        }
