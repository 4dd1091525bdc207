"""Lists the ways in which a defect in a table can come from its inputs."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Literal, get_args

from lineage.graph.write_lineage import Feed, WriteLineage
from observe.tracing.hypotheses import RANGE_DEFECTS, Defect, Hypothesis

Slight = Literal["computed", "from_joined_table", "one_side_only", "compared", "to_seed"]
Guess = Literal[
    "aggregated", "whole_table", "wrong_key", "inner_joined", "side_table", "hidden_nulls", "refused_rows", "fans_out",
    "unmatched_in_outer_join", "narrowed", "narrowed_from_vague", "delay_lost_rows", "unexplained", "input_lost",
    "input_maybe_lost",
]  # fmt: skip
Remote = Literal[
    "stale_lookup", "through_key", "through_condition", "sidetrack", "unlikely", "guessed_table", "delay_did_harm",
    "delay_lowered_values", "deduplicated", "new_input",
]  # fmt: skip
Step = tuple[Slight | Guess | Remote, ...]  # What lies between two hypotheses. A plain copy has an empty step.
Lead = tuple[Hypothesis, Step]
InputLead = tuple[
    int, str | None, Defect, Step
]  # This is an input, its column, the defect to seek there, and the step.

# Distance says how far a path strays from plain copies. A check is sure to catch a defect that is nearer than one
# guess, and an input that is remote need not be cleared before its reader is blamed.
GUESS, REMOTE = 5, 15
DISTANCES = {"one_side_only": 0, "compared": 0, "to_seed": 0, "computed": 1, "from_joined_table": 2}
DISTANCES |= dict.fromkeys(get_args(Remote), REMOTE)

# The step to an input of each role, for lost rows and for any other defect. None is a role that is not known.
LOSS: dict[str | None, Step] = {"base": (), None: ("whole_table",), "inner": ("inner_joined",)}
LOSS |= {"consulted": ("through_key",), "outer": ("unlikely",)}
ANYTHING: dict[str | None, Step] = {"base": (), None: ("whole_table",), "inner": ("whole_table",)}
ANYTHING |= {"consulted": ("side_table",), "outer": ("side_table",)}
NUMBERED_BY = re.compile(r'row_number\(\)\s*over\s*\(\s*partition\s+by\s+(?:\w+\.)?"?(\w+)"?\s+order\b', re.IGNORECASE)


@cache
def distance_of(step: Step) -> int:
    return sum(DISTANCES.get(part, GUESS) for part in step)


def steps(
    lineage: WriteLineage, column: str | None, defect: Defect, checked: Callable[[int, str], bool]
) -> Iterator[InputLead]:
    """Lists what to seek in the inputs. `checked` tells whether a table has a check on a column."""
    if defect in ("lost", "extra"):
        yield from _row_steps(lineage, defect, ())
    elif defect == "altered":
        yield from _altered_steps(lineage, column)
    elif column is None:
        for dataset, role in lineage.roles.items() if defect != "broken" else ():
            yield dataset, None, defect, () if defect == "blocked" else ANYTHING[role]
    elif (feeds := lineage.feeds(column)) is None:
        yield from _guessed_steps(lineage, column, defect, checked)
    else:
        yield from _column_steps(lineage, column, defect, feeds)


def deduplicated(lineage: WriteLineage, sql: str) -> set[tuple[int, str | None]]:
    """Lists the input columns of which the SQL keeps one row for each value, by filtering on a row's number."""
    names = {name.lower() for name in NUMBERED_BY.findall(sql)}
    return {key[:2] for key in lineage.keys_named(names) if key.use == "filter"} if names else set()


def row_defects(defect: Defect) -> list[Defect]:
    """Tells whether lost rows, extra rows or either can move a sum or a count in this way."""
    return ["lost"] if defect in ("low", "lost") else ["extra"] if defect in ("high", "extra") else ["lost", "extra"]


def _altered_steps(lineage: WriteLineage, column: str | None) -> Iterator[InputLead]:
    """A column takes its type from the column that it copies. Only `SELECT *` passes the loss of a column on."""
    if column is None:
        for dataset, role in lineage.roles.items() if not lineage.flow or lineage.flow.gaps else ():
            yield dataset, None, "altered", ANYTHING[role]
    elif (feeds := lineage.feeds(column)) is None:
        yield from _guessed_steps(lineage, column, "altered", lambda *_: False)
    else:
        is_cast = bool((value := lineage.value(column)) and value.unrounded)
        for feed in (feed for feed in feeds if feed.use != "condition"):
            keeps_type = feed.use in ("copied", "guarded") and not is_cast
            yield feed.dataset_id, feed.column, "altered", () if keeps_type else ("sidetrack",)


