"""Other checks on the way. A new failure shows that the data was already bad, and a pass that it was still good."""

from collections.abc import Iterator
from math import log

from lineage.events.datasets import column_key
from lineage.events.labels.marks import quoted
from observe.monitors.wording import amount, between
from observe.quality.rows import in_order
from observe.quality.values import is_true_or_false, number, reports_ratio
from observe.tracing.defects import CATCHES, compares_tables, counts_bad_rows, defects_found, guarded_sides
from observe.tracing.evidence import FAIR, STRONG, WEAK, Detector, Evidence, Found, Kind, Level
from observe.tracing.evidence.usual import Comparison, better_of, by_monitor, load_measurements
from observe.tracing.history import DEPTH, History, Span, load_spans
from observe.tracing.hypotheses import RANGE_DEFECTS, ROW_DEFECTS, Defect, Hypothesis, Reading, ReadWindow
from observe.tracing.rows import CheckRow, ResultRow
from observe.tracing.state import HORIZON, TableState
from observe.tracing.steps import Lead

NEWLY_FAILS = Kind("checks.newly_fails", "bad", STRONG, "check")
ANOMALY = Kind("checks.anomaly", "bad", FAIR, "check")  # The check passes, but its monitor found the value unusual.
VALUE_MOVED = Kind("checks.value_moved", "bad", FAIR, "check")  # The check passes, with a value far from the usual.
PASSED = Kind("checks.passed", "clean", STRONG, "check")
PASSED_LATER = Kind("checks.passed_later", "clean", FAIR, "check")  # The table may have been mended since the read.
TABLE_WAS_FRESH = Kind("checks.table_was_fresh", "clean", FAIR, "check")
PASSED_LOOSELY = Kind("checks.passed_loosely", "clean", WEAK, "check")  # The check might have let the defect through.
# The check passed on most of the versions that were read, on some of them, or only on a version that nothing read.
CLEARED_MOST = Kind("checks.cleared_most", "clean", FAIR, "check")
CLEARED_SOME = Kind("checks.cleared_some", "clean", WEAK, "check")
PASSED_BETWEEN = Kind("checks.passed_between", "nothing", WEAK, "check")

SIDES = {"low": "low", "lost": "low", "high": "high", "extra": "high", "nulls": "high", "duplicates": "high"}


def load_results(level: Level, history: History) -> None:
    spans = (_span(check, state, history) for sought, state in level.items() for check in bearing_on(sought, history))
    history.load(results_in, spans)


def results_in(spans: set[Span], history: History) -> dict[Span, list[ResultRow]]:
    """Reads the verdicts of each span of a check, oldest first."""
    found = load_spans(ResultRow, "quality_check_id", spans, DEPTH, "outcome IN ('passed', 'failed')")
    history.subjects.update(row.run_id for rows in found.values() for row in rows)
    return {span: in_order(rows) for span, rows in found.items()}


def results_of(check: CheckRow, state: TableState, history: History) -> list[ResultRow]:
    return history.get(results_in, _span(check, state, history))


def _span(check: CheckRow, state: TableState, history: History) -> Span:
    return check.id, state.window.good.start if state.window.good else None, history.until(state)


def bearing_on(sought: Hypothesis, history: History) -> list[CheckRow]:
    """Lists the checks whose results could say something about this hypothesis."""
    checks, column = history.checks[sought.table.dataset_id], sought.column
    if not checks or sought.defect == "blocked":
        return checks
    if (key := sought.key) not in history.conclusions:
        is_any = column is None and sought.defect == "unknown"
        history.conclusions[key] = [
            one
            for one in checks
            if (is_any or _related(one, sought) or column_key(one.column) == column) and not compares_tables(one)
        ]
    bearing: list[CheckRow] = history.conclusions[key]
    return bearing


def verdicts(sought: Hypothesis, state: TableState, history: History) -> Found:
    related = [one for one in bearing_on(sought, history) if _related(one, sought) and one.id != history.subject]
    yield [evidence for check in related if (evidence := _verdict(check, sought, state, history))]


def narrowings(sought: Hypothesis, state: TableState, history: History) -> Iterator[Lead]:
    """Where another check newly fails, the defect that it found may be the one that is sought."""
    for check in bearing_on(sought, history):
        column = column_key(check.column) or None
        if check.id == history.subject or not (sought.vague or column == sought.column):
            continue
        if not (result := _new_failure(_results_read(check, state, history), results_of(check, state, history), state)):
            continue
        # A warning holds no job back, and nor does a check that is part of no pipeline.
        if sought.defect == "blocked" and (result.severity in ("info", "warning") or result.root_id == result.run_id):
            continue
        for defect in defects_found(check, result):
            narrower = Hypothesis(sought.table, None if defect in ("lost", "extra") else column, defect)
            if narrower != sought and not narrower.vague:
                yield narrower, ("narrowed" if column == sought.column and column else "narrowed_from_vague",)


