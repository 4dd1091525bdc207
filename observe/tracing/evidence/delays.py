"""A run that failed, came late or never came, and so left old data or a gap."""

from collections.abc import Iterator

from lineage.events.labels.marks import opening
from observe.common.durations import roughly
from observe.common.wording import stamp
from observe.monitors.baselines.arrivals import TRACING
from observe.monitors.rhythm import Rhythm
from observe.tracing.evidence import FAIR, STRONG, Detector, Doubt, Evidence, Found, Kind, unless
from observe.tracing.history import History
from observe.tracing.hypotheses import Defect, Hypothesis, Reading, ReadWindow, TableRead
from observe.tracing.rows import Write
from observe.tracing.state import TableState
from observe.tracing.steps import Lead, Step
from observe.tracing.wording import first_line
from observe.tracing.writes import catches_up

DELAYS: tuple[Defect, ...] = ("stale", "blocked")
GAPS: tuple[Defect, ...] = ("lost", "unknown")
FAILED_RUN = Kind("delays.failed_run", "job_failure", STRONG, "run", best_for=DELAYS + GAPS)
MISSED_RUN = Kind("delays.missed_run", "stale", STRONG, "run", best_for=DELAYS)
MISSED_PERIOD = Kind("delays.missed_period", "stale", STRONG, "run", best_for=("lost",))
ALREADY_LATE = Kind("delays.already_late", "bad", FAIR, "run")

# A missed run can explain these defects. Each has the step to whatever kept the job from running.
HOLD_UPS: dict[Defect, Step] = {"stale": (), "blocked": (), "lost": ("delay_lost_rows",)}
HOLD_UPS |= {"unknown": ("delay_did_harm",), "low": ("delay_lowered_values",)}


def failed_run(sought: Hypothesis, state: TableState, history: History) -> Found:
    """Finds a failed run that had not been made good when the table was read."""
    good, is_delay = state.window.good, sought.defect in DELAYS
    for reading in state.window.readings if state.failures else ():
        attempt = _unretried_failure(state, reading)
        # A run that failed before the last pass still explains a delay, since data grows old with time alone.
        if attempt and (is_delay or good is None or attempt.at > good.start):
            effect = "was not rewritten before it was read"
            yield _failure(sought, attempt, unless(reading.certain), effect, state, history)
            if is_delay:
                yield Evidence(ALREADY_LATE, sought)
            return


def late_run(sought: Hypothesis, state: TableState, history: History) -> Found:
    """Finds a reading that came before the write that it needed."""
    if not (late := _late_reading(sought, state)):
        return
    reading, last = late
    rhythm = state.log.rhythm(last)
    usually = f"; it usually does so every {roughly(rhythm.gap)}" if rhythm else ""
    job, table = opening(history.job(last.job_id)), history.dataset(state.dataset_id).name
    sentence = f"{job} had not written `{table}` for {roughly(reading.start - last.at)} when it was read{usually}."
    later = next((one for one in (*state.log.writes, state.successor) if one and one.at > reading.start), None)
    if later and later.at <= history.cutoff:
        sentence += f" Its next write came on {stamp(later.at)}, after the read of {stamp(reading.start)}."
    between = (last.at, min(last.at + rhythm.gap, reading.start) if rhythm else reading.start)
    yield Evidence(MISSED_RUN, sought, sentence, doubts=unless(reading.certain), write=last, between=between)
    if sought.defect in DELAYS:
        yield Evidence(ALREADY_LATE, sought)


def hold_ups(sought: Hypothesis, state: TableState, evidence: list[Evidence]) -> Iterator[Lead]:
    """Seeks what kept a late job from running among its inputs, as they were when the job should have run."""
    if any(one.kind.says == "stale" for one in evidence) and (late := _late_reading(sought, state)):
        window = ReadWindow((late[0],), state.window.good)
        for key in state.log.lineage(late[1]).inputs:
            yield Hypothesis(TableRead(key, window), None, "blocked"), HOLD_UPS[sought.defect]


