"""The same rows written twice: by a rerun of a job that appends, or by a batch that was sent again."""

from collections import Counter

from lineage.events.labels.marks import opening
from observe.common.durations import roughly
from observe.common.wording import stamp
from observe.monitors.wording import amount
from observe.tracing.evidence import FAIR, STRONG, WEAK, Detector, Evidence, Found, Kind, unless
from observe.tracing.history import History
from observe.tracing.hypotheses import Defect, Hypothesis
from observe.tracing.rows import Write
from observe.tracing.state import TableState

REPEATS: tuple[Defect, ...] = ("duplicates", "extra")
LOADED_TWICE = Kind("reruns.loaded_twice", "bad_data", STRONG, "run", REPEATS, act="A second run of")
# The history does not go back far enough to say whether the table already had the period that was loaded.
OLD_PERIOD = Kind("reruns.old_period", "bad_data", FAIR, "run", act="A second run of")
SAME_SIZE = Kind("reruns.same_size", "bad_data", FAIR, "run", REPEATS, act="A second run of")
RETRIED = Kind("reruns.retried", "bad_data", WEAK, "run", act="A retry of")


def loaded_twice(sought: Hypothesis, state: TableState, history: History) -> Found:
    found = []
    for write, certain in state.suspects.items() if sought.defect in (*REPEATS, "unknown") else ():
        mode = state.log.mode(write)
        if mode in ("append", "") and (repeat := _repeat(write, state)):
            sentence = f"{opening(history.job(write.job_id))} {repeat[1]}{', and it appends its rows' if mode else ''}."
            doubts = unless(certain and not state.log.may_rebuild(write))
            found.append(Evidence(repeat[0], sought, sentence, doubts=doubts, write=write))
    yield found


def retried_append(sought: Hypothesis, state: TableState, history: History) -> Found:
    """A try that fails after it has appended some rows leaves them there, and the next try adds them again."""
    for attempt in state.failures if sought.defect in REPEATS else ():
        retry = next((one for one in state.suspects if one.job_id == attempt.job_id and one.at > attempt.at), None)
        if retry and state.log.mode(retry) == "append" and retry == state.log.between(attempt.at, retry.at)[0]:
            job = opening(history.job(retry.job_id))
            sentence = f"{job} appends its rows, and ran again after a try that failed on {stamp(attempt.at)}."
            yield Evidence(RETRIED, sought, sentence, write=retry)
            return


def _repeat(write: Write, state: TableState) -> tuple[Kind, str] | None:
    earlier, log = state.log.before(write), state.log
    if not earlier:
        return None
    last, part = earlier[-1], log.part(write)
    same_count = bool(write.row_count) and write.row_count == last.row_count
    rows = f", with {amount(write.row_count or 0)} rows each time" if same_count else ""
    if rhythm := log.rhythm(last):
        usual = rhythm.gaps
        # Runs for different periods may follow each other closely, as when a job catches up.
        same_rows = part == log.part(last) if part else same_count or write.row_count is None
        if same_rows and write.at - last.at < usual[len(usual) // 4] / 10:
            return LOADED_TWICE, f"ran twice within {roughly(write.at - last.at)} on {stamp(write.at)}{rows}"
    if part:
        runs = Counter(log.part(one) for one in log.recent[write.job_id] if one.at < write.at)
        again = runs.pop(part, 0)
        if again and again >= max(runs.values(), default=again + 1):
            return LOADED_TWICE, f"ran again on {stamp(write.at)} for a period that it had already loaded{rows}"
    if write.nominal_start and last.nominal_start and write.nominal_start < last.nominal_start:
        periods = [one.nominal_start for one in earlier if one.nominal_start]
        if write.nominal_start in periods or write.nominal_start < min(periods):
            kind = LOADED_TWICE if write.nominal_start in periods else OLD_PERIOD
            return kind, f"ran on {stamp(write.at)} for the old period of {stamp(write.nominal_start)}"
    counts = [one.row_count for one in earlier[-16:] if one.row_count is not None]
    # Equal counts are no coincidence where they have otherwise all differed, over a range that is wide enough.
    if same_count and len(set(counts)) == len(counts) > 3 and max(counts) - min(counts) > 50 * len(state.suspects):
        return SAME_SIZE, f"wrote two batches in a row{rows}"
    return None


DETECTOR = Detector([loaded_twice, retried_append])
