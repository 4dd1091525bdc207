"""Recognises one edit that shows in the SQL of several tables, as an edit to a dbt macro or variable does."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

from lineage.core.ids import make_id, run_key
from lineage.store.bulk import select_links
from lineage.store.models import Run
from observe.incidents.models import Failure, Incident
from observe.tracing.answer import Candidate

TOKEN = re.compile(r"[\w.]+|\S")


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
    old, new = (Counter(TOKEN.findall(" ".join(line[1:] for line in lines if line[:1] == sign))) for sign in "-+")
    return (run_key(origin.run_id), repr((sorted(old - new), sorted(new - old)))) if old != new else None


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


def origins_of(incident: Incident) -> dict[int, Candidate]:
    """Maps each table in which the incident began to its candidate. The incident's own origin comes first."""
    origin = incident.origin
    failures = incident.failures.exclude(edit=None).order_by("-started_at", "id") if origin.sql_diff else []
    return {int(one.dataset.id): one for one in (origin, *edited_too(origin, failures)) if one.dataset}
