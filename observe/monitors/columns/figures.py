"""The figures that are watched of a column, and how each is worked out from a profile."""

from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from math import atan2, hypot, log, sqrt, tau
from typing import Literal, NamedTuple

from lineage.events.measurements import Day, Part, Profile
from observe.monitors.series import LARGEST
from observe.monitors.terms import MonitorKind
from observe.warehouses.days.dialects import midnight

Segment = tuple[str, str]  # These are a column and the digest of one of its values.
WHOLE: Segment = ("", "")


class Figure(NamedTuple):
    label: str
    # A "defect" is a share of which only a rise matters. A "logarithm" is the mean of logarithms.
    form: Literal["defect", "share", "logarithm", "hour", "plain"]
    least: float = 0  # A smaller change is never unusual.
    says: str = ""  # For a share, this completes a sentence about the column.
    kind: str = MonitorKind.VALUE.value

    @property
    def is_share(self) -> bool:
        return self.form in ("defect", "share")


# Where several figures of a column are unusual, the first explains the others.
FIGURES = {
    "nulls": Figure("nulls", "defect", 0.005, "is null", MonitorKind.NULLS.value),
    "blanks": Figure("blanks", "defect", 0.005, "is blank", MonitorKind.NULLS.value),
    "placeholders": Figure("placeholders", "defect", 0.01, "holds a placeholder"),
    "future": Figure("in the future", "defect", 0.005, "lies in the future"),
    "childless": Figure("with no child rows", "defect", 0.01),
    "minus_ones": Figure("equal to -1", "defect", 0.01, "is -1"),
    "zeros": Figure("zeros", "defect", 0.02, "is zero"),
    "negatives": Figure("negative", "share", 0.02, "is negative"),
    "new": Figure("new values", "defect", 0.01),
    "commonest": Figure("commonest value", "defect", 0.05, "has one and the same value"),
    "size": Figure("typical size", "logarithm", log(1.2)),
    "length": Figure("typical length", "logarithm", log(1.08)),
    "fractions": Figure("with decimals", "share", 0.03, "has decimals"),
    "padded": Figure("padded with spaces", "defect", 0.02, "begins or ends with a space"),
    "lower": Figure("with lower case", "share", 0.03, "has lower-case letters"),
    "upper": Figure("with capitals", "share", 0.03, "has capital letters"),
    "digits": Figure("starting with a digit", "share", 0.03, "starts with a digit"),
    "spaces": Figure("with a space", "share", 0.03, "has a space in it"),
    "dashes": Figure("with a dash", "share", 0.03, "has a dash in it"),
    "dots": Figure("with a dot", "share", 0.03, "has a dot in it"),
    "repeats": Figure("repeated keys", "defect", 0.002, "repeats an earlier key"),
    "hour": Figure("typical time of day", "hour", 1.25),  # The clocks change by an hour.
    "lag": Figure("typical hours after the time column", "logarithm", log(2)),
    "mix": Figure("share of one value", "share", 0.005),
    "rows": Figure("rows", "logarithm", log(2)),
    # A table with no history of days has only these figures and its nulls.
    "mean": Figure("mean", "plain"),
    "min": Figure("minimum", "plain"),
    "max": Figure("maximum", "plain"),
    "distinct": Figure("distinct count", "plain"),
}
OF_ALL_ROWS = {"text": ("nulls", "blanks"), "boolean": ("nulls",), "other": ("nulls",)}
# These are shares of the rows that have a value.
OF_VALUES = {
    "number": ("placeholders", "minus_ones", "zeros", "negatives", "fractions"),
    "text": ("placeholders", "padded", "lower", "upper", "digits", "spaces", "dashes", "dots"),
} | dict.fromkeys(("date", "timestamp", "timestamptz"), ("placeholders", "future"))


class Value(NamedTuple):
    value: float
    rows: float  # The value was worked out from this many rows.
    spread: float = 0  # For a mean, this is the standard deviation of the rows.


Figures = dict[str, Value]