def clearance(check: CheckRow, result: ResultRow, sought: Hypothesis, measures: bool) -> Kind | None:
    """Tells how firmly a pass shows that the defect was absent. `measures` says that the check reported a figure."""
    if not _guards(check, result, sought):
        return None
    if check.category == "volume":
        return None if sought.defect == "duplicates" else PASSED if measures else PASSED_LOOSELY
    if check.category == "freshness" and (sought.column is None or not check.column):
        return TABLE_WAS_FRESH
    if sought.column is None or column_key(check.column) != sought.column:
        # With no column lineage, it is not known whether this check looks at the column that matters.
        return PASSED_LOOSELY if sought.column is None or sought.defect in ROW_DEFECTS else None
    if check.category == "range":
        return PASSED if sought.defect in ("low", "high") and measures else PASSED_LOOSELY
    return PASSED if check.category != "pattern" else PASSED_LOOSELY


def _weaker(kind: Kind, limit: Kind) -> Kind:
    return limit if limit.strength < kind.strength else kind


def _related(check: CheckRow, sought: Hypothesis) -> bool:
    """Tells whether the check would have caught this defect."""
    if sought.defect in ("extra", "duplicates") and check.category in ("uniqueness", "volume"):
        return True  # Repeated rows show in any key, and in the count.
    if sought.defect not in CATCHES.get(check.category, ()):
        return False
    if sought.column is None or sought.defect == "stale":
        return True
    return column_key(check.column) == sought.column or (not check.column and sought.column in check.content.lower())


def _verdict(check: CheckRow, sought: Hypothesis, state: TableState, history: History) -> Evidence | None:
    results, read = results_of(check, state, history), _results_read(check, state, history)
    table = history.dataset(state.dataset_id).name
    failure = _new_failure(read, results, state)
    if failure and _same_defect(sought.defect, defects_found(check, failure)):
        values = (
            f" (expected {failure.expected}, found {failure.actual})" if failure.expected and failure.actual else ""
        )
        window = None if sought.defect == "stale" else _window_of(failure, read, results, state)
        sentence = f"{quoted(check)} has begun to fail on `{table}`{values}."
        return Evidence(NEWLY_FAILS, sought, sentence, narrows_to=window)

    passes = {
        reading: evidence
        for reading, result in read.items()
        if result.outcome == "passed" and (evidence := _pass(check, result, reading, sought, state, history))
    }
    if moved := next((evidence for evidence in passes.values() if evidence.kind.says == "bad"), None):
        return moved
    readings = state.window.readings
    if passes.keys() >= set(readings):
        return min(passes.values(), key=lambda evidence: evidence.strength)
    if readings[-1] in passes and not state.live and all(state.log.mode(one) != "replace" for one in state.new_writes):
        # The last version held the earlier rows too, unless somebody mended them in between.
        return passes[readings[-1]]._replace(kind=_weaker(passes[readings[-1]].kind, PASSED_LATER))

    cleared = {reading for reading, evidence in passes.items() if evidence.strength > WEAK}
    left = tuple(reading for reading in readings if reading not in cleared)
    # A pass between two loads clears the loads before it, even if no reading fell there.
    strong = [one for one in results if one.outcome == "passed" and clearance(check, one, sought, False) is PASSED]
    good = state.window.good if state.live else _last_good(state.window.good, strong, left[0], state)
    if not cleared and good == state.window.good:
        return None
    sentence = f"{quoted(check)} passed on some versions of `{table}`, which rules those out."
    scale, numbers = -log(len(left) / len(readings)), {"readings": len(readings), "left": len(left)}
    kind = CLEARED_MOST if scale > 1 else CLEARED_SOME if scale else PASSED_BETWEEN
    return Evidence(kind, sought, sentence, numbers, scale=scale, narrows_to=ReadWindow(left, good))


def _last_good(good: Reading | None, passes: list[ResultRow], before: Reading, state: TableState) -> Reading | None:
    """Moves the good reading to the last pass that was on a new version, but older than the version `before` saw."""
    read = state.log.current(before.start)
    later = [one for one in passes if read and state.new_writes and state.new_writes[0].at <= one.read_at < read.at]
    return Reading.by_check(later[-1]) if later else good


def _results_read(check: CheckRow, state: TableState, history: History) -> dict[Reading, ResultRow]:
    """Finds the check's verdict on what each reading saw, where it gave one."""
    results, found = results_of(check, state, history), {}
    on_version: dict[object, list[ResultRow]] = {}
    for result in () if state.live else results:
        on_version.setdefault(state.log.current(result.read_at), []).append(result)
    for reading in state.window.readings if results else ():
        if state.live:
            bearing = _on_live_table(results, reading, state, history)
        elif not (bearing := on_version.get(state.log.current(reading.start), [])):
            # A failure on an earlier version still counts while the rows of that version are still there.
            last = next((result for result in reversed(results) if result.read_at <= reading.start), None)
            if last and last.outcome == "failed" and state.log.current(last.read_at) in state.suspects:
                bearing = [last]
        if bearing:
            found[reading] = min(bearing, key=lambda result: abs(result.read_at - reading.start))
    return found


