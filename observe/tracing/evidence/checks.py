"""Other checks on the way: one that newly fails shows the data was already bad, and a related pass that it was not."""

from collections.abc import Iterator
from typing import Any

from lineage.events.datasets import column_key
from observe.quality.values import number
from observe.tracing import weights as w
from observe.tracing.defects import CATCHES, defects_found, guarded_sides
from observe.tracing.history import History, Version
from observe.tracing.leads import ROW_DEFECTS, Defect, Finding, Lead
from observe.tracing.measures import beyond, shown, shown_range, unusual

SIDES = {"low": "low", "lost": "low", "high": "high", "extra": "high", "nulls": "high", "duplicates": "high"}


def bearing_on(lead: Lead, history: History) -> list[Any]:
    """The checks whose results could say something of this lead."""
    checks = history.checks[lead.place.dataset_id]
    if lead.column is None and lead.defect in ("unknown", "blocked"):
        return checks
    return [
        check for check in checks if _related(check, lead) or (lead.column and column_key(check.column) == lead.column)
    ]


def _related(check: Any, lead: Lead) -> bool:
    if lead.defect in ("extra", "duplicates") and check.category in ("uniqueness", "volume"):
        return True  # repeated rows show in any key, and in the count
    if lead.defect not in CATCHES.get(check.category, ()):
        return False
    if lead.column is None or lead.defect == "stale":
        return True
    return column_key(check.column) == lead.column or (not check.column and lead.column in check.content.lower())


def verdicts(lead: Lead, version: Version, history: History) -> Iterator[Finding]:
    found = [
        finding
        for check in bearing_on(lead, history)
        if _related(check, lead) and (finding := _verdict(check, lead, version, history))
    ]
    # Checks on one table are no independent witnesses. A failure proves more than any pass.
    if found:
        yield max(found, key=lambda finding: (finding.weight > 0, abs(finding.weight)))


def narrowings(lead: Lead, version: Version, history: History) -> Iterator[tuple[Lead, float]]:
    """Where another check newly fails, the trouble sought may be that one."""
    for check in bearing_on(lead, history):
        column = column_key(check.column) or None
        if (lead.vague or column == lead.column) and (result := new_failure(check, version, history)):
            # A warning holds no job back, and nor does a check that is part of no pipeline.
            if lead.defect == "blocked" and (result.severity in ("info", "warning") or result.root_id == result.run_id):
                continue
            for defect in defects_found(check, result):
                narrower = Lead(lead.place, None if defect in ("lost", "extra") else column, defect)
                if narrower != lead and not narrower.vague:
                    yield narrower, w.NARROWED if column == lead.column and column else w.NARROWED_FROM_VAGUE


def result_on(check: Any, version: Version, history: History) -> Any:
    """The check's verdict on this very version: the one nearest to the reading."""
    read, good = version.place.read, version.place.good
    results = [row for row in history.results[check.id, version.until] if (check.id, row.at) != history.subject]
    if not version.live:
        results = [row for row in results if row.read_at >= version.write.at]
    else:
        # Nothing says when such a table changed, so a pass at another time may have been of other data.
        results = [
            row
            for row in results
            if any(history.same_pipeline_run(run, row) for run in (read.run_id, history.failed_run))
            or (row.outcome == "failed" and (good is None or row.read_at > good.end))
        ]
    return min(results, key=lambda row: abs(row.read_at - read.start), default=None)


def new_failure(check: Any, version: Version, history: History) -> Any:
    """Its failure on this version, unless it was failing already when the data was good."""
    result = result_on(check, version, history)
    if result is None or result.outcome != "failed":
        return None
    if version.place.good is None:
        return result
    if version.unchanged and result.read_at <= version.place.good.end:
        return None
    results = history.results[check.id, version.until]
    last_pass = max((row.at for row in results if row.outcome == "passed" and row.at < result.at), default=None)
    first = next(row for row in results if last_pass is None or row.at > last_pass)
    # The good version lasted until the first write after it.
    later = [row.at for row in version.writes if row.at > version.place.good.start] if not version.live else []
    began = min(later) if later else version.place.good.end
    return result if first.read_at >= began else None


def _verdict(check: Any, lead: Lead, version: Version, history: History) -> Finding | None:
    table = history.dataset(lead.place.dataset_id).name
    result = result_on(check, version, history)
    if result is None:
        return None
    if result.outcome == "failed":
        if not new_failure(check, version, history) or not _same_defect(lead.defect, defects_found(check, result)):
            return None
        measured = f" (expected {result.expected}, found {result.actual})" if result.expected and result.actual else ""
        return Finding(w.CHECK_NEWLY_FAILS, f"`{check.name}` has begun to fail on `{table}`{measured}.", by_check=True)

    value = number(result.actual)
    earlier = [
        row for row in history.results[check.id, version.until] if row.read_at < version.since and row.at < result.at
    ]
    usual = [found for row in earlier if row.outcome == "passed" and (found := number(row.actual)) is not None]
    # A check that reports only 1 for "true" measures nothing.
    measures = (
        value is not None and bool(usual) and "truthy" not in result.expected and not check.name.startswith("interval_")
    )
    if measures and value is not None and lead.defect != "stale" and _guards(check, result, lead):
        side = unusual(value, usual)
        if side and side == SIDES.get(lead.defect, side):
            sentence = (
                f"`{check.name}` still passes on `{table}`, but at {shown(value)}; it is usually {shown_range(usual)}."
            )
            return Finding(w.MEASURE_MOVED, sentence, by_check=True)
        if beyond(value, usual) == SIDES.get(lead.defect):
            return None
    weight = clearance(check, result, lead, measures)
    if version.live and not history.same_pipeline_run(version.place.read.run_id, result):
        weight = max(weight, w.CHECK_PASSED_LATER)
    return (
        Finding(weight, f"`{check.name}` passed on the version of `{table}` that was read.", by_check=True)
        if weight
        else None
    )


def clearance(check: Any, result: Any, lead: Lead, measures: bool) -> float:
    """How surely this pass shows that the defect was absent."""
    if not _guards(check, result, lead):
        return 0.0
    same_column = lead.column is not None and column_key(check.column) == lead.column
    if check.category == "volume":
        if lead.defect == "duplicates":
            return 0.0
        return w.CHECK_PASSED if measures else w.CHECK_PASSED_LOOSELY
    if check.category == "range":
        return (
            w.CHECK_PASSED
            if same_column and lead.defect != "values" and measures
            else w.CHECK_PASSED_LOOSELY * same_column
        )
    if check.category == "freshness" and (lead.column is None or not check.column):
        return w.CHECK_PASSED / 2
    if same_column:
        return w.CHECK_PASSED if check.category != "pattern" else w.CHECK_PASSED_LOOSELY
    return w.CHECK_PASSED_LOOSELY if lead.defect in ROW_DEFECTS else 0.0


def _guards(check: Any, result: Any, lead: Lead) -> bool:
    if check.category == "range" and lead.defect in ("low", "high"):
        return lead.defect in guarded_sides(check, result)
    return True


def _same_defect(sought: Defect, found: tuple[Defect, ...]) -> bool:
    alike = [{"extra", "duplicates"}, {"values", "low"}, {"values", "high"}]
    return any(sought == defect or {sought, defect} in alike for defect in found)