def _row_steps(lineage: WriteLineage, defect: Defect, step: Step) -> Iterator[InputLead]:
    for dataset, role in lineage.roles.items():
        if defect == "lost":
            yield dataset, None, "lost", step + LOSS[role]
            if role == "inner":
                yield dataset, None, "stale", (*step, *LOSS[role], "stale_lookup")
        elif role in ("base", None):
            yield dataset, None, "extra", step + LOSS[role]
    if defect == "extra":
        yield from _fan_out(lineage, step)
    for key in lineage.keys:
        if key.use != "group" and (defect == "extra" or lineage.roles[key.dataset_id] != "outer"):
            # Nulls and wrong values alike fail a filter, or find no match.
            yield key.dataset_id, key.column, "unknown", (*step, "through_key")


def _fan_out(lineage: WriteLineage, step: Step) -> Iterator[InputLead]:
    """A joined table that repeats a key repeats every row that matches it."""
    for dataset, role in lineage.roles.items():
        if role in ("inner", "outer", None):
            keys = {key.column for key in lineage.keys if key.dataset_id == dataset and key.use == "join"}
            # A table that is grouped by its key before the join has one row for each.
            is_grouped = keys == {
                key.column for key in lineage.keys if key.dataset_id == dataset and key.use == "group"
            }
            is_grouped &= bool(keys and lineage.flow and lineage.flow.grouped_by is None)
            further: Step = ("fans_out", "deduplicated") if is_grouped else ("fans_out",)
            yield dataset, keys.pop() if len(keys) == 1 else None, "duplicates", step + further


def _guessed_steps(
    lineage: WriteLineage, column: str, defect: Defect, checked: Callable[[int, str], bool]
) -> Iterator[InputLead]:
    """With neither SQL nor column lineage, an input that has a column of the same name is the likelier source."""
    having = {key for key, table in lineage.inputs.items() if column in table.columns}
    for dataset, table in lineage.inputs.items():
        if dataset in having:
            yield dataset, column, defect, ("computed",)
        elif checked(dataset, column):  # The check shows that this input has the column, but other inputs may too.
            yield dataset, column, defect, ("whole_table",)
        elif defect != "broken":
            yield dataset, None, defect, ("sidetrack",) if having and table.columns else ("whole_table",)


def _column_steps(lineage: WriteLineage, column: str, defect: Defect, feeds: list[Feed]) -> Iterator[InputLead]:
    flow, value = lineage.flow, lineage.value(column)
    grouped_by = flow.grouped_by if flow else None
    is_group_key = bool(value and grouped_by and value.shape in grouped_by)
    step: Step = ("aggregated",) if grouped_by and not is_group_key and defect != "stale" else ()
    if defect == "duplicates" and grouped_by is not None:
        step = ("unlikely",) if is_group_key and len(grouped_by) == 1 else ("through_key",)

    for feed in feeds:
        if defect != "broken" or feed.column == column:  # A missing column passes on only under SELECT *.
            yield from _feed_steps(lineage, feed, defect, step)

    if defect == "duplicates":
        yield from _fan_out(lineage, step)
        for dataset, role in lineage.roles.items():
            if role == "base" and all(feed.dataset_id != dataset for feed in feeds):
                yield dataset, None, "duplicates", (*step, "fans_out")
    elif defect == "stale":
        for dataset, role in lineage.roles.items():
            if all(feed.dataset_id != dataset for feed in feeds) and (role != "outer" or not feeds):
                yield dataset, None, "stale", ("sidetrack",) if feeds else ANYTHING[role]
    elif value and value.over_rows and defect in (*RANGE_DEFECTS, "values", "unknown"):
        for row_defect in row_defects(defect):
            yield from _row_steps(lineage, row_defect, ("aggregated",))


def _feed_steps(lineage: WriteLineage, feed: Feed, defect: Defect, step: Step) -> Iterator[InputLead]:
    dataset, column, role = feed.dataset_id, feed.column, lineage.roles[feed.dataset_id]
    if feed.use == "condition":
        yield dataset, column, "unknown", ("through_condition",)
        return
    if defect == "nulls" and feed.use == "guarded":
        step += ("through_condition",)
    joined: Step = (*step, "from_joined_table") if role in ("inner", "outer") else step
    yield dataset, column, defect, joined if feed.use == "copied" else (*joined, "computed")

    if hides_nulls := defect in ("low", "out_of_range", "values") and feed.use in ("guarded", "summed"):
        yield dataset, column, "nulls", (step := (*step, "hidden_nulls"))
    if role in ("outer", None) if defect == "nulls" else role == "outer" and (hides_nulls or defect == "unknown"):
        step += ("unmatched_in_outer_join",) if role else ("unmatched_in_outer_join", "whole_table")
        yield dataset, None, "lost", step
        yield dataset, None, "stale", (*step, "stale_lookup")  # A table that stopped lacks the newest keys.
        keys = [key for key in lineage.keys if key.use == "join"]
        own = {key.column for key in keys if key.dataset_id == dataset}
        others = [key for key in keys if key.dataset_id != dataset]
        # A null or wrong key finds no match. The keys that refer to a table go wrong more often than its own.
        for key in [key for key in others if key.column in own] or others:
            yield key.dataset_id, key.column, "unknown", (*step, "wrong_key")
        yield from ((dataset, name, "unknown", (*step, "through_key")) for name in sorted(own))
