"""Keeps the results that a stock Great Expectations operator computes, for the extractor to send.

The operators keep none themselves, and their XCom has no table, no severity and no nested exception. So the one call
that yields the results is wrapped for as long as the task runs.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from lineage_observe_client.errors import never_raise
from lineage_observe_client.gx import legacy, validations
from lineage_observe_client.results import Dataset, Report

reports: list[Report] = []
_undo: list[Callable[[], None]] = []


def start(operator: Any, fallback: Dataset | None) -> None:
    if hasattr(operator, "handle_result"):
        _watch_legacy_operator(operator, fallback)
    else:
        _watch_validation_definitions(fallback)


def stop() -> None:
    """Unwraps the call. The reports stay, since Airflow may run the extractor after this."""
    while _undo:
        _undo.pop()()


def is_active() -> bool:
    return bool(_undo)


def _replace(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(owner, name)
    setattr(owner, name, wraps(original)(wrapper))
    _undo.append(partial(setattr, owner, name, original))


def _watch_legacy_operator(operator: Any, fallback: Dataset | None) -> None:
    original = operator.handle_result

    def handle_result(result: Any) -> Any:
        with never_raise():
            reports.extend(legacy.reports_of(operator, result, fallback))
        return original(result)

    _replace(operator, "handle_result", handle_result)


def _watch_validation_definitions(fallback: Dataset | None) -> None:
    from great_expectations import ValidationDefinition

    original = ValidationDefinition.run

    def run(definition: ValidationDefinition, **options: Any) -> Any:
        try:
            result = original(definition, **options)
        except Exception as error:
            with never_raise():
                reports.append(validations.report_of_crash(definition, error, fallback))
            raise
        with never_raise():
            reports.append(validations.report_of(definition, result, fallback))
        return result

    _replace(ValidationDefinition, "run", run)
