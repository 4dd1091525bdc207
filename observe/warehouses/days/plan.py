"""Decides from a sample what each column of a table is: a key, a category, a segment, or none of these."""

import re
from collections.abc import Sequence
from datetime import datetime
from math import prod

from msgspec import Struct

from lineage.events.measurements import Link
from lineage.sql.rebuilt.allowed import is_quotable
from observe.warehouses.catalogue import TIME_KINDS, Entry
from observe.warehouses.days.dialects import named
from observe.warehouses.days.queries import MOST_VALUES, Span
from observe.warehouses.days.sums import conditions
from observe.warehouses.tables import Table

SAMPLE = 20_000
ROWS_A_VALUE = 10  # A category's values each have at least this many rows, on average.
FEW_NUMBERS = 30  # A column of numbers that is not named like a code is a category only with this few values.
MOST_SEGMENT_VALUES = 60
MOST_SEGMENTS, MOST_KEYS, MOST_LINKS = 4, 2, 3
UNIQUE, SECOND_UNIQUE = 0.9, 0.99  # A key tells this share of the rows apart. The first may already have repeats.
CODE = re.compile(r"(^|_)(id|key|code|no|number|uuid)$")
# A time column is better the earlier its name matches here. The time of a row's last change moves, so it is worst.
TIME_NAMES = [r"creat|insert|event|occur|^(at|ts|time|timestamp|date|day|dt)$", r"load|ingest", r"^(?!.*(updat|modif))"]
NOT_OF_ARRIVAL = re.compile(r"birth|dob|expir|due|delet|cancel|valid_|_until$|_to$")


class Plan(Struct):
    rows: int  # The plan was made from this many rows.
    columns: list[str]
    keys: list[str] = []
    categories: list[str] = []
    segments: list[str] = []
    combinations: int = 1  # The values of the segments can be combined in this many ways.
    others: list[str] = []  # Of these columns, only the commonest value is counted.
    ahead: list[str] = []  # These columns usually hold times in the future, as a due date does.
    links: list[Link] = []


def make_plan(span: Span, keys: Sequence[str], siblings: Sequence[Table], now: datetime) -> Plan:
    """Takes one query. `siblings` are the tables in which the children of this table's rows are sought."""
    kinds = {key: span.kind(key) for key in keys}
    countable = [key for key in keys if kinds[key] in ("number", "text", "boolean")]
    times = [key for key in keys if kinds[key] in TIME_KINDS]
    future = [conditions(f"t{place}", "date", span.sql, now)["future"] for place in range(len(times))]
    counts = [f"COUNT({word}c{place})" for place in range(len(countable)) for word in ("", "DISTINCT ")]
    counts += [f"COUNT(DISTINCT CASE WHEN {condition} THEN d END)" for condition in future]
    shown = [*named("c", [span.text(key) for key in countable]), *named("t", [span.value(key) for key in times])]
    total, *found = span.fetch(f"SELECT {', '.join(['COUNT(*)', *counts])} FROM ({span.select(shown, SAMPLE)}) r")[0]
    filled, distinct = (dict(zip(countable, found[start::2], strict=False)) for start in (0, 1))

    def is_label(key: str) -> bool:
        return kinds[key] == "text" or (kinds[key] == "number" and bool(CODE.search(key)))

    plan = Plan(int(total), list(keys))
    unique = [key for key in countable if distinct[key] >= UNIQUE * total]
    # In a small sample of a large table most columns look unique, so a key is also named like one, or comes first.
    plan.keys = [key for key in unique if CODE.search(key) or key == countable[0]]
    plan.keys[1:] = [key for key in plan.keys[1:] if distinct[key] >= SECOND_UNIQUE * total][: MOST_KEYS - 1]
    plan.categories = [
        key
        for key in countable
        if 0 < distinct[key] <= min(MOST_VALUES if is_label(key) else FEW_NUMBERS, filled[key] / ROWS_A_VALUE)
    ]
    splitting = [key for key in plan.categories if 1 < distinct[key] <= MOST_SEGMENT_VALUES]
    plan.segments = sorted(splitting, key=lambda key: not is_label(key))[:MOST_SEGMENTS]
    plan.combinations = prod(int(distinct[key]) for key in plan.segments)
    plan.others = [key for key in countable if key not in (*plan.keys, *plan.categories)]
    plan.ahead = [key for key, days in zip(times, found[2 * len(countable) :], strict=True) if days > 1]
    plan.links = _links(span.table, plan.keys[:1], siblings)
    return plan


def _links(parent: Table, keys: Sequence[str], siblings: Sequence[Table]) -> list[Link]:
    """A child is in the same schema, and has a column such as `order_id` for the key `id` or `order_id` of `orders`."""
    name, links = parent.entry.parts[-1].lower(), []
    words = name.split("_")
    plurals = {"_".join(words[start:]) for start in range(len(words))}  # The table may be named `raw_orders`.
    nouns = {re.sub(*ending, one) for one in plurals for ending in (("ies$", "y"), ("es$", ""), ("s$", ""))}
    for key in keys:
        names = [key] if "_" in key else sorted((f"{noun}_{key}" for noun in nouns), key=len, reverse=True)
        for child in siblings:
            parts, kind = child.entry.parts, parent.column(key).kind
            column = next((child.column(one).name for one in names if child.has(one, [kind])), None)
            if column and is_quotable(column) and parts != parent.entry.parts and parts[:-1] == parent.entry.parts[:-1]:
                links.append(Link(key, child.name, parts, column))
    # A table that is named after its parent, such as `order_items`, is the likeliest child.
    return sorted(links, key=lambda link: (not link.table[-1].lower().startswith(tuple(nouns)), link.name))[:MOST_LINKS]


def suggest_time_column(entry: Entry) -> str:
    """Picks the column that most likely says when each row came about, by its name. It takes no query."""
    times = [key for key, column in entry.columns.items() if column.kind in TIME_KINDS]
    if entry.required_filter in times:
        return entry.required_filter
    times = [key for key in times if not NOT_OF_ARRIVAL.search(key)]
    return next((key for pattern in (*TIME_NAMES, "") for key in times if re.search(pattern, key)), "")
