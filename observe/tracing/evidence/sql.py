"""A change of SQL, compared as syntax trees, and only where it touches the column or the rows in question."""

from collections.abc import Iterator
from typing import Any

from lineage.events.facts import Recipe
from lineage.graph.write_lineage import WriteLineage
from lineage.sql.analysis import analyse
from lineage.sql.diff import sql_diff
from lineage.sql.flow import Flow
from observe.tracing import weights as w
from observe.tracing.history import History, Version
from observe.tracing.leads import ROW_DEFECTS, Finding, Lead

ROW_PARTS = {"joins": "joins", "outer_joins": "joins", "filters": "filters", "grouping": "grouping"}


def changes(lead: Lead, version: Version, history: History) -> Iterator[Finding]:
    if lead.defect == "blocked":
        return
    catalog, table = history.catalog, lead.place.dataset_id
    for write, after in version.lineages:
        if write is None or not version.earlier or write.at <= version.earlier[0].at:
            continue
        job, previous = history.job(write.job_id).name, version.before(write)
        if not previous:
            # Unless it only took the place of the old writer, under another name.
            previous = [row for row in version.earlier[:1] if len(version.lineages) == 1]
            catalog.load_recipes(row.recipe_id for row in previous)
            if not previous:
                yield Finding(
                    w.SQL_CHANGED_NEARBY,
                    f"`{job}` wrote to this table for the first time.",
                    "code_change",
                    output=write,
                )
                continue
        if previous[0].recipe_id == write.recipe_id:
            continue
        before = catalog.lineage(table, previous[0].recipe_id, previous[0].schema_id)
        texts = (catalog.sql.get(before.recipe.sql_id or 0, ""), catalog.sql.get(after.recipe.sql_id or 0, ""))
        if _dates_were_fixed(previous):
            before, after = (
                _with_dates(lineage, text, history) for lineage, text in zip((before, after), texts, strict=True)
            )
        if found := _compare(lead, before, after, texts):
            weight, what = found
            source = "SQL" if all(texts) else "column lineage"
            yield Finding(
                weight,
                f"The {source} of `{job}` changed{what}.",
                "code_change",
                output=write,
                sql=texts if all(texts) else None,
            )


def _dates_were_fixed(previous: list[Any]) -> bool:
    """Dates that stayed the same from one day to another are not templated, so a change to them is an edit."""
    same = [row for row in previous if row.recipe_id == previous[0].recipe_id]
    return len(same) == len(previous) and (same[0].at - same[-1].at).days >= 2


def _with_dates(lineage: WriteLineage, sql: str, history: History) -> WriteLineage:
    return WriteLineage(lineage.recipe, analyse(sql, lineage.recipe.dialect), lineage.target, history.catalog.tables)


def _compare(lead: Lead, before: WriteLineage, after: WriteLineage, texts: tuple[str, str]) -> tuple[float, str] | None:
    if not (before.flow and after.flow):
        if all(texts) and sql_diff(*texts, after.recipe.dialect):
            return w.SQL_CHANGED_UNPARSED, ""
        return _compare_facets(lead, before.recipe, after.recipe)

    column = lead.column
    if lead.defect == "broken":
        gone = [
            name for name in ([column] if column else before.columns()) if before.value(name) and not after.value(name)
        ]
        return (
            (w.SQL_CHANGED_COLUMN if column else w.SQL_CHANGED_NEARBY, f": it no longer makes `{gone[0]}`")
            if gone
            else None
        )
    if column and _column_changed(column, before, after):
        return w.SQL_CHANGED_COLUMN, f" where it computes `{column}`"
    parts = [part for part in ROW_PARTS if getattr(before.flow, part) != getattr(after.flow, part)]
    if parts and (weight := _row_weight(lead, parts, before.flow, after)) is not None:
        return weight, " in its " + " and ".join(dict.fromkeys(ROW_PARTS[part] for part in parts))
    if lead.vague and column is None and lead.defect != "duplicates":
        changed = next((name for name in before.columns() if _column_changed(name, before, after)), None)
        return (w.SQL_CHANGED_NEARBY, f" where it computes `{changed}`") if changed else None
    return None


def _column_changed(column: str, before: WriteLineage, after: WriteLineage) -> bool:
    old, new = before.value(column), after.value(column)
    if old is None or new is None:
        return old is not new
    # The same expression may read its column from another table. Adding a table's alias only narrows the choice.
    sources = [{feed[:2] for feed in lineage.feeds(column) or ()} for lineage in (before, after)]
    return old.shape != new.shape or not (sources[0] <= sources[1] or sources[1] <= sources[0])


def _row_weight(lead: Lead, parts: list[str], before: Flow, after: WriteLineage) -> float | None:
    assert after.flow
    only_outer = parts == ["outer_joins"]
    only_tighter = parts == ["filters"] and before.filters < after.flow.filters
    only_looser = parts == ["filters"] and before.filters > after.flow.filters
    value = after.value(lead.column) if lead.column else None
    from_outer = (
        any(after.roles[feed.dataset_id] == "outer" for feed in after.feeds(lead.column or "") or ())
        if lead.column
        else True
    )

    if lead.defect in ("lost", "stale"):
        return None if only_outer or only_looser else w.SQL_CHANGED_ROWS
    if lead.defect in ROW_DEFECTS:
        return None if only_tighter else w.SQL_CHANGED_ROWS
    if (value and value.over_rows) or lead.defect == "unknown":
        return w.SQL_CHANGED_ROWS if value and value.over_rows else w.SQL_CHANGED_NEARBY
    if from_outer and "outer_joins" in parts:
        return w.SQL_CHANGED_ROWS
    # Taking rows away, or joining another column on, cannot put a wrong value in this one.
    return None if only_tighter or only_outer else w.SQL_CHANGED_NEARBY


def _compare_facets(lead: Lead, before: Recipe, after: Recipe) -> tuple[float, str] | None:
    if lead.column and before.columns and after.columns:
        old, new = (set(recipe.columns.get(lead.column, ())) for recipe in (before, after))
        if old and old != new:
            return w.SQL_CHANGED_UNPARSED, f" for `{lead.column}`"
    if (
        before.inputs
        and after.inputs
        and before.inputs != after.inputs
        and (lead.column is None or lead.defect == "duplicates")
    ):
        return w.SQL_CHANGED_NEARBY, ": it reads other tables than before"
    return None
