"""Where a trace begins: the tables and columns that a failed check, or a query that broke, is about."""

import re
from difflib import SequenceMatcher
from typing import Any

from lineage.events.datasets import column_key
from lineage.events.facts import Definition, Recipe
from lineage.graph.lookup import in_namespace
from lineage.graph.write_lineage import SqlTable, WriteLineage
from lineage.sql.analysis import analyse
from lineage.sql.flow import Analysis, same_table
from lineage.store.models import Dataset
from observe.tracing import weights as w
from observe.tracing.defects import defects_found
from observe.tracing.history import History
from observe.tracing.leads import Defect, Lead, Place
from observe.tracing.walk import Starts

WORD = re.compile(r"[^\W\d]\w*")
DBT_REFERENCE = re.compile(r"__(?:ref|source_[^_]+)_(\w+?)_?$")
MAX_BREAKAGE_LEADS = 400
# Errors by which a database refuses bad rows.
REFUSED_DATA = re.compile(
    r"violat|constraint|duplicate key|null value|invalid input|out of range|division by zero|cannot cast|"
    r"could not convert|conversion|overflow|more than one row",
    re.IGNORECASE,
)


def check_starts(check: Any, definition: Definition, result: Any, places: list[Place], history: History) -> Starts:
    defects = defects_found(check, result)
    columns = [column_key(name) for name in ([check.column] if check.column else definition.columns)]
    starts: Starts = []
    for defect in defects:
        if defect in ("lost", "extra"):
            starts += [(Lead(place, None, defect), w.DIRECT) for place in places]
        elif columns:
            starts += [
                (Lead(place, column, defect), w.DIRECT)
                for place in _having(columns, places, history)
                for column in columns
            ]
        else:
            starts += _from_content(definition.content, defect, places, history) or [
                (Lead(place, None, defect), w.DIRECT) for place in places
            ]
    if check.category == "referential":
        # An orphan comes from a wrong key here or, more often, from a row that the other table has lost.
        others = _referenced(check, definition, places, history) or (places[1:] and places)
        starts = [(lead, weight + w.WHOLE_TABLE) for lead, weight in starts]
        starts += [(Lead(place, None, "lost"), w.DIRECT) for place in others]
    if "interval_" in check.name or (
        check.category == "range" and re.search(r"sum|count", f"{check.kind} {definition.content[:20]}".lower())
    ):
        starts += [
            (Lead(place, None, row_defect), w.AGGREGATED) for place in places for row_defect in _row_defects(defects[0])
        ]
    return starts


def _referenced(check: Any, definition: Definition, places: list[Place], history: History) -> list[Place]:
    """dbt lists only the table that holds the key. The other is in the test's SQL, or else in its name."""
    if not places:
        return []
    own = history.dataset(places[0].dataset_id)
    in_name = DBT_REFERENCE.search(check.name)
    names = list(analyse(definition.content).reads) or ([in_name[1]] if in_name else [])
    found = []
    for name in names:
        alike = Dataset.objects.filter(id__in=in_namespace(own.namespace), name__iendswith=name.rpartition(".")[2])
        # Where a development and a production schema both have it, the nearer name is the one.
        nearest = sorted(
            alike, key=lambda row: (-SequenceMatcher(None, row.name[:200], own.name[:200]).ratio(), row.id)
        )
        found += [row for row in nearest if same_table(name, row.name)][:1]
    return [places[0]._replace(dataset_id=row.id) for row in found if row.id != places[0].dataset_id]


def _row_defects(defect: Defect) -> list[Defect]:
    return ["lost"] if defect in ("low", "lost") else ["extra"] if defect in ("high", "extra") else ["lost", "extra"]


def _having(columns: list[str], places: list[Place], history: History) -> list[Place]:
    tables = history.catalog.tables
    return [place for place in places if set(columns) & set(tables[place.dataset_id].columns)] or places