def _late_reading(sought: Hypothesis, state: TableState) -> tuple[Reading, Write] | None:
    """Finds the first reading at which a write was overdue without having failed, and the last write before it."""
    if sought.defect not in HOLD_UPS or state.live:
        return None
    previous = state.window.good
    for reading in state.window.readings:
        last = state.log.last_delivery(reading.start)
        if last and not _unretried_failure(state, reading) and _is_overdue(sought, state, last, reading, previous):
            return reading, last
        previous = reading
    return None


def missed_period(sought: Hypothesis, state: TableState, history: History) -> Found:
    """Finds a period that a table which keeps its rows never received, although later ones arrived."""
    if sought.defect not in GAPS or state.live:
        return
    for write, certain in state.suspects.items():
        earlier = state.log.before(write)
        if not earlier or state.log.mode(write) == "replace" or not _skips_a_period(state, earlier[-1], write):
            continue
        last, table = earlier[-1], history.dataset(state.dataset_id).name
        doubts = unless(certain and not state.log.may_rebuild(write))
        doubts += ("catches_up",) if catches_up(state.log.lineage(write)) else ()
        if failed := [attempt for attempt in state.failures if last.at < attempt.at < write.started_at]:
            yield _failure(
                sought, failed[-1], doubts, "lacks that period, which no later run has loaded", state, history
            )
        else:
            job, gap = opening(history.job(write.job_id)), Rhythm([one.at for one in earlier]).gap
            sentence = (
                f"{job} skipped a period: it did not write `{table}` between {stamp(last.at)} and {stamp(write.at)}."
            )
            between = (last.at, min(last.at + gap, write.started_at))
            yield Evidence(MISSED_PERIOD, sought, sentence, doubts=doubts, write=last, between=between)
        return


def _failure(
    sought: Hypothesis, attempt: Write, doubts: tuple[Doubt, ...], effect: str, state: TableState, history: History
) -> Evidence:
    run, table = history.run(attempt.run_id), history.dataset(state.dataset_id).name
    error = f": {first_line(run.error)}" if run and run.error else ""
    sentence = f"{opening(history.job(attempt.job_id))} failed, so `{table}` {effect}{error}".removesuffix(".") + "."
    last = state.log.last_delivery(attempt.at)
    between = (last.at if last else None, attempt.at)
    return Evidence(FAILED_RUN, sought, sentence, doubts=doubts, write=attempt, between=between)


def _unretried_failure(state: TableState, reading: Reading) -> Write | None:
    last = state.log.last_delivery(reading.start)
    failed = [one for one in state.failures if one.at <= reading.start and (last is None or one.at > last.at)]
    return failed[-1] if failed else None


def _is_overdue(sought: Hypothesis, state: TableState, last: Write, reading: Reading, previous: Reading | None) -> bool:
    seen_before = previous is not None and last.at <= previous.start
    if (rhythm := state.log.rhythm(last)) is None:
        return sought.defect == "stale" and (seen_before or previous is None)
    if rhythm.overdue(last.at, reading.start, TRACING):
        return True
    if not (previous and seen_before) or rhythm.rests(last.at, reading.start + rhythm.gap / 2, TRACING):
        return False
    if reading.period and previous.period and last.nominal_start:
        # The reader has moved on by a whole period of the writer's, and still found the same version.
        return reading.period - previous.period >= rhythm.gap * 0.9
    # A reader that runs about as often as the writer expects a new version each time, even if it runs a little early.
    return reading.start - last.at > rhythm.gap * 0.75 and reading.start - previous.start > rhythm.gap / 2


def _skips_a_period(state: TableState, last: Write, write: Write) -> bool:
    rhythm = state.log.rhythm(last)
    if rhythm is None or not rhythm.overdue(last.at, write.at - rhythm.gap / 2, TRACING):
        return False
    if not (last.nominal_start and write.nominal_start):
        return True
    # A run that was only late, or a period that was backfilled since, leaves no gap.
    periods = sorted({one.nominal_start for one in state.log.by_job[write.job_id] if one.nominal_start})
    if len(periods) < 3 or write.nominal_start <= last.nominal_start:
        return False
    following = periods[periods.index(last.nominal_start) + 1]
    return following - last.nominal_start > Rhythm(periods).gaps[0] * 1.5


DETECTOR = Detector([failed_run, late_run, missed_period])
