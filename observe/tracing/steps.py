"""Lists the ways in which a defect in a table can come from its inputs."""

from collections.abc import Callable, Iterator

from lineage.graph.write_lineage import Feed, WriteLineage
from observe.tracing import weights as w
from observe.tracing.hypotheses import RANGE_DEFECTS, Defect

Step = tuple[int, str | None, Defect, float]  # A step is an input, its column, the defect to seek there, and a weight.

# How readily lost rows, or old data, in a table of each role show in the result. None is a role that is not known.
LOSS = {"base": w.DIRECT, None: w.WHOLE_TABLE, "inner": w.INNER_JOINED, "consulted": w.THROUGH_KEY, "outer": w.UNLIKELY}
ANYTHING = {
    "base": w.DIRECT,
    None: w.WHOLE_TABLE,
    "inner": w.WHOLE_TABLE,
    "consulted": w.INNER_JOINED,
    "outer": w.INNER_JOINED,
}


def steps(
    lineage: WriteLineage, column: str | None, defect: Defect, checked: Callable[[int, str], bool]
) -> Iterator[Step]:
    """Lists what to seek in the inputs. `checked` tells whether a table has a check on a column."""
    if defect in ("lost", "extra"):
        yield from row_steps(lineage, defect, w.DIRECT)
    elif column is None:
        yield from _table_steps(lineage, defect)
    elif (feeds := lineage.feeds(column)) is None:
        yield from _guessed_steps(lineage, column, defect, checked)
    else:
        yield from _column_steps(lineage, column, defect, feeds)


def row_steps(lineage: WriteLineage, defect: Defect, weight: float) -> Iterator[Step]:
    for dataset, role in lineage.roles.items():
        if defect == "lost":
            yield dataset, None, "lost", weight + LOSS[role]
            if role == "inner":
                yield dataset, None, "stale", weight + LOSS[role] + w.LOOKUP_IS_STALE
        elif role in ("base", None):
            yield dataset, None, "extra", weight + LOSS[role]
    if defect == "extra":
        yield from _fan_out(lineage, weight)
    for key in lineage.keys:
        if key.use != "group" and (defect == "extra" or lineage.roles[key.dataset_id] != "outer"):
            # Nulls and wrong values alike fail a filter, or find no match.
            yield key.dataset_id, key.column, "unknown", weight + w.THROUGH_KEY


def _fan_out(lineage: WriteLineage, weight: float) -> Iterator[Step]:
    """A joined table that repeats a key repeats every row that matches it."""
    for dataset, role in lineage.roles.items():
        if role in ("inner", "outer", None):
            keys = {key.column for key in lineage.keys if key.dataset_id == dataset and key.use == "join"}
            yield dataset, keys.pop() if len(keys) == 1 else None, "duplicates", weight + w.FANS_OUT


def _table_steps(lineage: WriteLineage, defect: Defect) -> Iterator[Step]:
    if defect == "broken":
        return
    for dataset, role in lineage.roles.items():
        yield dataset, None, defect, w.DIRECT if defect == "blocked" else ANYTHING[role]


def _guessed_steps(
    lineage: WriteLineage, column: str, defect: Defect, checked: Callable[[int, str], bool]
) -> Iterator[Step]:
    """With neither SQL nor column lineage, an input that has a column of the same name is the likelier source."""
    having = {key for key, table in lineage.inputs.items() if column in table.columns}
    # A check shows that its table has the column, and says nothing of what the other inputs have.
    unsure = {key for key in lineage.inputs.keys() - having if checked(key, column)}
    for dataset, table in lineage.inputs.items():
        if dataset in having:
            yield dataset, column, defect, w.COMPUTED
        elif dataset in unsure:
            yield dataset, column, defect, w.WHOLE_TABLE
        elif defect != "broken":
            yield dataset, None, defect, w.THROUGH_KEY if having and table.columns else w.WHOLE_TABLE


def _column_steps(lineage: WriteLineage, column: str, defect: Defect, feeds: list[Feed]) -> Iterator[Step]:
    flow, value = lineage.flow, lineage.value(column)
    grouped_by = flow.grouped_by if flow else None
    is_group_key = bool(value and grouped_by and value.shape in grouped_by)
    weight = w.AGGREGATED if grouped_by and not is_group_key and defect != "stale" else w.DIRECT
    if defect == "duplicates" and grouped_by is not None:
        weight = w.UNLIKELY if is_group_key and len(grouped_by) == 1 else w.THROUGH_KEY

    for feed in feeds:
        if defect != "broken" or feed.column == column:  # A missing column passes on only under SELECT *.
            yield from _feed_steps(lineage, feed, defect, weight)

    if defect == "duplicates":
        yield from _fan_out(lineage, weight)
        for dataset, role in lineage.roles.items():
            if role == "base" and all(feed.dataset_id != dataset for feed in feeds):
                yield dataset, None, "duplicates", weight + w.FANS_OUT
    elif defect == "stale":
        for dataset, role in lineage.roles.items():
            if all(feed.dataset_id != dataset for feed in feeds) and (role != "outer" or not feeds):
                yield dataset, None, "stale", w.THROUGH_KEY if feeds else ANYTHING[role]
    elif value and value.over_rows and defect in (*RANGE_DEFECTS, "values", "unknown"):
        row_defects: dict[str, list[Defect]] = {"low": ["lost"], "high": ["extra"]}
        for row_defect in row_defects.get(defect, ["lost", "extra"]):
            yield from row_steps(lineage, row_defect, w.AGGREGATED)


def _feed_steps(lineage: WriteLineage, feed: Feed, defect: Defect, weight: float) -> Iterator[Step]:
    dataset, column = feed.dataset_id, feed.column
    if feed.use == "condition":
        yield dataset, column, "unknown", w.THROUGH_CONDITION
        return
    if defect == "nulls" and feed.use == "guarded":
        weight += w.THROUGH_CONDITION
    joined = w.FROM_JOINED_TABLE if lineage.roles[dataset] in ("inner", "outer") else w.DIRECT
    yield dataset, column, defect, weight + joined + (w.DIRECT if feed.use == "copied" else w.COMPUTED)

    if defect in ("low", "out_of_range", "values") and feed.use in ("guarded", "summed"):
        yield dataset, column, "nulls", weight + w.INNER_JOINED  # A null becomes a default, or drops out of a sum.
    if defect == "nulls" and (role := lineage.roles[dataset]) in ("outer", None):
        weight += w.UNMATCHED_IN_OUTER_JOIN + (w.WHOLE_TABLE if role is None else 0)
        yield dataset, None, "lost", weight
        yield dataset, None, "stale", weight + w.LOOKUP_IS_STALE  # A table that stopped lacks the newest keys.
        keys = [key for key in lineage.keys if key.use == "join"]
        own = {key.column for key in keys if key.dataset_id == dataset}
        others = [key for key in keys if key.dataset_id != dataset]
        # A null or wrong key finds no match. The keys that refer to a table go wrong more often than its own.
        for key in [key for key in others if key.column in own] or others:
            yield key.dataset_id, key.column, "unknown", weight + w.WHOLE_TABLE
        yield from ((dataset, name, "unknown", weight + w.THROUGH_KEY) for name in sorted(own))
