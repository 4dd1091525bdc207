"""Judges a table's readings in turn, and collects the unusual stretches. Nothing here reads the database."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime

from lineage.events.values import LATEST
from observe.monitors.columns.figures import WHOLE, Reading, base_of
from observe.monitors.columns.findings import CLEAR, LEARNING_DAYS, Baseline, Judged, explaining
from observe.monitors.series import MEASURED, GivenFeedback, anomaly_id
from observe.monitors.terms import Ending

DAYS = 56  # A baseline has this many days, not counting days with no rows.
LASTING_DAYS = 7  # A change that has lasted for this many days is the new normal.
STILL_UNUSUAL = 0.8  # An anomaly goes on until its figure is back within this share of the way to its band's edge.


@dataclass(slots=True)
class Stretch:
    """An anomaly before it is stored."""

    first: Reading
    last: Reading
    good_at: datetime
    finding: Judged
    unusual: list[Judged]  # These were all unusual in the first reading.
    baseline: Baseline
    days: set[date] = field(default_factory=set)
    ended_at: datetime | None = None
    ending: str = ""

    @property
    def id(self) -> int:
        profile, finding = self.first.profile, self.finding
        scope = f"by {profile.time_column}" if profile.time_column else "whole"
        scope += f" {profile.day.date}" if profile.day else ""  # The days of a history may be read at the same time.
        measure = f"{MEASURED} {base_of(finding.name)} {finding.column} {scope}"
        return anomaly_id(finding.figure.kind, measure, self.first.source, self.first.read_at)


@dataclass(slots=True)
class Judge:
    tolerances: dict[str, float]  # These are the kinds of anomaly that are watched for.
    feedback: Mapping[int, GivenFeedback] = field(default_factory=dict)
    is_planned: Callable[[datetime], bool] = lambda at: False  # This tells whether there was maintenance at a time.
    unusual_days: set[date] = field(default_factory=set)  # Nothing is learned from these days.
    stretches: list[Stretch] = field(default_factory=list)
    judged: list[tuple[Reading, list[Judged]]] = field(default_factory=list)  # These are figures of whole columns.
    _by_day: dict[date, Reading] = field(default_factory=dict)

    def run(self, readings: Iterable[Reading], since: date = date.min) -> None:
        """Learns from the readings of the days before `since`, and judges the others."""
        ordered, baseline, key = sorted(readings, key=lambda one: (one.date, one.read_at)), Baseline([]), None
        outdated = _outdated(ordered)
        for reading, is_outdated in zip(ordered, outdated, strict=True):
            if reading.date >= since and not is_outdated:
                self._end_marked(reading.at)
                wanted = (reading.date, len(self.unusual_days), reading.profile.time_column, not reading.profile.day)
                if key != wanted:
                    key, baseline = wanted, self.baseline_for(reading, reading.date)
                self._judge(reading, baseline)
            if not self._is_in_maintenance(reading):
                self._by_day[reading.date] = reading
        self._end_marked(None)

    def baseline_for(self, reading: Reading, day: date) -> Baseline:
        earlier = [one for at, one in self._by_day.items() if at < day and at not in self.unusual_days]
        earlier = [one for one in earlier if one.is_like(reading)][-DAYS:]
        # A table that does not change is not profiled again, so its one profile stands for each day since.
        has_stood = earlier and not reading.profile.day and (day - earlier[0].date).days >= LEARNING_DAYS
        is_static = has_stood and all(one.profile.columns == earlier[0].profile.columns for one in earlier)
        return Baseline(earlier, 1 if is_static else LEARNING_DAYS)

    @property
    def open(self) -> list[Stretch]:
        return [one for one in self.stretches if not one.ended_at]

    def _is_in_maintenance(self, reading: Reading) -> bool:
        """A day is read only when it is whole, so maintenance does not make its profile a poor one to learn from."""
        return not reading.profile.day and self.is_planned(reading.at)

    def _judge(self, reading: Reading, baseline: Baseline) -> None:
        judged = list(baseline.judge(reading, self.tolerances))
        self.judged.append((reading, [one for one in judged if one.segment == WHOLE]))
        unusual = [one for one in judged if one.is_unusual]
        unexplained = unusual
        for stretch in self.open:
            column, name = stretch.finding.column, stretch.finding.name
            own = (one for one in judged if one.column == column)
            if any(one.is_unusual or (one.name == name and STILL_UNUSUAL < one.excess <= 1) for one in own):
                self._extend(stretch, reading)
                unexplained = [one for one in unexplained if not _may_explain(stretch, one)]
            else:
                is_watched = column in reading.columns and reading.is_like(stretch.first)
                self._end(stretch, reading.seen_at, Ending.RECOVERED if is_watched else Ending.DORMANT)
        if unexplained:
            finding = explaining(unexplained, judged, reading.profile)
            usual = [one.seen_at for one in self._by_day.values() if one.seen_at < reading.seen_at]
            good_at = max(usual, default=reading.at)
            if reading.profile.day and reading.profile.day.past:  # Nobody looked, and the rows may have come all day.
                good_at = min(good_at, reading.at.replace(hour=0))
            self.stretches.append(Stretch(reading, reading, good_at, finding, unexplained, baseline))
            self._extend(self.stretches[-1], reading)

    def _extend(self, stretch: Stretch, reading: Reading) -> None:
        stretch.last = reading
        stretch.days.add(reading.date)
        self.unusual_days.add(reading.date)
        if len(stretch.days) >= LASTING_DAYS and not self._is_in_maintenance(reading):
            self._end(stretch, reading.seen_at, Ending.NEW_NORMAL)

    def _end_marked(self, at: datetime | None) -> None:
        """Ends the anomalies whose marks cover no value from this time on."""
        for stretch in self.open if self.feedback else ():
            if (mark := self.feedback.get(stretch.id)) and (at is None or at > mark.last_at):
                self._end(stretch, mark.ended_at, mark.ending)

    def _end(self, stretch: Stretch, at: datetime, ending: str) -> None:
        mark = self.feedback.get(stretch.id)
        stretch.ended_at, stretch.ending = (mark.ended_at, mark.ending) if mark else (at, str(ending))
        if stretch.ending == Ending.NEW_NORMAL:
            others = (one.days for one in self.stretches if one.ending != Ending.NEW_NORMAL)
            self.unusual_days -= stretch.days.difference(*others)


def _outdated(ordered: Sequence[Reading]) -> list[bool]:
    """Marks each further reading of a day that was taken after a later day had been read. It is only learned from."""
    first_read = {one.date: one.read_at for one in reversed(ordered)}
    marks, later_read = [], LATEST
    for reading in reversed(ordered):
        is_first = reading.read_at == first_read[reading.date]
        marks.append(not is_first and later_read < reading.read_at)
        later_read = min(later_read, reading.read_at) if is_first else later_read
    return marks[::-1]


def _may_explain(stretch: Stretch, finding: Judged) -> bool:
    """While rows are missing or repeated, any column's mix of values may stray. A new defect is a new fault."""
    if any(one.column == finding.column for one in stretch.unusual):
        return True
    is_clear = finding.figure.form == "defect" or finding.excess > CLEAR
    return base_of(stretch.finding.name) in ("mix", "repeats", "hour", "rows") and not is_clear