@dataclass(slots=True)
class Reading:
    """One profile of a table's columns: of one day's rows, or of the table as it stood at one time."""

    read_at: datetime
    source: int  # This is the id of the name under which the table was measured.
    profile: Profile
    _figures: dict[tuple[Segment, str], Figures] = field(default_factory=dict)

    @property
    def date(self) -> date:
        return self.profile.day.date if self.profile.day else self.read_at.date()

    @property
    def at(self) -> datetime:
        """A day stands at its noon in UTC, which has the same date in nearly every time zone."""
        return datetime.combine(self.date, time(12), self.read_at.tzinfo) if self.profile.day else self.read_at

    @property
    def seen_at(self) -> datetime:
        """The table held these rows at this time. A day of the history is taken to have been loaded a day later."""
        is_past = self.profile.day and self.profile.day.past
        return min(self.read_at, midnight(self.date) + timedelta(days=2)) if is_past else self.read_at

    @property
    def columns(self) -> list[str]:
        return list(self.profile.day.layout.columns if self.profile.day else self.profile.columns)

    @property
    def segments(self) -> list[Segment]:
        found = self.profile.day.segments if self.profile.day else {}
        return [(column, value) for column, parts in found.items() for value in parts]

    def rows_of(self, segment: Segment) -> int:
        return self.profile.day.segments[segment[0]][segment[1]].rows if self.profile.day else 0

    def is_like(self, other: "Reading") -> bool:
        """Figures of a day, of recent rows and of a whole table cannot be compared with each other."""
        own, others = self.profile, other.profile
        return (own.day is None, own.time_column) == (others.day is None, others.time_column)

    def figures(self, column: str, segment: Segment = WHOLE) -> Figures:
        if (found := self._figures.get((segment, column))) is None:
            day = self.profile.day
            found = _of_day(day, self.profile.time_column, column, segment) if day else _of_table(self.profile, column)
            self._figures[segment, column] = found
        return found


def base_of(figure: str) -> str:
    """The figure `childless` is followed by the name of the children's table, and `mix` by the digest of a value."""
    return figure.partition(" ")[0]


def share(count: float, rows: float) -> Value:
    return Value(min(max(count / rows, 0), 1), rows)


def _of_table(profile: Profile, column: str) -> Figures:
    if not (own := profile.columns.get(column)):
        return {}
    plain = {name: getattr(own, name) for name, figure in FIGURES.items() if figure.form == "plain"}
    found = {name: Value(value, 1) for name, value in plain.items() if value is not None and abs(value) < LARGEST}
    return {"nulls": share(own.nulls, profile.rows)} | found


def _of_day(day: Day, time_column: str, column: str, segment: Segment) -> Figures:
    part = day.whole if segment == WHOLE else day.segments.get(segment[0], {}).get(segment[1])
    if not (part and part.rows > 0 and column in day.layout.columns):
        return {}
    found = _of_part(part, column, day.layout.columns[column][1])
    if column in day.layout.keys:  # A key that counts up has no usual size.
        found.pop("size", None)
    if segment == WHOLE:
        shares = day.shares.get(column, {})
        links = [link.name for link in day.layout.links if link.key == column and link.name in day.childless]
        found |= {name: share(*own) for name, own in shares.items() if name in FIGURES and own[1] > 0}
        found |= {f"childless {name}": share(*day.childless[name]) for name in links if day.childless[name][1] > 0}
        found |= {"rows": Value(log(day.rows), day.rows, 1)} if column == time_column and day.rows > 0 else {}
    return found


def _shares(sums: dict[str, float], names: tuple[str, ...], rows: float) -> Figures:
    none = Value(0, rows)
    return {name: share(sums[name], rows) if name in sums else none for name in names}


def _of_part(part: Part, column: str, kind: str) -> Figures:
    sums = part.sums.get(column, {})
    found = _shares(sums, OF_ALL_ROWS.get(kind, ("nulls",)), part.rows)
    if (filled := part.rows - sums.get("nulls", 0) - sums.get("blanks", 0)) < 1:
        return found
    found |= _shares(sums, OF_VALUES.get(kind, ()), filled)
    name = "size" if kind == "number" else "length" if kind == "text" else "lag"
    if (rows := filled - sums.get("zeros", 0)) >= 1 and (name != "lag" or "lag2" in sums):
        mean = min(max(sums.get(name, 0) / rows, -100), 100)
        found[name] = Value(mean, rows, sqrt(max(sums.get(f"{name}2", 0) / rows - mean**2, 0)))
    sine, cosine = sums.get("sin", 0) / filled, sums.get("cos", 0) / filled
    if (length := min(hypot(sine, cosine), 1)) > 0.01:
        found["hour"] = Value(
            atan2(sine, cosine) * 24 / tau % 24, filled, sqrt((1 - length**4) / 2) / length * 24 / tau
        )
    return found
