"""Recognises one edit that shows in the SQL of several tables, as an edit to a dbt macro or variable does."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from lineage.core.ids import make_id, run_key
from lineage.core.pairs import grouped_sets
from lineage.graph.catalog import Catalog
from lineage.sql.dates import without_dates
from lineage.store.bulk import latest, onward, select, select_ids, select_links
from lineage.store.models import Output, Run
from observe.incidents.models import Failure
from observe.tracing.answer import Candidate
from observe.tracing.rows import Write
from observe.tracing.state import INSTANT

TOKEN = re.compile(r"[\w.]+|\S")
ROW_PARTS = ("tables", "joins", "outer_joins", "filters", "grouped_by")  # These parts of a query decide its rows.


def mark_edits(failures: Collection[Failure]) -> None:
    """Sets `edit` on each failure. Two edits are one if they are alike, and first ran in one pipeline run."""
    changes = {one.id: found for one in failures if (found := _change(one.origin))}
    roots = dict(select_links(Run, "root_id", "id", {run_id for run_id, _ in changes.values()}))
    for failure in failures:
        run_id, change = changes.get(failure.id, (0, ""))
        failure.edit = make_id("edit", roots[run_id], change) if run_id in roots else None


def _change(origin: Candidate | None) -> tuple[int, str] | None:
    """Gives the run that brought an edit, and the tokens that the edit removed and added, wherever they stand."""
    if not (origin and origin.cause == "code_change" and origin.dataset and origin.sql_diff and origin.run_id):
        return None
    lines = origin.sql_diff.splitlines()[2:]
    old, new = (" ".join(line[1:] for line in lines if line[:1] == sign) for sign in "-+")
    return (run_key(origin.run_id), tokens) if (tokens := _tokens(old, new)) else None


def _tokens(before: str, after: str) -> str:
    old, new = Counter(TOKEN.findall(before)), Counter(TOKEN.findall(after))
    return repr((sorted(old - new), sorted(new - old))) if old != new else ""


def join_by_edit(groups: list[list[Failure]]) -> list[list[Failure]]:
    """Makes one group of those whose failures blame the same edit."""
    joined: list[tuple[set[int], list[Failure]]] = []
    for members in groups:
        if edits := {failure.edit for failure in members if failure.edit}:
            for other in [other for other in joined if other[0] & edits]:
                joined.remove(other)
                edits, members = edits | other[0], other[1] + members
        joined.append((edits, members))
    return [sorted(members, key=lambda failure: (failure.started_at, failure.id)) for _, members in joined]


def edited_too(origin: Candidate, failures: Iterable[Failure]) -> list[Candidate]:
    """Lists the other tables whose SQL these failures blame for an edit that they share with the origin."""
    blamed = [(one.edit, found) for one in failures if one.edit and (found := one.origin)]
    shared = {edit for edit, found in blamed if found.dataset == origin.dataset}
    others = {found.dataset.name: found for edit, found in blamed if edit in shared and found.dataset}
    return [found for _, found in sorted(others.items()) if found.dataset != origin.dataset]


class Edit(NamedTuple):
    """An attempt to write a table, with the two writes of that table that came before it."""

    dataset_id: int
    write: Write
    earlier: list[Write]  # The newest comes first.

    def parts(self, catalog: Catalog) -> set[str]:
        """Names the files, macros and variables whose checksums differ. One that differs each time is a parameter."""
        new, old, *older = (catalog.recipe(one.recipe_id).code for one in (self.write, *self.earlier))
        steady = {part for part, checksum in old.items() if all(one.get(part, checksum) == checksum for one in older)}
        return {part for part in steady & new.keys() if old[part] != new[part]}

    def variables(self, catalog: Catalog) -> set[str]:
        """Names the variables that may have changed the SQL, where no checksum shows an edit."""
        code = {} if self.parts(catalog) else catalog.recipe(self.write.recipe_id).code
        return {part for part, checksum in code.items() if part.startswith("variable ") and not checksum}

    def texts(self, catalog: Catalog) -> tuple[str, str] | None:
        """Gives the SQL before and after, if it differs. Dates count only where they used to stay the same."""
        new, old, *older = (catalog.sql_of(one.recipe_id) for one in (self.write, *self.earlier))
        if older != [old]:
            new, old = without_dates(new), without_dates(old)
        return (old, new) if old and new and old.split() != new.split() else None


def find_edit(origin: Candidate, failed_at: datetime, catalog: Catalog) -> Edit | None:
    """Finds the run in which a changed model first ran, failed or was skipped."""
    if not (origin.cause == "code_change" and origin.dataset and (since := origin.maybe_bad_at or origin.bad_at)):
        return None
    key = int(origin.dataset.id)
    attempts = onward(Write, "dataset_id", [(key, since)], 1, "state <> 'running'")[key, since]
    # A write that came after the failure may be the one that undid the edit.
    if not attempts or (attempts[0].written and attempts[0].started_at > failed_at):
        return None
    return next(iter(_with_earlier({key: attempts[0]}, catalog)), None)


def same_edit(edit: Edit, catalog: Catalog) -> list[Edit]:
    """Finds the other tables that the same invocation built from SQL which this edit changed."""
    parents = select_ids(Run, "parent_id", "id", [edit.write.run_id], "parent_id IS NOT NULL")
    runs = select_ids(Run, "id", "parent_id", parents, "parent_id IS NOT NULL") - {edit.write.run_id}
    tables = grouped_sets(select_links(Output, "dataset_id", "run_id", runs, "written"))
    writes = {key: one for one in select(Write, "run_id", runs, "written") for key in tables[one.run_id]}
    writes.pop(edit.dataset_id, None)
    parts, variables, texts = edit.parts(catalog), edit.variables(catalog), edit.texts(catalog)
    tokens = texts and _tokens(*texts)

    def is_same(other: Edit) -> bool:
        if not (own := other.texts(catalog)):
            return False
        is_alike = bool(tokens) and tokens == _tokens(*own)
        return is_alike or bool(parts & other.parts(catalog) or variables & other.variables(catalog))

    return list(filter(is_same, _with_earlier(writes, catalog)))


def _with_earlier(writes: Mapping[int, Write], catalog: Catalog) -> list[Edit]:
    """Loads the writes before each of these, and leaves out the tables whose recipe has not changed."""
    keys = {key: (key, write.started_at - INSTANT) for key, write in sorted(writes.items())}
    earlier = latest(Write, "dataset_id", list(keys.values()), 2, "written")
    edits = [Edit(key, writes[key], earlier[before]) for key, before in keys.items() if earlier[before]]
    edits = [one for one in edits if one.write.recipe_id != one.earlier[0].recipe_id]
    recipes = [write.recipe_id for one in edits for write in (one.write, *one.earlier)]
    catalog.load_writes((one.dataset_id for one in edits), recipes)
    return edits


def edited_columns(edit: Edit, catalog: Catalog) -> list[str]:
    """Lists the columns whose expressions an edit changed. It is empty unless the SQL shows that nothing else did."""
    old, new = (catalog.lineage(edit.dataset_id, one.recipe_id) for one in (edit.earlier[0], edit.write))
    if not (old.flow and new.flow) or old.unexplained or new.unexplained or old.mode != new.mode:
        return []
    if any(getattr(old.flow, part) != getattr(new.flow, part) for part in ROW_PARTS) or set(old.keys) != set(new.keys):
        return []
    return sorted(name for name in {*old.columns(), *new.columns()} if old.value(name) != new.value(name))