def _on_live_table(results: list[ResultRow], reading: Reading, state: TableState, history: History) -> list[ResultRow]:
    """Nothing says when a live table changed, so a result from another time may have been about other data."""
    good = state.window.good
    near = [one for one in results if (good is None or one.read_at > good.end) and one.read_at <= reading.end + HORIZON]
    runs = (reading.run_id, history.failed_run) if reading == state.window.last else (reading.run_id,)
    together = [one for one in results[-3:] + near[-3:] if any(history.same_pipeline_run(run, one) for run in runs)]
    return together + [one for one in near if one.outcome == "failed" or abs(one.read_at - reading.start) < HORIZON]


def _new_failure(read: dict[Reading, ResultRow], results: list[ResultRow], state: TableState) -> ResultRow | None:
    """Finds the first failure on data that was read, unless the check was already failing when the data was good."""
    good = state.window.good
    for result in (result for result in read.values() if result.outcome == "failed"):
        if good is None:
            return result
        # The good version lasted until the first write after it.
        began = state.new_writes[0].at if state.new_writes and not state.live else good.end
        if _stretch(result, results)[1].read_at >= began:
            return result
    return None


def _stretch(failure: ResultRow, results: list[ResultRow]) -> tuple[ResultRow | None, ResultRow]:
    """Finds the last pass before a failure, and the first failure after that pass."""
    passes = [index for index, result in enumerate(results) if result.outcome == "passed" and result.at < failure.at]
    return (results[passes[-1]], results[passes[-1] + 1]) if passes else (None, results[0])


def _window_of(
    failure: ResultRow, read: dict[Reading, ResultRow], results: list[ResultRow], state: TableState
) -> ReadWindow | None:
    """Narrows the window to the time between this check's last pass and its first failure."""
    last_pass, first = _stretch(failure, results)
    window, reading = state.window, next(reading for reading, result in read.items() if result == failure)
    if state.live:
        before = [one for one in window.readings if last_pass and one.start < min(last_pass.read_at, reading.start)]
        during = tuple(one for one in window.readings[len(before) :] if one.start <= reading.start)
        return ReadWindow(during, before[-1] if before else window.good) if len(window.readings) > 1 else None
    if len(state.suspects) < 2:
        return None
    if state.log.current(first.read_at) in state.suspects:
        reading = Reading.by_check(first)._replace(certain=reading.certain)
    return ReadWindow((reading,), _last_good(window.good, [last_pass] if last_pass else [], reading, state))


def _pass(
    check: CheckRow, result: ResultRow, reading: Reading, sought: Hypothesis, state: TableState, history: History
) -> Evidence | None:
    table, value = history.dataset(state.dataset_id).name, number(result.actual)
    version = None if state.live else state.log.current(reading.start)
    since = min(version.at if version else reading.start, result.at)
    passes = [
        one
        for one in results_of(check, state, history)
        if one.outcome == "passed" and one.read_at < since and one != result
    ]
    usual = [found for one in passes[-9:] if (found := number(one.actual)) is not None]
    measures = value is not None and bool(usual) and not is_true_or_false(result.expected)
    measures &= not reports_ratio(check.name) and not (check.category == "volume" and counts_bad_rows(check, result))
    if measures and value is not None and sought.defect != "stale" and _guards(check, result, sought):
        compared = better_of(by_monitor(state, history, result.at, "value", check.id), Comparison(value, usual))
        if compared.side and compared.side == SIDES.get(sought.defect, compared.side):
            moved = f"but at {amount(value)}; it is usually {between(min(compared.usual), max(compared.usual))}"
            sentence = compared.sentence or f"{quoted(check)} still passes on `{table}`, {moved}."
            sentence = compared.as_count(table) if compared.unit == "growth" else sentence
            return Evidence(ANOMALY if compared.anomaly else VALUE_MOVED, sought, sentence, compared.numbers)
        if compared.leaning == SIDES.get(sought.defect, "neither"):
            return None
    if not (kind := clearance(check, result, sought, measures)):
        return None
    if state.live and not history.same_pipeline_run(reading.run_id, result):
        # In the failure's own pipeline run, this is `dbt test` after `dbt run`.
        kind = _weaker(kind, PASSED_LATER if history.same_pipeline_run(history.failed_run, result) else PASSED_LOOSELY)
        return Evidence(kind, sought, f"{quoted(check)} passed on `{table}` close to the time that it was read.")
    return Evidence(kind, sought, f"{quoted(check)} passed on the version of `{table}` that was read.")


def _guards(check: CheckRow, result: ResultRow, sought: Hypothesis) -> bool:
    if check.category == "range" and sought.defect in ("low", "high"):
        return sought.defect in guarded_sides(check, result)
    return True


def _same_defect(sought: Defect, found: tuple[Defect, ...]) -> bool:
    def alike(pair: set[Defect]) -> bool:
        return pair == {"extra", "duplicates"} or (pair <= {*RANGE_DEFECTS, "values"} and pair != {"low", "high"})

    return any(sought == defect or alike({sought, defect}) for defect in found)


DETECTOR = Detector([verdicts], needs=[load_results, load_measurements], narrowers=[narrowings])
