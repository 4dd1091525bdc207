"""Reports a Soda Core 4 contract verification."""

from __future__ import annotations

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from lineage_observe_client import runs
from lineage_observe_client.errors import InputError, never_raise
from lineage_observe_client.files import read_yaml
from lineage_observe_client.naming import Connection
from lineage_observe_client.results import Report, Result, Status
from lineage_observe_client.soda.common import TOOL, connection_of, scan_result, summarize

_STATUSES: dict[str, Status] = {"PASSED": "pass", "WARN": "fail", "FAILED": "fail", "EXCLUDED": "skip"}
_KINDS = {
    "missing": "not_null",
    "duplicate": "unique",
    "invalid": "accepted_values",
    "failed_rows": "custom_sql",
    "metric": "custom_sql",
}
_NOT_CRITERIA = {"name", "qualifier", "attributes", "threshold"}


def report_verification(
    session: Any,
    data_source: str | Path | None = None,
    *,
    job_name: str | None = None,
    job_namespace: str | None = None,
    namespace: str | None = None,
) -> None:
    """Call with what `verify_contract_locally()` returned. Never raises.

    The result does not say where the database is, so give its data source file, or else the dataset `namespace`.
    """
    with never_raise():
        if namespace:
            connection = Connection(namespace)
        elif data_source:
            connection = Connection(connection_of(read_yaml(Path(data_source))).namespace)
        else:
            raise InputError("report_verification() needs the data source file, or namespace=")
        records = getattr(session, "session_log_records", [])
        errors = [record.getMessage() for record in records if record.levelno >= logging.ERROR]
        if not session.contract_verification_results:
            raise InputError(f"Soda verified no contract: {summarize(errors)}")
        runs.send(
            [_run(each, errors, connection, job_name) for each in session.contract_verification_results], job_namespace
        )


def _run(verification: Any, session_errors: list[str], connection: Connection, job_name: str | None) -> runs.CheckRun:
    contract = verification.contract
    errors = [*session_errors, *verification.get_errors()]
    if crash := getattr(verification, "error", None):
        errors.append(str(crash))
    report = Report([])
    for outcome in verification.check_results:
        _add(report, outcome, summarize(errors))
    explained = any(result.status == "error" for result in report.results)
    error = summarize(errors) if (verification.has_errors or session_errors) and not explained else None
    if contract.dataset_name:
        report.datasets = [connection.table(".".join([*contract.dataset_prefix, contract.dataset_name]))]
        report.results.append(scan_result(error))
    # The job is named after the file too, so that two contracts on one table do not retire each other's checks.
    path = contract.source.local_file_path
    job = job_name or ".".join(filter(None, ["soda", contract.dataset_name, path and Path(path).stem]))
    started, ended = verification.started_timestamp, verification.ended_timestamp
    return runs.CheckRun(TOOL, job, [report], started, ended, error=None if report.datasets else error)


def _add(report: Report, outcome: Any, error: str) -> None:
    check = outcome.check
    definition = yaml.safe_load(check.definition) or {}
    settings: Mapping[str, Any] = (definition.get("columns") or [definition])[0]["checks"][0] or {}
    criteria = {key: value for key, value in settings.items() if key not in _NOT_CRITERIA}
    column = check.column_name or settings.get("column")
    status = _STATUSES.get(outcome.outcome.name, "error")
    thresholds = [each for each in (check.threshold, getattr(check, "warn_threshold", None)) if each]
    only_warns = bool(thresholds) and all(threshold.level == "warn" for threshold in thresholds)
    label = ", ".join(filter(None, [check.qualifier, getattr(check, "scope", None)]))
    report.results.append(
        Result(
            tool=TOOL,
            name=f"{check.name or check.type} [{label}]" if label else check.name or check.type,
            kind=settings.get("function") or _KINDS.get(check.type, check.type),
            status=status,
            severity="warn" if outcome.outcome.name == "WARN" or only_warns else "error",
            columns=(column,) if column else tuple(settings.get("columns") or ()),
            expected=_expected(thresholds, settings.get("threshold") or {}),
            actual=_actual(outcome),
            content=json.dumps(criteria, sort_keys=True, ensure_ascii=False, default=str) if criteria else None,
            content_type="json",
            error=error if status == "error" else None,
            partition_clause=definition.get("filter"),
        )
    )
    rows = (outcome.diagnostic_metric_values or {}).get("dataset_rows_tested")
    if isinstance(rows, int) and not definition.get("filter"):
        report.row_count = rows


def _expected(thresholds: list[Any], written: Mapping[str, Any]) -> str | None:
    unit = written.get("unit") or ("percent" if written.get("metric") == "percent" else "")
    bounds = [
        f"{key.replace('_', ' ')} {value} {unit}".strip() + (" (warn)" if threshold.level == "warn" else "")
        for threshold in thresholds
        for key, value in vars(threshold).items()
        if key.startswith("must_") and value is not None
    ]
    return ", ".join(bounds) or None


def _actual(outcome: Any) -> str | None:
    if missing := getattr(outcome, "expected_column_names_not_actual", None):
        return f"missing {', '.join(missing)}"
    value = outcome.threshold_value
    return None if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)
