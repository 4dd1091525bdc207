"""The tools of the MCP server. Their docstrings are what an assistant reads, and their answers are short."""

import time
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, TypeVar

from django.utils import timezone
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from lineage.events.labels.marks import Labelled
from lineage.graph.lookup import find_by_partial_name
from lineage.store.models import Dataset
from observe.catalog import search as searching
from observe.catalog.exposures.queries import affected_by
from observe.catalog.gate_backlog import readiness
from observe.catalog.impact import UnknownColumn, impact_of, owners_of
from observe.catalog.trust import judge_trust
from observe.common.urls import page_url
from observe.common.wording import shorten
from observe.incidents import queries as incidents
from observe.incidents.models import Incident
from observe.incidents.repair.plan import repair_plan
from observe.incidents.verifications import verification_of
from observe.scope.environments.models import PRODUCTION
from observe.scope.environments.queries import environment_of, in_environment

T = TypeVar("T")
Answer = dict[str, Any]
Text = Annotated[str, Field(pattern=r"^[^\x00]*$", max_length=2000)]
Table = Annotated[Text, Field(description="The table's name or the end of it, such as marts.orders.")]
Namespace = Annotated[Text | None, Field(description="Needed only where several tables have the name.")]
PageNumber = Annotated[int, Field(ge=1, le=10_000, description="Pass the `next_page` of the last answer.")]
PAGE = 20
FEW = 5
WAIT_SECONDS = 2
NOTHING_AGAINST = "All its checks pass, and no open incident has reached it."


def search(words: Text, page: Annotated[int, Field(ge=1, le=20)] = 1) -> Answer:
    """Finds tables, columns, jobs, checks and dashboards by parts of their names."""
    found = searching.everything(words.strip(), page * FEW + 1, "").values()
    tables, columns, jobs, checks, exposures = (own[(page - 1) * FEW : page * FEW] for own in found)
    return {
        "tables": [_table(one) | {"status": one.status, "suspect": one.suspect} for one in tables],
        "columns": [_table(one.dataset) | {"column": one.name} for one in columns],
        "jobs": [_named(one) | {"last_run": one.last_state, "url": page_url("job", one.id)} for one in jobs],
        "checks": [_named(one) | {"status": one.status, "url": page_url("check", one.id)} for one in checks],
        "exposures": [{"name": one.name, "type": one.kind, "owners": one.owners} for one in exposures],
        "next_page": page + 1 if any(len(own) > page * FEW for own in found) else None,
    }


def can_trust(table: Table, namespace: Namespace = None) -> Answer:
    """Says whether a table can be trusted now: "yes", "no", "with care", or "unknown" where nothing shows either."""
    dataset, deadline = _find(table, namespace), time.monotonic() + WAIT_SECONDS
    ready = readiness(dataset.namespace, dataset.name, timezone.now())
    while not (is_current := next(ready)) and time.monotonic() < deadline:
        time.sleep(0.05)
    trust = judge_trust(dataset := _find(dataset.name, dataset.namespace), is_current)
    return _table(dataset) | {
        "environment": environment_of(dataset),
        "trust": trust.verdict,
        "reasons": [shorten(reason.text, 400) for reason in trust.reasons[:PAGE]] or [NOTHING_AGAINST],
        "more_reasons": len(trust.reasons[PAGE:]),
        "last_written_at": _time(dataset.last_written_at),
        "last_checked_at": _time(trust.last_checked_at),
        "owners": dataset.owners,
        "open_incidents": list(map(_brief, trust.incidents[:FEW])),
    }


def open_incidents(page: PageNumber = 1) -> Answer:
    """Lists the open incidents of production, the most urgent first."""
    rows = in_environment(incidents.open_incidents(), PRODUCTION)
    found = list(rows[(page - 1) * PAGE : page * PAGE + 1])
    return {"incidents": list(map(_brief, found[:PAGE])), "next_page": page + 1 if found[PAGE:] else None}


