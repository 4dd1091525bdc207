"""Loads what was known of each table when it was read. It loads in bulk, one level of the graph at a time."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime
from typing import Any, TypeVar

from lineage.core.pairs import grouped
from lineage.events.facts import UNIT_TEST
from lineage.events.values import EARLIEST, LATEST
from lineage.graph.catalog import Catalog
from lineage.graph.walk import some_upstream
from lineage.store.bulk import latest, onward, select, select_links
from lineage.store.models.graph import FINISHED
from lineage.store.rows import EdgeRow, JobLabelRow
from observe.quality.models import CheckTable
from observe.tracing.ahead import Moment, RowsAhead
from observe.tracing.answer import Finding, Ref
from observe.tracing.hypotheses import Hypothesis, TableRead
from observe.tracing.rows import CheckRow, MeasurementRow, ResultRow, RunRow, Write
from observe.tracing.state import HORIZON, INSTANT, TableState
from observe.tracing.targets import Targets
from observe.tracing.writes import WriteLog, time_of

DEPTH = 8  # This many earlier results or measurements make up what is usual.
WRITE_DEPTH = 16  # Writes reach further back, so that a daily job shows its weekends.
SHORT_SPAN = 2  # Most spans hold no more rows than this.
LOOK_AHEAD = 60
ATTEMPTS = "(written OR state = 'failed')"
LONGEST_WINDOW = 2000  # At most this many of the rows since the data was good are weighed, and those are the latest.

K = TypeVar("K")
V = TypeVar("V")
R = TypeVar("R", bound=Write | ResultRow | MeasurementRow)
Span = tuple[int, datetime | None, datetime]  # This is an id, the time when the data was good, and an end.
Reader = Callable[[Any, set[Moment], int, str], dict[Moment, list[Any]]]


class History:
    """This is also a cache, so traces that share a history reuse each other's loads."""

    def __init__(self) -> None:
        self.catalog = Catalog()
        self.targets = Targets()
        self.ahead = RowsAhead()
        self.states: dict[TableRead, TableState] = {}
        self.checks: dict[int, list[CheckRow]] = {}  # The keys are dataset ids.
        self.prepared: set[Hypothesis] = set()  # Everything that the evidence needs is loaded for these hypotheses.
        self.conclusions: dict[object, Any] = {}  # Walks and cross-checks keep their results here for later traces.
        self.subjects: set[int] = set()  # The loaded rows came from these runs and datasets, so pruning keeps them.
        self._loaded: dict[object, dict[Any, Any]] = defaultdict(dict)
        # These describe the failure that is being traced. The failed check is no evidence for its own failure.
        self.subject: int | None = None
        self.failed_tables: set[int] = set()
        self.failed_run: int | None = None
        self.findings: dict[tuple[int, str | None, str], Finding] = {}
        self.cutoff = LATEST  # Nothing that happened later is evidence.

    def load(self, fetch: Callable[[set[K], "History"], Mapping[K, V]], keys: Iterable[K]) -> Mapping[K, V]:
        """Calls `fetch` once, with the keys that it has not yet been asked for. Returns all that it has ever given."""
        known = self._loaded[fetch]
        if missing := {key for key in keys if key not in known}:
            known.update(fetch(missing, self))
        return known

    def load_by_table(
        self, fetch: Callable[[set[int], "History"], Mapping[int, V]], dataset_ids: Iterable[int]
    ) -> Mapping[int, V]:
        """As `load`, for rows that depend on no time. It also fetches those of the tables that lie ahead."""
        wanted = set(dataset_ids)
        return self.load(fetch, wanted if wanted <= self._loaded[fetch].keys() else wanted | self.ahead.tables)

    def look_ahead(self, dataset_ids: set[int]) -> None:
        """Loads what depends on no time for the tables further upstream, so that a long chain takes few statements."""
        if dataset_ids <= self.ahead.tables:
            return
        self.ahead.tables |= (ahead := some_upstream(dataset_ids, LOOK_AHEAD) | dataset_ids)
        edges = select(EdgeRow, "dataset_id", ahead, "writes")
        self.catalog.load_writes(ahead, (edge.recipe_id for edge in edges))
        self.load(_jobs, (edge.job_id for edge in edges))
        self.load_checks(ahead)

    def get(self, fetch: Callable[[set[K], "History"], Mapping[K, V]], key: K) -> V:
        known: Mapping[K, V] = self._loaded[fetch]
        return known[key] if key in known else self.load(fetch, [key])[key]

    def use_findings(self, findings: Iterable[Finding]) -> None:
        """Findings belong to one failure, so a change of findings drops the conclusions that were drawn so far."""
        if (wanted := {finding.key: finding for finding in findings}) != self.findings:
            self.findings = wanted
            self.conclusions.clear()

    def use_cutoff(self, cutoff: datetime) -> None:
        """A cutoff belongs to one failure too. The loaded rows stay, because their keys say up to when they go."""
        if cutoff != self.cutoff:
            self.cutoff = cutoff
            self.conclusions.clear()

    def until(self, state: TableState) -> datetime:
        """Checks and measurements up to this time are evidence about the versions that were read."""
        return min(state.until, self.cutoff)

    def load_states(self, tables: Iterable[TableRead], with_beginning: bool = False) -> None:
        """Of a window with too many writes, it loads the latest. `with_beginning` adds the earliest too."""
        wanted = {
            table: (table.dataset_id, table.window.good.start if table.window.good else None, table.window.last.start)
            for table in tables
            if table not in self.states
        }
        if not wanted:
            return
        spans = wanted.values()
        if with_beginning:
            attempts = _both_ends(spans)
        else:
            attempts = load_spans(Write, "dataset_id", spans, WRITE_DEPTH, ATTEMPTS, self.ahead.latest)
        successors = self._successors({(key, end) for key, _, end in spans})
        states = {}
        for table, (key, good_at, end) in wanted.items():
            rows, successor = attempts[key, good_at, end], successors[key, end]
            self.subjects.update(row.run_id for row in (*rows, successor) if row)
            writes = [row for row in rows if row.written]
            if successor and successor.streaming and successor.started_at <= end:
                writes, successor = [*writes, successor._replace(at=end)], None
            log, failures = WriteLog(key, writes, good_at, self.catalog), [row for row in rows if not row.written]
            states[table] = TableState(key, table.window, log, failures, successor, [], table.window.last.end + HORIZON)
        self._load_code(states.values())
        for state in states.values():
            if state.successor and not state.live:
                state.until = min(state.until, state.successor.at - INSTANT)
        self.states |= states

    def _successors(self, moments: set[Moment]) -> dict[Moment, Write | None]:
        """Gives the first write of each table after its time."""
        later = {moment: self.ahead.after(Write, moment, WRITE_DEPTH + SHORT_SPAN, ATTEMPTS) for moment in moments}
        unknown = {(key, end + INSTANT) for (key, end), rows in later.items() if rows is None}
        for (key, start), rows in onward(Write, "dataset_id", unknown, 1, "written").items():
            later[key, start - INSTANT] = rows
        return {moment: next((row for row in rows or () if row.written), None) for moment, rows in later.items()}

    def _load_code(self, states: Collection[TableState]) -> None:
        unwritten = [state for state in states if not state.log.writes and not state.successor]
        # An edge that is stamped as finished, where there is no write, comes from a declaration.
        edges = select(EdgeRow, "dataset_id", {one.dataset_id for one in unwritten}, f"writes AND stamp >= {FINISHED}")
        declared = defaultdict(list)
        for edge in sorted(edges, key=lambda edge: edge.job_id):
            declared[edge.dataset_id].append(edge)
        for state in unwritten:
            state.declared = declared[state.dataset_id]
        writes = [write for state in states for own in state.log.recent.values() for write in own]
        failures = [write for state in states for write in state.failures]
        made: list[Write | EdgeRow] = [*writes, *failures, *edges]
        self.catalog.load_writes((state.dataset_id for state in states), (row.recipe_id for row in made))
        self.catalog.load_schemas(write.schema_id for write in writes)
        self.load(_jobs, (row.job_id for row in made))

    def load_checks(self, dataset_ids: Collection[int]) -> None:
        wanted = set(dataset_ids) - self.checks.keys()
        links = set(select_links(CheckTable, "quality_check_id", "dataset_id", wanted))
        of_data = select(CheckRow, "id", {check for _, check in links}, "kind <> %s", UNIT_TEST)
        checks = {row.id: row for row in of_data}
        self.checks |= {key: [] for key in wanted}
        for dataset, check in sorted(links):
            if check in checks:
                self.checks[dataset].append(checks[check])

    def job(self, key: int) -> Ref:
        return self.get(_jobs, key)

    def dataset(self, key: int) -> Ref:
        if key not in self.catalog.datasets:
            self.catalog.load_tables([key])
        row = self.catalog.datasets.get(key)
        return Ref(str(key), row.namespace, row.name) if row else Ref(str(key), "", "a table that is no longer stored")

    def run(self, key: int) -> RunRow | None:
        return self.get(_runs, key)

    def runs(self, keys: Iterable[int]) -> Mapping[int, RunRow | None]:
        return self.load(_runs, keys)

    def same_pipeline_run(self, run_id: int | None, result: ResultRow) -> bool:
        # A check that belongs to no pipeline is its own root, so the run need not be looked up.
        if run_id is None or result.root_id == result.run_id:
            return run_id == result.run_id
        run = self.run(run_id)
        return run is not None and run.root_id == result.root_id

    def failed_pipeline_run(self) -> tuple[int, bool]:
        """Failures with the same value here get the same answers from `same_pipeline_run`."""
        run = self.run(self.failed_run) if self.failed_run else None
        return (run.root_id, run.root_id == self.failed_run) if run else (self.failed_run or 0, True)


