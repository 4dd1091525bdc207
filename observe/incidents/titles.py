"""Writes the one line that says what broke and where it began."""

from lineage.events.labels.marks import capital, plain, uncapital, words
from observe.incidents.models import Failure
from observe.incidents.silence import is_outage
from observe.tracing.answer import Candidate

CAUSES = {
    "bad_data": "Bad data",
    "code_change": "Code change",
    "schema_change": "Schema change",
    "job_failure": "Job failure",
    "stale": "Stale data",
    "check_change": "Check changed",
}
# The first form names a single failure, and the second counts several.
WHAT_BROKE = {
    Failure.Kind.JOB: ("{} failed", "{} jobs failed"),
    Failure.Kind.CHECK: ("{} failed", "{} checks failed"),
    Failure.Kind.CHECK_ERROR: ("{} could not run", "{} checks could not run"),
    Failure.Kind.SLA: ("SLA {} missed", "{} SLAs missed"),
    Failure.Kind.ANOMALY: ("{} anomaly", "{} anomalies"),
}


def title(members: list[Failure], origin: Candidate) -> str:
    parts, ids = [], {failure.id for failure in members}
    members = [failure for failure in members if failure.effect_of_id not in ids]
    for kind, (one, several) in WHAT_BROKE.items():
        own = list({failure.subject: failure for failure in members if failure.kind == kind}.values())
        if len(own) == 1:
            parts.append(one.format(own[0].in_sentence) + _table_of(own[0], origin))
        elif own:
            parts.append(several.format(len(own)))
    broke = plain(capital(", ".join(parts)))
    subjects = {failure.subject for failure in members}
    if origin.cause == "job_failure" and origin.job and int(origin.job.id) in subjects:
        return broke  # This already names the job.
    if origin.after_downtime:
        return f"After this server's downtime: {broke}"
    ran_long = origin.dataset is None and origin.cause == "stale" and members[0].kind == Failure.Kind.ANOMALY
    if ran_long or is_outage(origin):
        return f"{broke}: {plain(uncapital(origin.summary[:-1]))}"
    doubt = {"high": "", "medium": "probably ", "low": "possibly "}[origin.confidence]
    return f"{broke}: {doubt}{origin_phrase(origin)}" if origin.dataset or origin.job else broke


def _table_of(failure: Failure, origin: Candidate) -> str:
    """Names a check's table, which a label leaves out, unless the origin names that table already."""
    if not failure.in_sentence.startswith('"'):
        return ""
    tables = [hop.dataset for hop in origin.path if hop.dataset != origin.dataset]
    return next((f" on {one.name.rpartition('.')[2]}" for one in tables if int(one.id) == failure.dataset_id), "")


def origin_phrase(origin: Candidate) -> str:
    place = origin.dataset or origin.job
    table = plain(words(place)) if place else origin.producer or "an unknown place"
    job = plain(words(origin.job)) if origin.job else table
    column = f"{table}.{origin.column}" if origin.column and origin.dataset else table
    late = f"a late run of {job}" if origin.job and not origin.dataset else f"no new data in {table}"
    return {
        "bad_data": f"bad data in {column}",
        "code_change": f"a code change in {table}",
        "schema_change": f"a schema change in {column}",
        "job_failure": f"a failed run of {job}",
        "stale": f"a slow run of {job}" if origin.overran else late,
        "check_change": f"an edited check on {table}",
    }[origin.cause]
