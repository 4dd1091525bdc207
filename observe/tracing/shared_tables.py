"""Keeps a failure in a developer's table from being blamed on the tables that production uses too."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from lineage.graph.walk import walk as walk_graph
from lineage.store.bulk import latest, select, select_ids
from lineage.store.rows import DatasetNameRow
from observe.monitors.models import Anomaly
from observe.quality.rows import VERDICTS
from observe.tracing.evidence.checks import NEWLY_FAILS, bearing_on, results_of
from observe.tracing.evidence.delays import FAILED_RUN
from observe.tracing.history import History
from observe.tracing.questions import Question
from observe.tracing.rows import ResultRow, Write
from observe.tracing.scoring import Reached
from observe.tracing.walk import Walk

DEPTH = 50
MAX_TABLES = 5000
UNTESTED_FOR = timedelta(days=1)  # Where production lacks the check, only a failure this recent counts as new.


@dataclass
class SharedTables:
    walk: Walk
    tables: set[int] = field(default_factory=set)
    good_at: datetime | None = None  # Production's copy of the check passed at this time.
    sentences: list[str] = field(default_factory=list)

    def may_blame(self, reached: Reached) -> bool:
        """A shared table stays a suspect only if its run failed, or a check on it or below has begun to fail."""
        if reached.hypothesis.table.dataset_id not in self.tables or reached.examined.shows(FAILED_RUN):
            return True
        return any(self._newly_fails(one) for one in reached.path() if one.hypothesis.table.dataset_id in self.tables)

    def _newly_fails(self, step: Reached) -> bool:
        history = self.walk.history
        for check in bearing_on(step.hypothesis, history) if step.examined.shows(NEWLY_FAILS) else ():
            results = results_of(check, history.states[step.hypothesis.table], history)
            before = [one.outcome for one in results if self.good_at and one.at <= self.good_at]
            if before[-1:] != ["failed"] and any(one.outcome == "failed" for one in results[len(before) :]):
                return True
        return False


def shared_tables(question: Question, walk: Walk) -> SharedTables:
    """No table is spared unless the failure is in a developer's table, and production's copy does not fail too."""
    history, at = walk.history, question.read.end
    starts = {sought.table.dataset_id for sought, _ in question.starts}
    failed = history.targets.in_development(question.tables or starts, at)
    set_apart = history.targets.outside_production(subjects := question.tables or [question.job_id])
    environment = min(set_apart.values()) if set_apart.keys() == set(subjects) else ""
    if not (failed or environment):
        return SharedTables(walk)
    tables, copies = _reaching_production(question, starts, history) if environment else (set(), set())
    copies |= history.targets.copies(failed)
    copies -= history.targets.outside_production(copies).keys() if environment else set()
    originals = sorted(copies - history.targets.in_development(copies, at))
    walk.consulted.update(originals)
    verdicts = _verdicts(question, originals, history)
    if any(row.outcome == "failed" for row in verdicts.values()) or _job_fails_too(question, originals):
        return SharedTables(walk)

    tables |= _used_by_production(failed, starts, at, history) if failed else set()
    if question.anomaly:  # A shared table that has an anomaly of its own stays a suspect.
        unusual = "at <= %s AND (ended_at IS NULL OR ended_at >= %s)"
        tables -= select_ids(Anomaly, "subject", "subject", tables, unusual, at, at)
    passes = {name: row for name, row in verdicts.items() if row.outcome == "passed"}
    if passes:
        name, result = max(passes.items(), key=lambda item: (item[1].at, item[0]))
        sentence = f"The same check passes on `{name}`, so the tables that both depend on are not suspected."
        return SharedTables(walk, tables, result.at, [sentence])
    if environment:
        reason = f"This failed in the environment `{environment}`"
    else:
        reason = f"`{min(history.dataset(key).name for key in failed)}` looks like a developer's table"
    sentence = f"{reason}, so the tables that production also uses are not suspected."
    return SharedTables(walk, tables, at - UNTESTED_FOR, [sentence] if tables else [])


def _verdicts(question: Question, originals: list[int], history: History) -> dict[str, ResultRow]:
    """Finds the latest verdict of the same check on each of production's copies, by the name of that table."""
    history.load_checks([*question.tables, *originals])
    names = {check.name for key in question.tables for check in history.checks[key] if check.id == question.subject}
    tables = {check.id: key for key in reversed(originals) for check in history.checks[key] if check.name in names}
    found = latest(ResultRow, "quality_check_id", [(key, question.until) for key in tables], 1, VERDICTS)
    newest_last = sorted((rows[0], key) for (key, _), rows in found.items() if rows)
    return {history.dataset(tables[key]).name: row for row, key in newest_last}


def _job_fails_too(question: Question, originals: list[int]) -> bool:
    keys = [(key, question.until) for key in originals if question.subject == question.job_id]
    attempts = latest(Write, "dataset_id", keys, 1, "(written OR state = 'failed')")
    return any(not write.written for rows in attempts.values() for write in rows)


def _reaching_production(question: Question, starts: set[int], history: History) -> tuple[set[int], set[int]]:
    """Finds the tables upstream that are in production or feed it, and production's copies of the failed tables.

    A copy has the same name in another schema, and is built from some of the same tables.
    """
    upstream = walk_graph({*question.tables, *starts}, "upstream", DEPTH, limit=MAX_TABLES).datasets.keys()
    related = walk_graph(upstream, "downstream", DEPTH, limit=len(upstream) + MAX_TABLES).datasets.keys()
    production = related - history.targets.outside_production(related).keys()
    feeding = walk_graph(production, "upstream", DEPTH, limit=len(production) + MAX_TABLES).datasets.keys()
    names = {row.id: row.name.rpartition(".")[2].lower() for row in select(DatasetNameRow, "id", related)}
    wanted = {names.get(key) for key in question.tables}
    copies = {key for key in production - upstream if key in names and names[key] in wanted}
    return (feeding & upstream) - set(question.tables), copies


def _used_by_production(failed: set[int], starts: set[int], at: datetime, history: History) -> set[int]:
    """Finds the tables that production is built from. A source that only this target reads is not among them."""
    own = failed | history.targets.in_development(starts, at)
    upstream = walk_graph(own, "upstream", DEPTH, limit=MAX_TABLES).datasets.keys()
    outside = upstream - history.targets.in_development(upstream, at)
    near = walk_graph(outside, "downstream", 1).datasets.keys() | starts
    others = near - history.targets.in_development(near, at)
    production = (others - upstream) | history.targets.models(others).keys()
    found = walk_graph(production, "upstream", DEPTH, limit=MAX_TABLES).datasets.keys()
    return found - history.targets.in_development(found, at)
