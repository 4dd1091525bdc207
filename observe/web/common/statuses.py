"""The word and the tone that stand for each status, the same on every page."""

from typing import Literal, NamedTuple

from lineage.store.models import Run
from observe.quality.terms import Severity, TableStatus

Tone = Literal["ok", "warn", "bad", "idle", "busy"]


class Look(NamedTuple):
    """How a status is shown. The tone chooses its colour and its icon."""

    tone: Tone
    label: str


TONES = ["idle", "ok", "busy", "warn", "bad"]  # from least to most in need of attention
ORIGIN = Look("bad", "Origin")
SUSPECT = Look("warn", "Suspect")
AFFECTED = Look("warn", "Affected")  # This is for an exposure that reads a table with bad or late data.
JOB_FAILED = Look("bad", "Job failed")  # on a table that the job writes

SEVERITIES = {"warning": Look("warn", "Warning"), "error": Look("bad", "Error"), "fatal": Look("bad", "Fatal")}
VERDICTS = {"passed": Look("ok", "Passed"), "failed": Look("bad", "Failed")}
COULD_NOT_RUN = Look("warn", "Could not run")
# A status that is not listed here has the tone "idle", and its own name for a label.
LOOKS: dict[str, dict[str, Look]] = {
    "table": SEVERITIES | {"valid": Look("ok", "Valid"), "execution_error": COULD_NOT_RUN},
    "trust": {
        "yes": Look("ok", "Can be trusted"),
        "unknown": Look("idle", "Trust unknown"),
        "with care": Look("warn", "Use with care"),
        "no": Look("bad", "Cannot be trusted"),
    },
    "check": VERDICTS | {"error": COULD_NOT_RUN, "unknown": Look("idle", "No verdict")},
    "severity": SEVERITIES,
    "run": {
        "running": Look("busy", "Running"),
        "completed": Look("ok", "Completed"),
        "failed": Look("bad", "Failed"),
        "": Look("idle", "No runs"),
    },
    "hop": VERDICTS | {"unchecked": Look("idle", "No related check")},
    "monitor": {"watching": Look("ok", "Watching"), "unusual": Look("warn", "Unusual")},
    "ending": {"recovered": Look("ok", "Recovered"), "switched_off": Look("idle", "Off")},
    "incident": {"open": Look("bad", "Open"), "resolved": Look("ok", "Resolved")},
    "sla": {"met": Look("ok", "Met"), "at_risk": Look("warn", "At risk"), "missed": Look("bad", "Missed")},
}
TOOLS = {
    "airflow": "Airflow",
    "connection": "Connection",
    "dagster": "Dagster",
    "dbt": "dbt",
    "great_expectations": "Great Expectations",
    "sqlmesh": "SQLMesh",
    "soda": "Soda",
    "spark": "Spark",
    "other": "Other",
}


def options(kind: Literal["table", "severity", "run"]) -> list[tuple[str, str]]:
    """Lists the statuses of one kind with their labels, for a filter."""
    statuses = {"table": TableStatus.values, "severity": Severity.values, "run": Run.State.values}[kind]
    return [(status, look(kind, status).label) for status in statuses]


def look(kind: str, status: str) -> Look:
    return LOOKS[kind].get(status) or Look("idle", status.replace("_", " ").capitalize())