def job_refs(ids: Collection[int]) -> dict[int, Ref]:
    return {row.id: Ref(str(row.id), row.namespace, row.name, row.label) for row in select(JobLabelRow, "id", ids)}


def _jobs(ids: set[int], history: History) -> dict[int, Ref]:
    gone = {key: Ref(str(key), "", "a job that is no longer stored") for key in ids}
    return gone | job_refs(ids)


def _runs(ids: set[int], history: History) -> dict[int, RunRow | None]:
    return dict.fromkeys(ids) | {row.id: row for row in select(RunRow, "id", ids)}


def load_spans(
    row: type[R], column: str, spans: Iterable[Span], depth: int, where: str, first_read: Reader | None = None
) -> dict[Span, list[R]]:
    """Reads the rows of each span, and `depth` rows from before it, oldest first.

    Most spans hold a row or two, so the first read is short. Longer spans are then read again, with more rows.
    """
    found: dict[Span, list[R]] = {}
    short, count = set(spans), depth + SHORT_SPAN
    while short:
        ends = {(key, end) for key, _, end in short}
        if found:
            rows = _latest_overlapping(row, column, ends, count, where)
        else:
            rows = first_read(row, ends, count, where) if first_read else latest(row, column, ends, count, where)
        found |= {(key, good_at, end): rows[key, end][::-1] for key, good_at, end in short}
        short = {
            span for span in short if len(found[span]) == count and span[1] and found[span][depth - 1].at > span[1]
        }
        if count == LONGEST_WINDOW:
            earlier = latest(row, column, {(key, good_at) for key, good_at, _ in short if good_at}, depth, where)
            return found | {
                span: sorted({*earlier[span[0], span[1]], *found[span]}, key=time_of) for span in short if span[1]
            }
        count = min(count * 5, LONGEST_WINDOW)
    return found


