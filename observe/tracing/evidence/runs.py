"""A run that failed, or that never came, and so left old data in place."""

from collections.abc import Iterator

from observe.common.durations import roughly
from observe.tracing import weights as w
from observe.tracing.history import History, Version
from observe.tracing.leads import Finding, Lead
from observe.tracing.wording import first_line


def failed_run(lead: Lead, version: Version, history: History) -> Iterator[Finding]:
    attempt, good = version.failure, version.place.good
    # One that had already failed before the last pass still counts, if time alone can turn that into a failure.
    if attempt is None or (good and attempt.at <= good.start and lead.defect not in ("stale", "blocked")):
        return
    run, table = history.run(attempt.run_id), history.dataset(lead.place.dataset_id).name
    error = f": {first_line(run.error)}" if run and run.error else ""
    sentence = f"`{history.job(attempt.job_id).name}` failed, so `{table}` was not rewritten before it was read{error}"
    weight = w.FAILED_RUN.get(lead.defect, w.FAILED_RUN_OTHERWISE)
    yield Finding(weight, sentence.removesuffix(".") + ".", "job_failure", output=attempt)
    if lead.defect in ("stale", "blocked"):
        yield Finding(w.ALREADY_LATE, "")


def missed_run(lead: Lead, version: Version, history: History) -> Iterator[Finding]:
    if lead.defect not in w.MISSED_RUN or version.failure or not overdue(version, lead.defect == "stale"):
        return
    gap, age = version.usual_gap, version.place.read.start - version.write.at
    usually = f"; it usually does so every {roughly(gap)}" if gap else ""
    job, table = history.job(version.write.job_id).name, history.dataset(lead.place.dataset_id).name
    yield Finding(w.MISSED_RUN[lead.defect], f"`{job}` had not written `{table}` for {roughly(age)}{usually}.", "stale")
    if lead.defect in ("stale", "blocked"):
        yield Finding(w.ALREADY_LATE, "")


def overdue(version: Version, known_stale: bool = False) -> bool:
    if version.live:
        return False
    _, read, good = version.place
    gap, age = version.usual_gap, read.start - version.write.at
    if gap is None:
        return known_stale and (version.unchanged or good is None)
    if age > 1.5 * gap:
        return True
    # A reader that runs about as often as the writer expects a new version each time, even a little early.
    return version.unchanged and good is not None and age > 0.75 * gap and read.start - good.start > 0.5 * gap
