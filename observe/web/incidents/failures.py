"""Chooses the label, colour and links with which a page shows a failure or an origin."""

from collections.abc import Iterable, Sequence

from lineage.events.labels.marks import quoted, words
from observe.common.urls import page_path
from observe.incidents.models import Failure
from observe.incidents.verifications import Asked
from observe.monitors.models import Anomaly
from observe.tracing.answer import Candidate, Ref
from observe.web.common.shortcuts import column_path
from observe.web.common.statuses import COULD_NOT_RUN, Look, look
from observe.web.common.wording import link_key


def anomaly_look(anomaly: Anomaly | Failure) -> Look:
    if anomaly.ended_at:
        return look("ending", anomaly.ending)
    return Look(look("severity", anomaly.severity).tone, "Anomaly")


def failure_look(failure: Failure) -> Look:
    if failure.kind == Failure.Kind.ANOMALY:
        return anomaly_look(failure)
    if failure.ended_at:
        return Look("ok", "Recovered") if failure.recovered else Look("idle", failure.get_ending_display())
    if failure.kind == Failure.Kind.CHECK_ERROR:
        return COULD_NOT_RUN
    if failure.severity in ("info", "warning"):
        return Look("warn", "Warning")
    return Look("bad", "Missed" if failure.kind == Failure.Kind.SLA else "Failed")


def finding_look(asked: Asked) -> Look:
    looks = {"present": Look("bad", "Found"), "absent": Look("idle", "Not there"), "unclear": Look("idle", "Unclear")}
    return Look("ok", "Gone") if asked.is_repaired else looks.get(asked.first.verdict, Look("warn", "No answer"))


def failure_path(failure: Failure) -> str:
    """Gives the address of the check, job, SLA or monitor that failed."""
    return page_path({"job": "job", "sla": "sla", "anomaly": "monitor"}.get(failure.kind, "check"), failure.subject)


def links_by_name(candidates: Sequence[Candidate], failures: Iterable[Failure] = ()) -> dict[str, str]:
    """Maps each name that the candidates' sentences may use to the address of its page."""
    links: dict[str, str] = {}

    def add(dataset: Ref | None, column: str | None, job: Ref | None) -> None:
        if dataset:
            links.setdefault(dataset.name, page_path("dataset", dataset.id))
            if column:
                links.setdefault(f"{dataset.name}.{column}", column_path(dataset.id, column))
        if job:
            links.setdefault(link_key(words(job)), page_path("job", job.id))

    for candidate in candidates:
        add(candidate.dataset, candidate.column, candidate.job)
        for hop in candidate.path:
            add(hop.dataset, hop.column, hop.job)
    for failure in (one for one in failures if one.kind != Failure.Kind.ANOMALY):  # Many monitors share one name.
        if failure.kind == Failure.Kind.JOB or quoted(failure) == words(failure):  # Tables share a label of words.
            links.setdefault(link_key(words(failure)), failure_path(failure))
    return links
