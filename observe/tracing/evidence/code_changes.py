"""Decides whether a difference between two versions of a job's code can explain a defect."""

from lineage.events.facts import Recipe
from lineage.graph.write_lineage import WriteLineage
from lineage.sql.flow import Flow
from observe.tracing import weights as w
from observe.tracing.hypotheses import RANGE_DEFECTS, ROW_DEFECTS, Defect, Hypothesis
from observe.tracing.writes import KEEPS_ROWS

ROW_PARTS = {"joins": "joins", "outer_joins": "joins", "filters": "filters", "grouping": "grouping"}


def weigh_change(
    sought: Hypothesis, before: WriteLineage, after: WriteLineage, text_differs: bool
) -> tuple[float, str] | None:
    """Returns the weight of the change as a cause, and words for what changed. A harmless change gives None."""
    if sought.defect in ("duplicates", "extra") and after.mode == "append" and before.mode not in ("append", ""):
        return w.SQL_CHANGED_ROWS, ": it now appends its rows, where it used to replace them"
    if sought.defect == "lost" and after.mode == "replace" and before.mode in KEEPS_ROWS and not after.recipe.mode:
        return w.SQL_CHANGED_ROWS, ": it now replaces the whole table"
    if not (before.flow and after.flow):
        if text_differs:
            return w.SQL_CHANGED_UNPARSED, ""
        return _compare_facets(sought, before.recipe, after.recipe)

    column = sought.column
    if sought.defect == "broken":
        gone = [
            name for name in ([column] if column else before.columns()) if before.value(name) and not after.value(name)
        ]
        return (
            (w.SQL_CHANGED_COLUMN if column else w.SQL_CHANGED_NEARBY, f": it no longer makes `{gone[0]}`")
            if gone
            else None
        )
    edited = _column_weight(sought.defect, column, before, after) if column else None
    if edited == w.SQL_CHANGED_COLUMN:
        return edited, f" where it computes `{column}`"
    parts = [part for part in ROW_PARTS if getattr(before.flow, part) != getattr(after.flow, part)]
    if parts and (weight := _row_weight(sought, parts, before.flow, after)) is not None:
        return weight, " in its " + " and ".join(dict.fromkeys(ROW_PARTS[part] for part in parts))
    if edited is not None:
        return edited, f" where it rounds `{column}`"
    if sought.vague and column is None and sought.defect != "duplicates":
        changed = next(
            (
                name
                for name in before.columns()
                if _column_weight(sought.defect, name, before, after) == w.SQL_CHANGED_COLUMN
            ),
            None,
        )
        return (w.SQL_CHANGED_NEARBY, f" where it computes `{changed}`") if changed else None
    return None


def _column_weight(defect: Defect, column: str, before: WriteLineage, after: WriteLineage) -> float | None:
    old, new = before.value(column), after.value(column)
    if old is None or new is None:
        return None if old is new else w.SQL_CHANGED_COLUMN
    # The same expression may read its column from another table. Adding a table's alias only narrows the choice.
    sources = [{feed[:2] for feed in lineage.feeds(column) or ()} for lineage in (before, after)]
    if not (sources[0] <= sources[1] or sources[1] <= sources[0]):
        return w.SQL_CHANGED_COLUMN
    if old.shape == new.shape or (defect == "nulls" and new.nulls <= old.nulls):
        return None
    # Rounding changes a value by less than one, so it seldom pushes one out of range or makes it old.
    only_rounds = old.rough_shape == new.rough_shape and defect in (*RANGE_DEFECTS, "stale", "unknown")
    return w.SQL_ROUNDS if only_rounds else w.SQL_CHANGED_COLUMN


def _row_weight(sought: Hypothesis, parts: list[str], before: Flow, after: WriteLineage) -> float | None:
    assert after.flow
    only_outer = parts == ["outer_joins"]
    only_tighter = parts == ["filters"] and before.filters < after.flow.filters
    only_looser = parts == ["filters"] and before.filters > after.flow.filters
    value = after.value(sought.column) if sought.column else None
    from_outer = (
        any(after.roles[feed.dataset_id] == "outer" for feed in after.feeds(sought.column or "") or ())
        if sought.column
        else True
    )

    if sought.defect in ("lost", "stale"):
        return None if only_outer or only_looser else w.SQL_CHANGED_ROWS
    if sought.defect in ROW_DEFECTS:
        return None if only_tighter else w.SQL_CHANGED_ROWS
    if (value and value.over_rows) or sought.defect == "unknown":
        return w.SQL_CHANGED_ROWS if value and value.over_rows else w.SQL_CHANGED_NEARBY
    if from_outer and "outer_joins" in parts:
        return w.SQL_CHANGED_ROWS
    # Taking rows away, or joining another column on, cannot put a wrong value in this one.
    return None if only_tighter or only_outer else w.SQL_CHANGED_NEARBY


def _compare_facets(sought: Hypothesis, before: Recipe, after: Recipe) -> tuple[float, str] | None:
    if sought.column and before.columns and after.columns:
        old, new = (set(recipe.columns.get(sought.column, ())) for recipe in (before, after))
        if old and old != new:
            return w.SQL_CHANGED_UNPARSED, f" for `{sought.column}`"
    if (
        before.inputs
        and after.inputs
        and before.inputs != after.inputs
        and (sought.column is None or sought.defect == "duplicates")
    ):
        return w.SQL_CHANGED_NEARBY, ": it reads other tables than before"
    return None