def read_incident(id: Annotated[str, Field(pattern=r"^[0-9]{1,19}$")], page: PageNumber = 1) -> Answer:
    """Gives an incident's traced origin with its evidence, what fails, who is affected, and the plan to repair it.

    Further pages continue `failures` and `repair`.
    """
    if int(id) >= 2**63 or not (incident := incidents.find(int(id))):
        raise ToolError("There is no such incident. `open_incidents` and `can_trust` give their ids.")
    origin, plan = incident.origin, repair_plan(incident)
    failures = list(incidents.failures_of(incident).defer("answer")[: page * PAGE + 1])
    answer = _brief(incident) | {
        "failures": [
            _named(one) | {"kind": one.kind, "table": one.dataset and one.dataset.name, "ended": _time(one.ended_at)}
            for one in _page(failures, page)
        ],
        "repair": [{"do": step.action, "command": step.command, "done": step.done} for step in _page(plan.steps, page)],
        "next_page": page + 1 if max(len(failures), len(plan.steps)) > page * PAGE else None,
    }
    if page > 1:
        return answer
    exposures = [each.exposure.name for each in affected_by([incident.id])[incident.id] if each.reached]
    return answer | {
        "origin": {
            "table": origin.dataset and origin.dataset.name,
            "job": origin.job and origin.job.name,
            **{key: getattr(origin, key) for key in ("column", "cause", "confidence", "verified")},
            "awaits_warehouse": verification_of(incident).waiting,
            "evidence": [shorten(sentence, 400) for sentence in origin.evidence[:10]],
            "path": [hop.dataset.name for hop in origin.path[:PAGE]],
            "sql_diff": origin.sql_diff and origin.sql_diff[:3000],
        },
        "repair_commands": plan.commands,
        "owners": incident.owners,
        "exposures_affected": exposures[:PAGE],
        "tables_affected": incident.impact_count,
    }


def impact(table: Table, column: Text | None = None, namespace: Namespace = None, page: PageNumber = 1) -> Answer:
    """Lists what a change to a table, or to one of its columns, would break: dashboards first, then tables and jobs."""
    dataset = _find(table, namespace)
    try:
        found = impact_of(dataset, [column] if column else [])
    except UnknownColumn as error:
        raise ToolError(str(error)) from None
    return _table(dataset) | {
        "counts": dict(Counter(one.type for one in found)),
        "who_to_tell": [owner for owner, _ in owners_of(found)[:PAGE]],
        "dependents": [
            _named(one)
            | {"type": one.type, "use": one.use, "certain": one.is_certain}
            | {"columns": one.columns[:10], "environment": one.environment, "url": one.url}
            for one in _page(found, page)
        ],
        "next_page": page + 1 if len(found) > page * PAGE else None,
    }


def _find(name: str, namespace: str | None) -> Dataset:
    found = find_by_partial_name(name, namespace or None) if name.strip(". ") else []
    if len(found) > 1:
        listed = "; ".join(f"{one.name} in {one.namespace}" for one in found[:10])
        raise ToolError(f"Several tables have this name. Give the whole name and the namespace of one: {listed}")
    if not found:
        raise ToolError("No event has named this table, so nothing is known of it. Try `search`.")
    return found[0]


def _page(rows: Sequence[T], page: int) -> Sequence[T]:
    return rows[(page - 1) * PAGE : page * PAGE]


def _time(at: datetime | None) -> str | None:
    return at.isoformat(timespec="seconds") if at else None


def _named(thing: Labelled) -> Answer:
    return {"name": thing.name} | ({"label": thing.label} if thing.label else {})


def _table(dataset: Dataset) -> Answer:
    return {"table": dataset.name, "namespace": dataset.namespace, "url": page_url("dataset", dataset.id)}


def _brief(incident: Incident) -> Answer:
    return {
        "id": str(incident.id),
        "state": incident.outcome,
        "severity": incident.severity,
        "summary": shorten(incident.origin.summary, 400),
        "opened_at": _time(incident.opened_at),
        "url": page_url("incident", incident.id),
    }


TOOLS = (search, can_trust, open_incidents, read_incident, impact)
