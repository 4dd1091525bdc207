"""A module for each producer whose events need more than the standard to be read rightly."""

from typing import Protocol

from lineage.events.attempts import Attempt
from lineage.events.event import ParsedEvent, parse_event
from lineage.events.facts import RunFact
from lineage.events.producers import airflow, dbt


class Producer(Protocol):
    def recognises(self, attempt: Attempt, run: RunFact) -> bool: ...

    def adjust(self, attempt: Attempt, run: RunFact) -> None: ...


PRODUCERS: list[Producer] = [airflow, dbt]


def read_event(content: object, digest: int) -> ParsedEvent:
    event = parse_event(content, digest)
    dbt.drop_phantoms(event)
    return event
