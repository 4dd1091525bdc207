"""A check's row, from its latest results."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from itertools import pairwise
from typing import Any

from lineage.events.facts import Definition
from lineage.events.values import EARLIEST
from lineage.store import documents
from lineage.store.bulk import latest, onward, select
from lineage.store.models import Dataset, Job, Run
from observe.quality.categories import categorise
from observe.quality.models import Override, Result
from observe.quality.retirement import is_retired
from observe.quality.terms import CheckStatus

RECENT = 20
VERDICTS = "outcome IN ('passed', 'failed', 'error')"
DETAILS = "run_id at outcome severity expected actual message partition definition_id"
# Of two verdicts at one instant, the worse is taken as the later.
OUTCOME_ORDER = {"unknown": 0, "skipped": 0, "passed": 1, "error": 2, "failed": 3}

State = dict[str, Any]

_categorise = lru_cache(maxsize=4096)(categorise)


def in_order(results: list[Any]) -> list[Any]:
    return sorted(results, key=lambda row: (row.at, OUTCOME_ORDER[row.outcome]))


def verdict_fields(result: Any, severity: str) -> State:
    fields = {name: getattr(result, name) for name in ("expected", "actual", "message", "partition")}
    status = result.outcome if OUTCOME_ORDER[result.outcome] else CheckStatus.UNKNOWN.value
    return fields | {"status": status, "severity": severity or result.severity}


def derive_states(checks: list[Any], tables: Mapping[int, list[int]]) -> tuple[dict[int, State], dict[int, str]]:
    """The row of each check that has any result, and the severities that people set."""
    ids = [check.id for check in checks]
    recent = {
        key: in_order(rows)
        for key, rows in latest(Result, "at outcome", "quality_check_id", ids, RECENT, VERDICTS).items()
    }
    lasts = latest(Result, DETAILS, "quality_check_id", ids, 2, VERDICTS)
    lasts |= latest(Result, DETAILS, "quality_check_id", [key for key in ids if not lasts[key]])
    last = {key: in_order(rows[::-1])[-1] for key, rows in lasts.items() if rows}
    definitions = documents.load(Definition, (row.definition_id for row in last.values()))
    jobs = dict(select(Run, "id job_id", "id", {row.run_id for row in last.values()}))
    overrides = {row.id: row for row in select(Override, "id severity retired", "id", ids)}
    severities = {key: row.severity for key, row in overrides.items()}

    states = {}
    for check in checks:
        if result := last.get(check.id):
            definition = definitions.get(result.definition_id, Definition())
            category, dimension = _categorise(check.name, check.column, definition, len(tables[check.id]))
            passed = [row.outcome == "passed" for row in recent[check.id]]
            states[check.id] = (
                check._asdict()
                | verdict_fields(result, severities.get(check.id, ""))
                | {name: getattr(definition, name) for name in ("kind", "content", "description", "inferred")}
                | {
                    "job_id": jobs.get(result.run_id, check.job_id) if tables[check.id] else check.job_id,
                    "dataset_id": next(iter(tables[check.id]), None),
                    "category": category,
                    "dimension": dimension,
                    "checked_at": result.at if passed else None,
                    "failing_since": None,
                    "recent": "".join(row.outcome[0] for row in recent[check.id]),
                    "flips": sum(before != after for before, after in pairwise(passed)),
                }
            )
    _add_failing_since([state for state in states.values() if state["status"] in ("failed", "error")])
    _retire(states, {key for key, row in overrides.items() if row.retired})
    return states, severities


def _add_failing_since(failing: list[State]) -> None:
    passes = latest(Result, "at", "quality_check_id", [state["id"] for state in failing], 1, "outcome = 'passed'")
    keys = [(key, rows[0].at if rows else EARLIEST) for key, rows in passes.items()]
    firsts = onward(Result, "at", "quality_check_id", keys, 1, "outcome IN ('failed', 'error')")
    for state, rows in zip(failing, firsts.values(), strict=True):
        state["failing_since"] = rows[0].at if rows else state["checked_at"]


def _retire(states: dict[int, State], by_hand: set[int]) -> None:
    datasets = {
        row.id: row
        for row in select(Dataset, "id last_seen dropped", "id", {s["dataset_id"] for s in states.values()} - {None})
    }
    parents = dict(select(Job, "id parent_id", "id", {s["job_id"] for s in states.values() if not s["dataset_id"]}))
    job_times = dict(select(Job, "id last_run_at", "id", {parent or key for key, parent in parents.items()}))

    freshest: dict[tuple[int, int | None], tuple[datetime, int]] = defaultdict(lambda: (EARLIEST, 0))
    for key, state in states.items():
        group = (state["job_id"], state["dataset_id"])
        freshest[group] = max(freshest[group], (state["checked_at"] or EARLIEST, key))

    # A skipped result changes no status, but it does show that the check is still in the pipeline.
    quiet = {}
    for key, state in states.items():
        dataset = datasets.get(state["dataset_id"])
        active_at = dataset.last_seen if dataset else job_times.get(parents.get(state["job_id"]) or state["job_id"])
        newest, sibling = freshest[state["job_id"], state["dataset_id"]]
        checked_at = state["checked_at"] or EARLIEST
        if key in by_hand or (dataset and dataset.dropped):
            state.update(status=CheckStatus.RETIRED.value, failing_since=None)
        elif newest > checked_at or (active_at and (active_at - checked_at).days):
            quiet[key] = (sibling, active_at)
    times = {
        key: sorted({row.at for row in rows})
        for key, rows in latest(
            Result, "at", "quality_check_id", {*quiet, *(sibling for sibling, _ in quiet.values())}, RECENT
        ).items()
    }
    for key, (sibling, active_at) in quiet.items():
        if is_retired(times[key], times[sibling], active_at):
            states[key].update(status=CheckStatus.RETIRED.value, failing_since=None)
