"""The columns on a card, and the path of a chosen column through the cards."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from lineage.graph.columns import column_edges
from lineage.store.models import Dataset
from observe.quality.models import Check
from observe.quality.terms import table_status, worst
from observe.web.common.statuses import look
from observe.web.diagram.drawing import Card, Row
from observe.web.diagram.folding import reachable
from observe.web.diagram.view import View

Column = tuple[int, str]
MOST_ROWS = 25


def open_columns(view: View, cards: Mapping[int, Card]) -> list[tuple[Column, Column]]:
    """Gives rows to the cards that are open or on the chosen column's path, and returns the steps of that path."""
    opened = {dataset_id for dataset_id, card in cards.items() if card.id in view.opened}
    if not opened and not view.column:
        return []
    edges = column_edges(list(cards))
    steps = sorted({((e.source_id, e.source_column), (e.target_id, e.target_column)) for e in edges if e.direct})
    above = below = set[Column]()
    if view.column and view.column[0] in cards:
        above, below = reachable(view.column, [step[::-1] for step in steps]), reachable(view.column, steps)
    lit = above | below

    # What only lineage or a check knows of a table comes after the columns of its schema.
    wanted = opened | {dataset_id for dataset_id, _ in lit if dataset_id in cards}
    known: dict[int, dict[str, Row]] = defaultdict(dict)
    for dataset_id, columns in Dataset.objects.filter(id__in=wanted).values_list("id", "columns"):
        known[dataset_id] = {c["name"].lower(): Row(c["name"], c["type"], column=c["name"].lower()) for c in columns}
    statuses = _statuses(wanted)
    for dataset_id, name in sorted({*lit, *statuses, *(end for step in steps for end in step)}):
        if dataset_id in wanted:
            row = known[dataset_id].setdefault(name, Row(name, column=name))
            row.lit = (dataset_id, name) in lit
            if (dataset_id, name) in statuses and not view.at:
                row.look = look("table", statuses[dataset_id, name])

    for dataset_id, card in cards.items():
        card.opened = dataset_id in opened
        card.dim = bool(lit) and not any(row.lit for row in known[dataset_id].values())
        card.rows = _rows(list(known[dataset_id].values()), card)
    return [step for step in steps if set(step) <= above or set(step) <= below]


def _rows(columns: list[Row], card: Card) -> list[Row]:
    if not card.opened:
        return [row for row in columns if row.lit]
    rows = [row for index, row in enumerate(columns) if index < MOST_ROWS or row.lit]
    if len(rows) < len(columns):
        rows.append(Row(f"+{len(columns) - len(rows):,} more columns", href=card.href))
    return rows or [Row("No columns reported")]


def _statuses(dataset_ids: Collection[int]) -> dict[Column, str]:
    found = defaultdict(list)
    checks = Check.objects.filter(dataset__in=dataset_ids).exclude(column="")
    for dataset_id, column, status, severity in checks.values_list("dataset", "column", "status", "severity"):
        found[dataset_id, column.lower()].append(table_status(status, severity))
    return {column: worst(statuses) for column, statuses in found.items()}
