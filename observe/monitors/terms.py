"""The terms for monitors and anomalies."""

from django.db import models

from observe.quality.terms import Severity

# A monitor with one of these severities affects statuses, gates and pass rates as a check does.
COUNTING_SEVERITIES = [Severity.ERROR.value, Severity.FATAL.value]


class MonitorKind(models.TextChoices):
    FRESHNESS = "freshness"
    VOLUME = "volume"
    SCHEMA = "schema"
    NULLS = "nulls"
    VALUE = "value"
    DURATION = "duration"
    COLUMN = "column"  # It watches every figure of a profiled column. Its anomalies are of the kinds NULLS and VALUE.


COLUMN_KINDS = (MonitorKind.NULLS, MonitorKind.VALUE)  # A column's monitor finds anomalies of both these kinds.


class MonitorState(models.TextChoices):
    LEARNING = "learning"
    WATCHING = "watching"
    UNUSUAL = "unusual"
    DORMANT = "dormant"
    OFF = "off"


class Sensitivity(models.TextChoices):
    LOW = "low"
    NORMAL = "normal"
    HIGH = "high"


class Ending(models.TextChoices):
    """How an anomaly ended. Each label completes a sentence about the anomaly."""

    RECOVERED = "recovered", "is back to usual"
    NEW_NORMAL = "new_normal", "became the new normal"
    EXPECTED = "expected", "was marked as expected"
    DORMANT = "dormant", "ended because nothing more was reported"
    SWITCHED_OFF = "switched_off", "ended because its monitor was switched off"


# Each sensitivity multiplies the margin that a monitor allows by this factor.
TOLERANCES = {Sensitivity.LOW.value: 1.6, Sensitivity.NORMAL.value: 1.0, Sensitivity.HIGH.value: 0.7}
