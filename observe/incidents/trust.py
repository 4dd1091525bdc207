"""Says in one word whether a table can be trusted, from all that is known against it."""

from datetime import datetime
from typing import Literal, NamedTuple

from lineage.store.models import Dataset
from observe.incidents.gate import answer_gate
from observe.incidents.models import Failure, Impact, Incident
from observe.incidents.queries import open_incidents, open_incidents_affecting
from observe.incidents.writers import failed_writers
from observe.quality.report import CheckFilter
from observe.quality.terms import Severity, TableStatus, severity_rank


class Trust(NamedTuple):
    verdict: Literal["yes", "with care", "no", "unknown"]
    reasons: list[str]
    incidents: list[Incident]
    last_checked_at: datetime | None


def judge_trust(dataset: Dataset, is_current: bool) -> Trust:
    """It is "yes" only if checks have passed on the latest write, and nothing speaks against the table."""
    gate = answer_gate(dataset, CheckFilter())
    reached = Impact.objects.filter(dataset=dataset, active=True, has_read=True).values("incident")
    failing = Failure.objects.filter(dataset=dataset, ended_at=None, retracted=False)
    incidents = list(open_incidents().filter(id__in=reached.union(failing.values("incident"))))
    upstream = [incident for incident in open_incidents_affecting([dataset.id]) if incident not in incidents]
    writers = failed_writers([dataset.id]).get(dataset.id, [])
    against = [
        *(f"The check `{check.name}` has the status {check.status}." for check, _ in gate.failed_checks),
        *(f"Its writer `{writer.job.name}` has failed, and has not recovered." for writer in writers),
        *(f"An open incident has reached it: {incident.origin.summary}" for incident in incidents),
        *(f"It is late, or will be affected on its next run: {incident.origin.summary}" for incident in upstream),
        *(["It has been dropped."] if dataset.dropped else []),
    ]
    severities = [gate.highest_severity or Severity.INFO, *(incident.severity for incident in incidents)]
    is_bad = writers or dataset.dropped or max(map(severity_rank, severities)) >= severity_rank(Severity.ERROR)
    checked_at, written_at = gate.last_checked_at, dataset.last_written_at
    doubts = [
        *([] if is_current else ["Events that may bear on it are still being processed."]),
        *(["No check has given a verdict on it."] if gate.status == TableStatus.UNCHECKED else []),
        *(
            ["It has been written since its checks last ran."]
            if checked_at and written_at and written_at > checked_at
            else []
        ),
    ]
    if against or doubts:
        return Trust(
            "no" if is_bad else "with care" if against else "unknown",
            against + doubts,
            incidents + upstream,
            checked_at,
        )
    if gate.status != TableStatus.VALID:
        return Trust("with care", [f"Its status is {gate.status}."], incidents, checked_at)
    return Trust("yes", ["All its checks pass, and no open incident has reached it."], [], checked_at)
