"""Puts a trace's answer into words."""

from lineage.events.labels.marks import capital, uncapital, words
from observe.tracing.answer import Candidate, Confidence
from observe.tracing.hypotheses import Defect, Hypothesis

# Each defect has its name in a sentence, and the sort of check that would catch it.
WORDS: dict[Defect, tuple[str, str]] = {
    "nulls": ("nulls", "A not-null"),
    "duplicates": ("duplicates", "A uniqueness"),
    "low": ("values that are too low", "A minimum"),
    "high": ("values that are too high", "A maximum"),
    "out_of_range": ("values that are out of range", "A range"),
    "values": ("wrong values", "An accepted-values"),
    "lost": ("missing rows", "A row-count"),
    "extra": ("too many rows", "A row-count"),
    "stale": ("old data", "A freshness"),
}


def summary(candidate: Candidate, defects: list[Hypothesis], act: str, loads: int) -> str:
    """Gives the answer in one sentence.

    `defects` are those that the origin may have, the likeliest first. `act` is what its job did, where that is known,
    and `loads` counts the writes that can have brought the bad data.
    """
    assert candidate.dataset
    table, job = f"`{candidate.dataset.name}`", words(candidate.job) if candidate.job else None
    column = candidate.column
    place = f"`{candidate.dataset.name}.{column}`" if column else table
    known = {one.defect: one for one in reversed(defects) if one.defect in WORDS}
    if defects[0].defect not in WORDS:
        defect = "bad data"
    elif len(known) == 1:
        defect = WORDS[defects[0].defect][0]
    else:
        either = [one for one in defects if known.get(one.defect) is one][:2]
        place = table
        defect = " or ".join(WORDS[one.defect][0] + (f" in `{one.column}`" if one.column else "") for one in either)
    match candidate.cause:
        case "code_change" | "bad_data" if act or candidate.cause == "code_change":
            actor = f"{act or 'A change to'} {job or 'one of its jobs'}"
            if len(known) != 1 or defect == "bad data":
                return f"{actor} broke {place}."
            if defects[0].defect in ("lost", "stale"):
                return f"{actor} left {place} with {defect}."
            return f"{actor} put {defect} in {place}."
        case "schema_change":
            return f"The schema of {table} changed" + (f" at `{column}`." if column else ".")
        case "job_failure":
            return f"{capital(job or 'Its job')} failed, and left {table} without its new data."
        case "stale" if job:
            return f"{capital(job)} did not run in time, so {table} lacked its new data."
        case "stale":
            return f"{table} received no new data."
    if job and loads:
        return f"{place} arrived with {defect} in {'a run' if loads == 1 else f'one of {loads:,} runs'} of {job}."
    return f"{place} has {defect}."


def hedged(sentence: str, confidence: Confidence) -> str:
    """Says that an origin is likely, and not that it is a fact."""
    return f"{'Most likely' if confidence == 'medium' else 'Possibly'}, {uncapital(sentence)}"


def first_line(text: str) -> str:
    """Gives the first line of an error. dbt's first line only names the model, so its second line is added."""
    lines = [line.strip() for line in text[:1000].splitlines() if line.strip()] or [""]
    is_dbt = lines[0].startswith(("Database Error", "Compilation Error", "Runtime Error"))
    line = ": ".join(lines[:2]) if is_dbt else lines[0]
    return line[:200].replace("`", "'") + ("…" if len(line) > 200 else "")


def listed(names: list[str], limit: int = 3) -> str:
    shown = names[:limit] + ([f"{len(names) - limit} more"] if len(names) > limit else [])
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
