"""What a producer's module needs to word the command that runs a job again."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from lineage.events.facts import Address, Period
from lineage.events.values import LATEST, Json


class Instance(NamedTuple):
    """A job's latest try in one run of its DAG. A mapped task has an instance for each index."""

    address: Address
    map_index: int | None
    completed: bool


class Rerun(NamedTuple):
    address: Address  # This is the address of the job's latest run.
    from_scratch: bool = False  # The table keeps its rows, so it must be built again from nothing.
    wanted: Sequence[Instance] = ()  # These must run again. They are oldest first.
    others: Sequence[Instance] = ()  # These must be left alone.
    known_from: datetime = LATEST  # From this logical date on, every run of the DAG is in one of those two lists.
    missed: tuple[datetime, datetime] | None = None  # These are the first and last logical date that had no run.
    missing: Sequence[Period] = ()  # The job's batches for these periods have failed, and have not been loaded since.
    dag_facet: Json | None = None  # This is the job facet in which the scheduler describes the DAG.


class Advice(NamedTuple):
    command: str | None = None  # This is quoted for a POSIX shell.
    instead: str = ""  # This sentence adds to the command, or says what to do where no command would do exactly that.
