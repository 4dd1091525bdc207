"""The terms for how a check or a table is doing. Severities and statuses are listed from best to worst."""

from django.db import models


class Severity(models.TextChoices):
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"
    FATAL = "fatal"


class CheckStatus(models.TextChoices):
    RETIRED = "retired"
    UNKNOWN = "unknown", "No verdict yet"
    PASSED = "passed"
    ERROR = "error", "Could not run"
    FAILED = "failed"


class TableStatus(models.TextChoices):
    UNCHECKED = "unchecked"
    VALID = "valid"
    WARNING = "warning"
    EXECUTION_ERROR = "execution_error", "Check could not run"
    ERROR = "error"
    FATAL = "fatal"


class Dimension(models.TextChoices):
    COMPLETENESS = "completeness"
    UNIQUENESS = "uniqueness"
    VALIDITY = "validity"
    CONSISTENCY = "consistency"
    TIMELINESS = "timeliness"
    VOLUME = "volume"


def severity_rank(severity: str) -> int:
    return Severity.values.index(severity)


def table_status(status: str, severity: str) -> str:
    """Returns the status that a table would have if this were its only check."""
    match status:
        case CheckStatus.FAILED if severity != Severity.INFO:
            return severity
        case CheckStatus.FAILED | CheckStatus.PASSED:
            return TableStatus.VALID.value
        case CheckStatus.ERROR:
            return TableStatus.EXECUTION_ERROR.value
    return TableStatus.UNCHECKED.value


def worst(statuses: list[str]) -> str:
    return max(statuses, key=TableStatus.values.index, default=TableStatus.UNCHECKED.value)
