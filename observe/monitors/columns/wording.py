"""Puts an anomaly of a column into words, with and without the values of its rows. Names stand between backticks."""

from collections.abc import Mapping
from math import copysign, exp, expm1

from observe.common.wording import shorten
from observe.monitors.baselines.band import Band
from observe.monitors.columns.categories import Category
from observe.monitors.columns.figures import FIGURES, WHOLE, Segment, base_of
from observe.monitors.columns.findings import Judged, filled_with_one_value
from observe.monitors.columns.stretches import Stretch
from observe.monitors.wording import amount

ALL = 0.97  # A segment that holds this share of a change is said to hold all of it.
MOST_OTHERS = 3
UNITS = {"hour": "hour", "rows": "rows"}


def unit_of(name: str) -> str:
    return "share" if FIGURES[base_of(name)].is_share else UNITS.get(name, "")


def natural(name: str, value: float) -> float:
    """Turns a mean of logarithms back into a size, a length, a number of rows or a number of hours."""
    if FIGURES[base_of(name)].form != "logarithm":
        return value
    value = min(max(value, -200), 200)
    return copysign(expm1(abs(value)), value) if name == "lag" else exp(value)


def natural_band(name: str, band: Band) -> Band:
    return Band(*(natural(name, edge) for edge in band))


def figure_text(name: str, value: float) -> str:
    """Takes a value as `natural` gives it."""
    if name == "hour":
        return f"{int(value % 24):02}:{int(value % 1 * 60):02}"
    if unit_of(name) == "share":
        return (
            f"{100 * value:.0f}%"
            if 0.1 <= value <= 0.99
            else f"{100 * value:.2g}%"
            if value < 0.1
            else amount(value, "share")
        )
    return amount(
        float(f"{value:.3g}") if FIGURES[base_of(name)].form == "logarithm" and name != "rows" else value, unit_of(name)
    )


class Story:
    """What an anomaly says: its figure, and the segment that holds it."""

    def __init__(self, stretch: Stretch) -> None:
        self.stretch, self.finding, self.reading = stretch, stretch.finding, stretch.first
        self.segment, self.held = self._holder()
        self.shown = self._shown()

    def _holder(self) -> tuple[Segment, float]:
        finding, baseline = self.finding, self.stretch.baseline
        if base_of(finding.name) == "mix":
            return (finding.column, finding.name.partition(" ")[2]), 1
        own = [one for one in self.stretch.unusual if one.column == finding.column]
        if finding.name == "commonest":
            return filled_with_one_value(self.reading, finding.column, finding.value) or WHOLE, 1
        # New values are not counted for segments. Another figure of the column, which moved too, may be.
        for name in [one.name for one in own] if finding.name == "new" else [finding.name]:
            if found := baseline.holder(self.reading, finding.column, name):
                return found
        # A change that only one segment shows is in that segment, even if the noise of the other rows hides this.
        segments = {one.segment for one in own if one.name == finding.name}
        return (finding.segment, 0) if len(segments) == 1 else (WHOLE, 0)

    def _shown(self) -> Judged:
        """A share is told of all rows if they show it. A mean says more of the segment's own rows."""
        finding = self.finding
        if self.segment in (WHOLE, finding.segment) or (finding.figure.is_share and finding.segment == WHOLE):
            return finding
        value = self.reading.figures(finding.column, self.segment).get(finding.name)
        own = value and self.stretch.baseline.judge_one(finding.column, finding.name, value, self.segment, 1)
        return own if own and own.is_unusual else finding

    def sentence(self, table: str, labels: Mapping[str, str]) -> str:
        """`labels` are the values that may be named, by their digests."""
        shown, day = self.shown, self.reading.profile.day
        place, figure, band = f"`{table}.{shown.column}`", shown.figure, natural_band(shown.name, shown.band)
        value = figure_text(shown.name, natural(shown.name, shown.value))
        ends = [figure_text(shown.name, end) for end in band[2:]]
        usual = "none" if figure.is_share and not band.usual_high else " to ".join(dict.fromkeys(ends))
        rows = f"the rows of {day.date:%A} {day.date.day} {day.date:%b}" if day else "its rows"
        rows = "its recent rows" if self.reading.profile.time_column and not day else rows
        where = ""
        if shown.segment != WHOLE:
            rows += f" with {_equals(shown.segment, labels)}"
        elif self.segment != WHOLE:
            where = f", {'all' if self.held >= ALL else 'mostly'} with {_equals(self.segment, labels)}"
        match base_of(shown.name):
            case "mix":
                found = f"{value if shown.value else 'None'} of {rows} have {_equals(self.segment, labels)}"
                text = f"In `{table}`, {found[0].lower()}{found[1:]}; usually {usual} do"
            case "new":
                text = self._new_values(place, f"{value} of {rows}{where}", labels)
            case "childless":
                children = shown.name.partition(" ")[2]
                text = f"{place} has no match in `{children}` for {value} of {rows}; usually for {usual}"
            case "future" if shown.column == self.reading.profile.time_column:
                text = f"{place} lies in the future in {value} of the rows that came with {rows}; usually in {usual}"
            case "rows":
                text = (
                    f"`{table}` has {value} rows for {rows.removeprefix('the rows of ')}; it usually has {usual} a day"
                )
            case _ if figure.is_share:
                text = f"{place} {figure.says} in {value} of {rows}{where}; usually in {usual}"
            case _:
                text = f"The {figure.label} of {place} is {value} in {rows}{where}; it is usually {usual}"
        return f"{text}.{self._others()}"

    def _new_values(self, place: str, rows: str, labels: Mapping[str, str]) -> str:
        column = self.finding.column
        new = Category(column, self.reading, self.stretch.baseline.readings).new_values()
        named = _listed(sorted(new, key=lambda value: -new[value]), labels)
        text = f"{place} has {'a new value' if len(new) == 1 else 'new values'}{named and f', {named},'} in {rows}"
        fallen = [one for one in self.stretch.unusual if one.column == column and base_of(one.name) == "mix"]
        if gone := [one.name.partition(" ")[2] for one in fallen if not one.value]:
            named = _listed(gone, labels) or (
                "one of its usual values" if len(gone) == 1 else "some of its usual values"
            )
            text += f", and {named} {'has' if len(gone) == 1 else 'have'} gone"
        return text

    def _others(self) -> str:
        """Names the other columns that are unusual in themselves, and not because rows are missing or repeated."""
        is_of_rows = base_of(self.finding.name) in ("mix", "repeats", "hour", "rows")
        others = [
            one.column
            for one in self.stretch.unusual
            if one.column != self.finding.column and one.name != "rows"
            if not is_of_rows or one.name in ("nulls", "blanks", "placeholders")
        ]
        names = [f"`{column}`" for column in dict.fromkeys(others)]
        more = f" and {len(names) - MOST_OTHERS} more" if len(names) > MOST_OTHERS else ""
        return f" Also unusual: {', '.join(names[:MOST_OTHERS])}{more}." if names else ""


def _equals(segment: Segment, labels: Mapping[str, str]) -> str:
    column, value = segment
    return f"`{column}` = {_quoted(labels[value])}" if value in labels else f"one value of `{column}`"


def _listed(values: list[str], labels: Mapping[str, str]) -> str:
    named = [_quoted(labels[value]) for value in values if value in labels][:MOST_OTHERS]
    return ", ".join(named) + (f" and {len(values) - len(named)} more" if named and len(values) > len(named) else "")


def _quoted(value: str) -> str:
    return f"`{shorten(' '.join(value.replace('`', chr(39)).splitlines()), 60)}`"
