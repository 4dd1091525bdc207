"""Turns `sources.json`, which `dbt source freshness` writes, into one run with a check on each source."""

from collections.abc import Collection
from datetime import timedelta

from lineage.dbt import envelope
from lineage.dbt.files import ArtifactError, Results, read_object
from lineage.dbt.project import Node, Project
from lineage.events.producers.dbt_reports import place_id
from lineage.events.values import Json, count, mapping, string

STATUSES = {"pass": "pass", "warn": "fail", "error": "fail"}


def freshness_event(project: Project, file: Results, selected: Collection[str], job: str, parent: Json) -> Json | None:
    """`selected` holds the SOURCE or SOURCE.TABLE names that dbt was asked about. If it is empty, all sources count."""
    results = [read_object(text, "sources") for text in file.results or ()]
    outcomes = {string(result.get("unique_id")): result for result in results}
    sources = project.of_kind("source")
    # The file is often older than the manifest, so a source that has gone since is no mistake.
    if outcomes and outcomes.keys().isdisjoint(project.nodes):
        raise ArtifactError(f"sources.json does not belong to manifest.json, which has no {min(outcomes)[:200]}")
    if unmatched := set(selected).difference(*map(_names, sources)):
        raise ArtifactError(f"manifest.json has no source named {', '.join(sorted(unmatched))[:200]}")
    inputs = []
    for source in sources:
        body = source.read()
        if source.key in outcomes or _is_missing(source, body, file, selected):
            facets = {"dataQualityAssertions": {"assertions": [_assertion(source, body, outcomes.get(source.key, {}))]}}
            inputs.append(project.dataset(source) | {"inputFacets": facets})
    name = job or f"{project.name}.source_freshness"
    run = {"runId": place_id(file.about.invocation_id or file.at.isoformat(), "freshness", name), "facets": parent}
    parts = {"run": run, "job": envelope.job(project, name, "TEST"), "inputs": inputs}
    return envelope.event(file.at, eventType="COMPLETE", **parts) if inputs else None


def _is_missing(source: Node, body: Json, file: Results, selected: Collection[str]) -> bool:
    """dbt leaves a source whose query failed out of the file, so only the manifest shows that it should be there."""
    existed = (count(body.get("created_at")) or 0) <= file.at.timestamp()
    return existed and bool(_limits(body)) and (not selected or not _names(source).isdisjoint(selected))


def _names(source: Node) -> set[str]:
    group = source.key.removesuffix(f".{source.name}").rpartition(".")[2]
    return {group, f"{group}.{source.name}"}


def _limits(body: Json, outcome: Json | None = None) -> dict[str, str]:
    criteria = mapping(outcome, "criteria") or mapping(body, "freshness") or mapping(body, "config", "freshness")
    limits = {level: mapping(criteria, f"{level}_after") for level in ("warn", "error")}
    return {level: f"{it['count']} {it.get('period')}" for level, it in limits.items() if it.get("count") is not None}


def _assertion(source: Node, body: Json, outcome: Json) -> Json:
    limits, given = _limits(body, outcome), string(outcome.get("status")).lower()
    status, field = STATUSES.get(given, "error"), string(body.get("loaded_at_field"))
    age = outcome.get("max_loaded_at_time_ago_in_s")
    seconds = count(max(round(age), 0), 2**40) if type(age) in (int, float) else None  # type: ignore[arg-type]
    why = envelope.plain(outcome.get("error")) or f"dbt gave {given or 'no result'} for this source; see its log"
    return {
        "assertion": "freshness",
        "name": f"source_freshness_{string(body.get('source_name'))}_{source.name}",
        "status": status,
        "success": status == "pass",
        "severity": "warn" if given == "warn" or "error" not in limits else "error",
        "column": field if field.isidentifier() else "",  # The field may be any SQL expression.
        "expected": ", ".join(f"{level} after {limit}" for level, limit in limits.items()),
        "actual": "" if seconds is None else f"{timedelta(seconds=seconds)} old",
        "params": {"tool": "dbt", "error": why if status == "error" else ""},
    }
