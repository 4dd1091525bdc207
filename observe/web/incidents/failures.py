"""How failures and their origins read on a page."""

from collections.abc import Iterable, Sequence
from urllib.parse import urlencode

from lineage.core.ids import run_key
from observe.incidents.models import Failure
from observe.tracing.answer import Candidate, Ref
from observe.web.common.statuses import Look

CAUSES = {
    "bad_data": "Bad data",
    "code_change": "Code change",
    "schema_change": "Schema change",
    "job_failure": "Job failure",
    "stale": "Stale data",
    "check_change": "Check changed",
}


def failure_look(failure: Failure) -> Look:
    if failure.ended_at:
        return Look("ok", "Recovered")
    if failure.kind == Failure.Kind.CHECK_ERROR:
        return Look("warn", "Could not run")
    if failure.severity in ("info", "warning"):
        return Look("warn", "Warning")
    return Look("bad", "Missed" if failure.kind == Failure.Kind.SLA else "Failed")


def failure_address(failure: Failure) -> str:
    folder = {"job": "jobs", "sla": "slas"}.get(failure.kind, "checks")
    return f"/{folder}/{failure.subject}/"


def run_address(sent_id: str) -> str:
    return f"/runs/{run_key(sent_id)}/"


def addresses(candidates: Sequence[Candidate], failures: Iterable[Failure] = ()) -> dict[str, str]:
    """Where each name that the candidates' sentences may use leads."""
    links: dict[str, str] = {}

    def add(dataset: Ref | None, column: str | None, job: Ref | None) -> None:
        if dataset:
            links.setdefault(dataset.name, f"/datasets/{dataset.id}/")
            if column:
                query = urlencode({"dataset": dataset.id, "column": f"{dataset.id}:{column}"})
                links.setdefault(f"{dataset.name}.{column}", f"/lineage/?{query}")
        if job:
            links.setdefault(job.name, f"/jobs/{job.id}/")

    for candidate in candidates:
        add(candidate.dataset, candidate.column, candidate.job)
        for hop in candidate.path:
            add(hop.dataset, hop.column, hop.job)
    for failure in failures:
        links.setdefault(failure.name, failure_address(failure))
    return links
