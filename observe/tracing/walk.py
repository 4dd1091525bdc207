"""Follows hypotheses upstream through the versions that were really read, and gathers the evidence on each."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module

from lineage.events.datasets import column_key
from observe.tracing.evidence import Detector, Evidence, checks, delays, seeds
from observe.tracing.evidence.findings import finding_on
from observe.tracing.history import History
from observe.tracing.hypotheses import Hypothesis, ReadWindow, TableRead
from observe.tracing.scoring import SCORER, Examined, Graph, Origin, Scorer
from observe.tracing.state import TableState
from observe.tracing.steps import Lead, deduplicated, steps
from observe.tracing.writes import is_compiled

MAX_HYPOTHESES = 6000  # The nearest are examined first, and past this many a trace goes no further upstream.
# Past this many levels, a level of so few tables is taken for a part of a chain.
DEEP, NARROW = 4, 8


@cache
def _detectors(modules: tuple[str, ...]) -> list[Detector]:
    return [import_module(f"observe.tracing.evidence.{name}").DETECTOR for name in modules]


class Walk:
    def __init__(self, history: History, scorer: Scorer = SCORER) -> None:
        self.history, self.scorer = history, scorer
        self.examined: Graph = {}
        self.consulted: set[int] = set()  # Events about these datasets could change the outcome.
        self.checks_met: set[int] = set()  # The walk would differ if the traced failure were of one of these checks.
        self.depends_on_run = False  # The walk would differ if the traced failure were in another pipeline run.
        self._detectors = _detectors(scorer.modules)

    def explore(self, starts: list[Hypothesis], limit: int = MAX_HYPOTHESES) -> None:
        # Each hypothesis keeps the tables that led to it, so that a cycle is walked once and not through all history.
        level = {sought: frozenset[int]() for sought in starts if sought not in self.examined}
        limit, depth = limit + len(self.examined), 0
        while level := dict(list(level.items())[: max(limit - len(self.examined), 0)]):
            self.consulted.update(sought.table.dataset_id for sought in level)
            if unloaded := [sought for sought in level if sought not in self.history.prepared]:
                tables = {sought.table.dataset_id for sought in unloaded}
                if (depth := depth + 1) > DEEP and len(tables) <= NARROW:
                    self.history.look_ahead(tables)
                self._load(unloaded)
            following: dict[Hypothesis, frozenset[int]] = {}
            for sought, trail in level.items():
                self.examined[sought] = examined = self._examine_once(sought)
                longer = trail | {sought.table.dataset_id}
                for found in examined.next:
                    if found.table == sought.table or found.table.dataset_id not in longer:
                        following.setdefault(found, trail if found.table == sought.table else longer)
            level = {sought: trail for sought, trail in following.items() if sought not in self.examined}

    def origins(self, starts: list[Lead]) -> list[Origin]:
        """Scores each hypothesis that these starts lead to as the origin."""
        paths = self.scorer.best_paths(starts, self.examined).values()
        return [self.scorer.origin(reached, self.examined, bool(self.history.findings)) for reached in paths]

    def _load(self, hypotheses: list[Hypothesis]) -> None:
        history = self.history
        history.load_states(tables := {sought.table for sought in hypotheses})
        lineages = [branch.lineage for table in tables for branch in history.states[table].branches]
        history.load_checks({key for one in lineages for key in one.inputs} | {table.dataset_id for table in tables})
        history.load(seeds.unlisted, (key for one in lineages if is_compiled(one) for key in one.inputs))
        level = {sought: history.states[sought.table] for sought in hypotheses}
        for load in dict.fromkeys(load for detector in self._detectors for load in detector.needs):
            load(level, history)
        history.prepared.update(hypotheses)

    def _examine_once(self, sought: Hypothesis) -> Examined:
        """Traces share what was found of a hypothesis, unless the finding depends on which failure is traced."""
        history = self.history
        bearing = {check.id for check in checks.bearing_on(sought, history)}
        run = history.failed_pipeline_run() if bearing and history.states[sought.table].live else None
        self.checks_met |= bearing
        self.depends_on_run |= run is not None
        key = (sought, history.subject if history.subject in bearing else None, run, self.scorer)
        examined: Examined | None = history.conclusions.get(key)
        if examined is None:
            examined = history.conclusions[key] = self._examine(sought)
        return examined

    def _examine(self, sought: Hypothesis) -> Examined:
        history, evidence = self.history, list[Evidence]()
        state = whole = history.states[sought.table]
        for detector in self._detectors:
            for find in detector.finders:
                for found in list(find(sought, state, history)):
                    if piece := self.scorer.strongest(found) if isinstance(found, list) else found:
                        evidence.append(piece)
                        state = state.within(piece.narrows_to) if piece.narrows_to else state
        if any(one.kind.source == "run" and one.supports_origin for one in evidence):
            # A run that came twice, or not at all, leaves each write with its usual count.
            evidence = [one for one in evidence if (one.kind.source, one.kind.says) != ("count", "clean")]
        leads = [*delays.hold_ups(sought, state, evidence), *self._upstream(sought, state, evidence)]
        for detector in self._detectors:
            for narrow in detector.narrowers:
                leads += narrow(sought, whole, history)
        finding = finding_on(sought, history)
        return self.scorer.examined(
            state, evidence, finding if finding and finding.verdict == "present" else None, leads
        )

    def _upstream(self, sought: Hypothesis, state: TableState, evidence: list[Evidence]) -> Iterator[Lead]:
        if state.unchanged or sought.defect == "blocked":
            return
        is_edited = any(one.supports_origin and one.kind.cause == "code_change" for one in evidence)
        for lineage, window in state.branches:
            if sought.defect == "stale" and not state.live:
                # A table is as fresh as its last write, so only the writes that were current when it was read count.
                current = {one.run_id for read in state.window.readings if (one := state.log.current(read.start))}
                window = ReadWindow(tuple(one for one in window.readings if one.run_id in current), window.good)
            sql = self.history.catalog.sql.get(lineage.recipe.sql_id or 0, "")
            single = deduplicated(lineage, sql) if sought.defect == "duplicates" else set()
            for key, column, defect, step in steps(lineage, sought.column, sought.defect, self._has_check):
                step += ("deduplicated",) if defect == "duplicates" and (key, column) in single else ()
                step += ("to_seed",) if is_compiled(lineage) and self.history.get(seeds.unlisted, key) else ()
                step += ("new_input",) if is_edited and key not in state.good_inputs else ()
                if window.readings:
                    yield Hypothesis(TableRead(key, window), column, defect), step

    def _has_check(self, dataset_id: int, column: str) -> bool:
        return any(column_key(check.column) == column for check in self.history.checks.get(dataset_id, ()))
