"""What an SLA that is not yet saved would ask for, and how it would have done."""

from datetime import datetime, timedelta
from itertools import islice
from typing import NamedTuple
from zoneinfo import ZoneInfo

from observe.common.wording import stamp
from observe.slas.judging import history, rules
from observe.slas.judging.evaluation import assess
from observe.slas.models import Sla

LOOK_BACK = timedelta(days=14)
MOST_PERIODS = 30


class Preview(NamedTuple):
    promise: str
    deadlines: list[tuple[str, str]]  # each with the time from which a write counts
    verdicts: str  # as in `Sla.recent`
    missed_now: bool

    @property
    def met(self) -> int:
        return self.verdicts.count("m")


def preview(sla: Sla, now: datetime) -> Preview:
    zone, deadlines, start = ZoneInfo(sla.zone), [], now - LOOK_BACK
    if sla.kind == Sla.Kind.DEADLINE:
        for slot in islice(sla.schedule.slots(now), 5):
            due = f"{slot.deadline.astimezone(zone):%a} {stamp(slot.deadline, zone)}"
            deadlines.append((due, f"{slot.opens.astimezone(zone):%a %H:%M}"))
        start = sla.schedule.latest(now, MOST_PERIODS)[0]
    if sla.kind in (Sla.Kind.DEADLINE, Sla.Kind.FRESHNESS):
        # Neither from before the first write, nor through more writes than a page can wait for.
        recent = history.writes_since(sla, history.targets(sla), now, 500).values()
        start = max(start, *(writes[0].since if writes else now for writes in recent))
    sla.since = start = min(start, now)
    outcome = assess(sla, start, now)
    scores = outcome.scores or rules.days(zone, outcome.judged, [gap.span for gap in outcome.gaps], start, now)
    verdicts = "".join("m" if score.met else "x" for score in sorted(scores, key=lambda score: score.at))
    missed_now = sla.kind != Sla.Kind.DEADLINE and any(gap.span.holds(now) for gap in outcome.gaps)
    return Preview(sla.promise, deadlines, verdicts[-MOST_PERIODS:], missed_now)
