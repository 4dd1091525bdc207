"""Puts the profiles of some days together, in at most four queries and one more for each table of children."""

from collections.abc import Callable, Mapping
from datetime import date, datetime

from sqlglot import exp

from lineage.events.measurements import Day, Layout, Link, Part
from observe.warehouses.days.plan import MOST_SEGMENT_VALUES, Plan
from observe.warehouses.days.queries import MOST_VALUES, Span, Tally, digest
from observe.warehouses.errors import NoAnswerError, UnavailableError
from observe.warehouses.finder import find_tables
from observe.warehouses.specs import settings_of
from observe.warehouses.tables import ALL_ROWS, Table

# A query works through about this many cells, which are rows times columns. It samples the rows if there are more.
SUMMED_CELLS, COUNTED_CELLS = 4_000_000, 1_500_000
FEW_COMBINATIONS = 500  # With more combinations of segments, summing each segment costs as much as summing the rows.
SEGMENT_COLUMNS = 1200  # A day's profile has about this many pairs of a segment and a column at most.
LEAST_SEGMENT = 5


def profile_days(
    span: Span, plan: Plan, tallies: Mapping[date, Tally], now: datetime, on_problem: Callable[[str], None]
) -> list[Day]:
    """Profiles the days in `tallies`. A table of children that cannot be read costs only its own figure."""
    table = span.table
    columns = {key: (table.column(key).name, span.kind(key)) for key in plan.columns}
    layout = Layout(span.sql.name, table.entry.parts, columns, tuple(plan.keys), tuple(plan.links))
    days = {day: Day(day, tally.rows, Part(0), layout, salt=digest("", "")) for day, tally in tallies.items()}
    unread = Day(date.min, 0, Part(0))  # This takes the figures of any day whose first rows came after the tally.

    passes = 1 + len(plan.segments) if plan.combinations > FEW_COMBINATIONS else 1
    most = SUMMED_CELLS / len(plan.columns) / passes
    most_segments = min(max(SEGMENT_COLUMNS // len(plan.columns) // (len(plan.segments) or 1), 8), MOST_SEGMENT_VALUES)
    for day, segment, value, part in span.parts(plan.columns, plan.segments, most_segments, most, now):
        for key in plan.ahead:
            part.sums.get(key, {}).pop("future", None)
        if not segment:
            days.get(day, unread).whole = part
        elif part.rows >= LEAST_SEGMENT:
            days.get(day, unread).segments.setdefault(segment, {})[value] = part
    if keys := plan.categories:
        labelled = table.session.connection.show_values
        counts, labels = span.counts(keys, MOST_VALUES, COUNTED_CELLS / len(keys), labelled)
        for day in days.keys() & counts.keys():
            days[day].categories, days[day].labels = counts[day], labels[day]
    if keys := plan.others:
        for day, columns_counts in span.counts(keys, 1, COUNTED_CELLS / len(keys))[0].items():
            for key, own in columns_counts.items():
                days.get(day, unread).shares.setdefault(key, {})["commonest"] = (max(own.values.values()), own.rows)
    for day, key, share in span.repeats(plan.keys) if plan.keys else ():
        days.get(day, unread).shares.setdefault(key, {})["repeats"] = share
    found = find_tables(table.session, [link.name for link in plan.links])
    for link in plan.links:
        try:
            for day, share in span.childless(link.key, _children(span, link, found.get(link.name))).items():
                days.get(day, unread).childless[link.name] = share
        except UnavailableError:
            raise
        except NoAnswerError as error:
            on_problem(f"its rows could not be sought in `{link.name}`: {error}")
    return list(days.values())


def _children(parents: Span, link: Link, child: Table | NoAnswerError | None) -> str:
    """Selects each child's key and day. With no time column, the key of every child must be read."""
    if not isinstance(child, Table):
        raise child or NoAnswerError("the catalogue does not list it")
    key = f"{parents.sql.quote(link.column)} AS k"
    if time_column := settings_of(child.session.connection, child.name).time_column:
        return Span(child, time_column, parents.first, parents.end).select([key])
    return child.select([exp.var("0 AS d"), exp.var(key)], ALL_ROWS).sql(parents.sql.name)