def _from_content(content: str, defect: Defect, places: list[Place], history: History) -> Starts:
    """A table-level check's own SQL names its columns."""
    by_id = {place.dataset_id: place for place in places}
    lineage = _wire(content, places, history)
    if lineage is None or lineage.flow is None:
        words = set(WORD.findall(content[:20_000].lower()))
        named = [
            (place, column)
            for place in places
            for column in history.catalog.tables[place.dataset_id].columns
            if column in words
        ]
        return [(Lead(place, column, defect), w.DIRECT) for place, column in named] + [
            (Lead(place, None, "unknown"), w.WHOLE_TABLE) for place in places if named
        ]

    values = [item for item in lineage.flow.items if item.value]
    measured = [feed for item in values for feed in lineage.feeds(item.name) or ()]
    starts: Starts = [(Lead(by_id[feed.dataset_id], feed.column, defect), w.DIRECT) for feed in measured]
    if defect in ("low", "values"):
        starts += [
            (Lead(by_id[feed.dataset_id], feed.column, "nulls"), w.INNER_JOINED)
            for feed in measured
            if feed.use in ("guarded", "summed")
        ]
    # A query that counts offending rows has its subject in the WHERE clause.
    key_weight = w.THROUGH_KEY if measured else w.COMPUTED
    starts += [
        (Lead(by_id[key.dataset_id], key.column, defect if not measured else "unknown"), key_weight)
        for key in lineage.keys
    ]
    if defect != "nulls" and (len(places) > 1 or any(item.value and item.value.over_rows for item in values)):
        counts_offenders = not measured and bool(lineage.keys)
        for place in places:
            loses = counts_offenders and lineage.roles.get(place.dataset_id) in ("outer", "consulted")
            for row_defect in _row_defects("unknown" if counts_offenders else defect):
                unlikely = counts_offenders and not (loses and row_defect == "lost")
                starts.append(
                    (Lead(place, None, row_defect), w.THROUGH_KEY if unlikely else w.DIRECT if loses else w.AGGREGATED)
                )
    return starts


def _wire(content: str, places: list[Place], history: History) -> WriteLineage | None:
    if not content.strip() or not places:
        return None
    tables = history.catalog.tables
    analysis = analyse(content)
    if not analysis.reads:  # a bare expression, over the check's table
        alone = SqlTable(places[0].dataset_id, ["checked"], tables[places[0].dataset_id].columns)
        analysis, tables = analyse(f"SELECT {content}\nFROM checked"), {alone.id: alone}
    flows = Analysis({"": flow} if (flow := analysis.flows.get("")) else {})
    return WriteLineage(Recipe(inputs=tuple(place.dataset_id for place in places)), flows, SqlTable(0, [], []), tables)


def breakage_starts(error: str, sql: str, columns: list[str], places: list[Place]) -> Starts:
    """For a job that failed or a check that could not run: what it reads may have changed under it."""
    said = set(WORD.findall("\n".join(error[:2000].lower().splitlines()[:3])))
    flows = analyse(sql).flows.values()
    used = {found.column for flow in flows for item in flow.items if item.value for found in item.value.inputs}
    used |= {key.column for flow in flows for key in flow.keys} | set(map(column_key, columns))
    # Where there is an error and it names none of them, a change to a column is less likely to be the reason.
    sought = {column: w.DIRECT if column in said or not error else w.THROUGH_KEY for column in used or said}
    likeliest = sorted(sought.items(), key=lambda item: (-item[1], item[0]))[
        : MAX_BREAKAGE_LEADS // max(len(places), 1)
    ]

    starts: Starts = [(Lead(place, column, "broken"), weight) for place in places for column, weight in likeliest]
    starts += [(Lead(place, None, "broken"), w.THROUGH_KEY if used else w.DIRECT) for place in places]
    if REFUSED_DATA.search(error[:2000]):
        starts += [(Lead(place, None, "unknown"), w.INNER_JOINED) for place in places]
    return starts
