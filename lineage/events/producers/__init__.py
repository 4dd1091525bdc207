"""A module for each producer whose events need more than the standard to be read rightly."""

from typing import Protocol

from lineage.events.attempts import Attempt
from lineage.events.facts import RunFact
from lineage.events.producers import airflow, dbt
from lineage.events.producers.reruns import Rerun


class Producer(Protocol):
    def recognises(self, attempt: Attempt, run: RunFact) -> bool: ...

    def adjust(self, attempt: Attempt, run: RunFact) -> None: ...

    def rerun_command(self, rerun: Rerun) -> str | None: ...


# The keys are the names that jobs have in `integration`.
PRODUCERS: dict[str, Producer] = {"airflow": airflow, "dbt": dbt}
