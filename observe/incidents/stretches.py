"""From a series of verdicts to the unbroken stretches of failure in it."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple


class Verdict(NamedTuple):
    at: datetime
    kind: str = ""  # of the failure; empty for a success
    severity: str = ""
    partition: str = ""


@dataclass(slots=True)
class Stretch:
    kind: str
    severity: str
    partition: str
    started_at: datetime
    traced_at: datetime
    last_at: datetime
    ended_at: datetime | None = None

    def overlaps(self, other: "Stretch") -> bool:
        return (
            self.partition == other.partition
            and (other.ended_at is None or self.started_at <= other.ended_at)
            and (self.ended_at is None or other.started_at <= self.ended_at)
        )


def find_stretches(carried: list[Stretch], verdicts: list[Verdict]) -> list[Stretch]:
    """`carried` were under way before the first of the verdicts, which are oldest first."""
    found = list(carried)
    going = {stretch.partition: stretch for stretch in carried}
    for at, kind, severity, partition in verdicts:
        if not kind:
            # A success over the whole covers every partition, and any success shows that the check can run.
            for key in [key for key in ("", partition) if key in going] if partition else list(going):
                going.pop(key).ended_at = at
        elif (stretch := going.get(partition)) is None:
            found.append(going.setdefault(partition, Stretch(kind, severity, partition, at, at, at)))
        else:
            stretch.last_at = at
            if kind == "check" and stretch.kind != kind:  # bad data tells more than a check that could not run
                stretch.kind, stretch.traced_at = kind, at
            if kind == stretch.kind:
                stretch.severity = severity
    return found
