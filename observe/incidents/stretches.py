"""Finds the unbroken stretches of failure in a series of verdicts."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from observe.quality.partitions import cleared_by_pass


class Verdict(NamedTuple):
    at: datetime
    kind: str = ""  # This is the kind of failure, or empty for a success.
    severity: str = ""
    partition: str = ""
    ending: str = ""  # With no `kind`, this makes it the end of a failure, and no success.
    by: str = ""
    only: str = ""  # It ends only this kind of failure.


@dataclass(slots=True)
class Stretch:
    kind: str
    severity: str
    partition: str
    started_at: datetime
    traced_at: datetime
    last_at: datetime
    ended_at: datetime | None = None
    ending: str = ""
    ended_by: str = ""

    def overlaps(self, other: "Stretch") -> bool:
        return (
            self.partition == other.partition
            and (other.ended_at is None or self.started_at <= other.ended_at)
            and (self.ended_at is None or other.started_at <= self.ended_at)
        )


def find_stretches(carried: list[Stretch], verdicts: list[Verdict]) -> list[Stretch]:
    """`verdicts` are oldest first. `carried` are the stretches that were under way before the first of them."""
    found = list(carried)
    ongoing = {stretch.partition: stretch for stretch in carried}
    for at, kind, severity, partition, ending, by, only in verdicts:
        if not kind:
            for key in cleared_by_pass(partition, ongoing):
                if only in ("", ongoing[key].kind):
                    ended = ongoing.pop(key)
                    ended.ended_at, ended.ending, ended.ended_by = at, ending, by
        elif (stretch := ongoing.get(partition)) is None:
            found.append(ongoing.setdefault(partition, Stretch(kind, severity, partition, at, at, at)))
        else:
            stretch.last_at = at
            if kind == "check" and stretch.kind != kind:  # Bad data says more than a check that could not run.
                stretch.kind, stretch.traced_at = kind, at
            if kind == stretch.kind:
                stretch.severity = severity
    return found