def is_abridged(state: TableState) -> bool:
    """Tells whether a table has had so many writes since it was good that some may not have been loaded."""
    return len(state.log.writes) + len(state.failures) > LONGEST_WINDOW


def _both_ends(spans: Collection[Span]) -> dict[Span, list[Write]]:
    """Reads the attempts round the good time of each span, oldest first. It leaves out the middle of a long span."""
    found, first = {}, LONGEST_WINDOW // 2  # That holds a month of hourly writes, which a plan often asks for.
    for end, starts in grouped((end, (key, good_at or EARLIEST)) for key, good_at, end in spans).items():
        before = latest(Write, "dataset_id", starts, WRITE_DEPTH, ATTEMPTS)
        after = onward(Write, "dataset_id", starts, first, f"{ATTEMPTS} AND at <= %s", [end])
        long = {(start[0], end) for start in starts if len(after[start]) == first}
        last = latest(Write, "dataset_id", long, LONGEST_WINDOW, ATTEMPTS)
        for key, good_at in starts:
            rows = [*reversed(before[key, good_at]), *after[key, good_at]]
            rows += [row for row in reversed(last.get((key, end), ())) if row.at >= rows[-1].at]
            found[key, good_at, end] = list(dict.fromkeys(rows))
    return {span: found[span[0], span[1] or EARLIEST, span[2]] for span in spans}


def _latest_overlapping(
    row: type[R], column: str, keys: Collection[tuple[int, datetime]], count: int, where: str
) -> dict[tuple[int, datetime], list[R]]:
    """Gives what `latest` does. The long spans of a backfill end close together, so one read serves many of them."""
    ends = {key: own for key, own in grouped(keys).items() if len(own) > 1}
    found = {}
    for (key, _), rows in latest(row, column, [(key, max(own)) for key, own in ends.items()], 2 * count, where).items():
        times = [one.at for one in reversed(rows)]
        for end in ends[key]:
            later = len(rows) - bisect_right(times, end)
            if later <= count or len(rows) < 2 * count:
                found[key, end] = rows[later : later + count]
    return found | latest(row, column, set(keys) - found.keys(), count, where)
