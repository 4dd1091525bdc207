"""Answers "can I trust this table?" for the pages, the API, MCP and the gate. It reads only current state."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from django.conf import settings
from django.utils import timezone

from lineage.events.labels.marks import quoted, words
from lineage.store.models import Dataset
from observe.catalog.gate_backlog import readiness, set_aside_upstream
from observe.common.urls import page_path
from observe.common.wording import stamp
from observe.incidents.models import Failure, Impact, Incident
from observe.incidents.queries import failed_writers, left_unmended, open_incidents
from observe.monitors.anomalies import COUNTING
from observe.monitors.queries import anomalies_at
from observe.quality.models import Check
from observe.quality.queries import checks_of
from observe.quality.terms import CheckStatus, Severity, severity_rank

Verdict = Literal["no", "with care", "unknown", "yes"]
Kind = Literal[
    "dropped",
    "failed-writer",
    "incident",
    "upstream-incident",
    "anomaly",
    "failed-check",
    "execution-error",
    "unchecked",
    "written-since-checked",
    "unprocessed",
]
WORST_FIRST = ("no", "with care", "unknown")
USUAL_DELAY = timedelta(seconds=2)  # A busy server always has newer events waiting, and they raise no doubt.


class Reason(NamedTuple):
    kind: Kind
    verdict: Verdict  # The table would have this verdict if there were no other reason.
    text: str
    path: str = ""  # The page that says more.

    @property
    def url(self) -> str | None:
        return settings.BASE_URL + self.path if self.path else None


class Trust(NamedTuple):
    verdict: Verdict
    reasons: list[Reason]  # The worst comes first. A table that can be trusted has none.
    incidents: list[Incident]
    last_checked_at: datetime | None


def judge_trust(dataset: Dataset, is_current: bool | None = None) -> Trust:
    """The verdict is "yes" only if checks have passed on the latest write, and nothing speaks against the table.

    A caller that has waited for the backlog says in `is_current` whether it cleared.
    """
    if is_current is None:
        is_current = next(readiness(dataset.namespace, dataset.name, timezone.now() - USUAL_DELAY))
    has_read = list(Impact.objects.filter(dataset=dataset, active=True).values_list("incident", "has_read"))
    failing = Failure.objects.filter(dataset=dataset, ended_at=None, retracted=False).values_list("incident", flat=True)
    reached = {*failing, *(key for key, read in has_read if read)}
    found = open_incidents().filter(id__in={*reached, *dict(has_read)})
    incidents, upstream = [one for one in found if one.id in reached], [one for one in found if one.id not in reached]
    if len(incidents) + len(upstream) < len({*reached, *dict(has_read)}):
        incidents += left_unmended().filter(id__in=[key for key, read in has_read if read])
    checks = list(
        checks_of(dataset).exclude(status=CheckStatus.RETIRED).only("name", "label", "status", "severity", "checked_at")
    )
    checked_at = max((check.checked_at for check in checks if check.checked_at), default=None)
    reasons = [*_faults(dataset, incidents, upstream, checks), *_doubts(dataset, checked_at, is_current)]
    reasons.sort(key=lambda reason: WORST_FIRST.index(reason.verdict))
    return Trust(reasons[0].verdict if reasons else "yes", reasons, incidents + upstream, checked_at)


def _faults(
    dataset: Dataset, reached: list[Incident], upstream: list[Incident], checks: list[Check]
) -> Iterator[Reason]:
    if dataset.dropped:
        yield Reason("dropped", "no", "It has been dropped.")
    for writer in failed_writers([dataset.id]).get(dataset.id, []):
        text = f"Its writer {words(writer.job)} began to fail on {stamp(writer.since)}, and has not recovered."
        yield Reason("failed-writer", "no", text, page_path("job", writer.job.id))
    for incident in reached:
        place = "began here" if incident.dataset_id == dataset.id else "has reached it"
        text = f"An open incident {place}: {incident.origin.summary}"
        if incident.state != Incident.State.OPEN:
            text = f"It still holds bad rows from an incident that has resolved: {incident.origin.summary}"
        yield Reason("incident", _verdict_at(incident.severity), text, page_path("incident", incident.id))
    for incident in upstream:
        text = f"It is late, or will be affected on its next run: {incident.origin.summary}"
        yield Reason("upstream-incident", "with care", text, page_path("incident", incident.id))
    for anomaly in anomalies_at(dataset.id, None).filter(COUNTING):
        text = f"A monitor finds it unusual: {anomaly.sentence}"
        yield Reason("anomaly", _verdict_at(anomaly.severity), text, page_path("monitor", anomaly.monitor_id))
    for check in checks:
        if check.status == CheckStatus.FAILED:
            text = f"The check {quoted(check)} fails at severity {check.severity}."
            yield Reason("failed-check", _verdict_at(check.severity), text, page_path("check", check.id))
        elif check.status == CheckStatus.ERROR:
            text = f"The check {quoted(check)} could not run."
            yield Reason("execution-error", "with care", text, page_path("check", check.id))


def _doubts(dataset: Dataset, checked_at: datetime | None, is_current: bool) -> Iterator[Reason]:
    if not is_current:
        yield Reason("unprocessed", "unknown", "Events that may bear on it are still being processed.")
    elif failed := set_aside_upstream(dataset.id):
        text = f"{failed.what} failed, and will be tried again."
        yield Reason("unprocessed", "unknown", text, page_path("connect-problems"))
    if not checked_at:
        yield Reason("unchecked", "unknown", "No check has given a verdict on it.")
    elif dataset.last_written_at and dataset.last_written_at > checked_at:
        yield Reason("written-since-checked", "unknown", "It has been written since its checks last ran.")


def _verdict_at(severity: str) -> Verdict:
    return "no" if severity_rank(severity) >= severity_rank(Severity.ERROR) else "with care"
