"""Where several origins are plausible, other checks downstream of them can tell them apart."""

from dataclasses import dataclass, field
from math import exp
from typing import NamedTuple

from lineage.events.datasets import column_key
from lineage.graph.walk import walk as walk_graph
from observe.quality.values import is_true_or_false
from observe.tracing import weights as w
from observe.tracing.defects import CATCHES, defects_found
from observe.tracing.evidence.checks import clearance
from observe.tracing.hypotheses import Hypothesis, Reading, TableRead, Window
from observe.tracing.rows import CheckRow, ResultRow
from observe.tracing.state import HORIZON
from observe.tracing.walk import Reached, Walk

MAX_TABLES = 60
MAX_CHECKS = 40
MAX_HYPOTHESES = 600


@dataclass
class CrossCheck:
    """What the other checks say about one rival origin."""

    support: float = 0.0  # This counts the failed checks that it explains better than some other rival does.
    agreeing: list[str] = field(default_factory=list)  # These checks fail because of this table too.
    passing: list[str] = field(default_factory=list)  # This defect in this table would have failed these checks.

    @property
    def weight(self) -> float:
        against = max(w.OTHER_CHECK_PASSED * len(self.passing), -w.OTHER_CHECKS_LIMIT)
        return min(w.OTHER_CHECK_AGREES * self.support, w.OTHER_CHECKS_LIMIT) + against


class OtherCheck(NamedTuple):
    check: CheckRow
    failed: bool
    starts: list[Hypothesis]


def cross_check(rivals: dict[int, Reached], read: Reading, walk: Walk) -> dict[int, CrossCheck]:
    """Takes each rival's dataset id, and the path that makes it a candidate."""
    graph = walk_graph(rivals, "downstream", depth=8, limit=MAX_TABLES)
    tables = sorted(graph.datasets, key=lambda key: (graph.datasets[key], key))[:MAX_TABLES]
    walk.consulted.update(tables)
    # A developer's copy runs other code, perhaps on a part of the data, so its checks say nothing about a rival.
    copies = walk.history.targets.in_development(tables, read.end)
    tables = [key for key in tables if key not in copies]
    others = _other_checks(tables, rivals, read, walk)
    walk.explore([sought for other in others for sought in other.starts], MAX_HYPOTHESES)
    found = {key: CrossCheck() for key in rivals}
    for other in others:
        if best := walk.best_paths([(sought, 0.0) for sought in other.starts]):
            _weigh(other, list(best.values()), rivals, found, walk)
    return found


def _weigh(
    other: OtherCheck, reached: list[Reached], rivals: dict[int, Reached], found: dict[int, CrossCheck], walk: Walk
) -> None:
    def score(one: Reached) -> float:
        return one.score + walk.reason(one)[0]

    table = other.starts[0].table.dataset_id
    name = f"`{other.check.name}` on `{walk.history.dataset(table).name}`"
    matches = {
        key: [one for one in reached if _same(one.hypothesis, rival.hypothesis, walk, other.failed)]
        for key, rival in rivals.items()
    }
    top = max(map(score, reached))
    shares = {key: max((exp(score(one) - top) for one in own), default=0.0) for key, own in matches.items()}
    for key, rival in rivals.items():
        # A check on the rival's own path is already part of its evidence.
        on_path = any(step.hypothesis.table.dataset_id == table for step in rival.path())
        if other.failed:
            found[key].support += shares[key] - min(shares.values())
            if shares[key] > 0.5 and not on_path:
                found[key].agreeing.append(name)
        elif not on_path and any(one.path_weight > w.WHOLE_TABLE for one in matches[key]):
            found[key].passing.append(name)


def _same(sought: Hypothesis, rival: Hypothesis, walk: Walk, failed: bool) -> bool:
    """Tells whether another check's hypothesis is about the same trouble in the same rows as a rival's."""
    if sought.table.dataset_id != rival.table.dataset_id:
        return False
    one, other = walk.examined[sought].state, walk.examined[rival].state
    seen, suspected = (
        {write.run_id for write in state.suspects or filter(None, [state.write])} for state in (one, other)
    )
    # A failure agrees if it saw any of those rows. A pass speaks against them only if it saw them all.
    if not one.live and not (seen & suspected if failed else seen >= suspected):
        return False
    if sought[1:] == rival[1:]:
        return failed or not one.live  # A pass at another time may have been about other data.
    repeats = {sought.defect, rival.defect} <= {"extra", "duplicates"}
    same_column = sought.column == rival.column and sought.column is not None
    same_defect = sought.defect == rival.defect and (sought.defect == "stale" or None in (sought.column, rival.column))
    return failed and (repeats or same_column or same_defect)


def _other_checks(tables: list[int], rivals: dict[int, Reached], read: Reading, walk: Walk) -> list[OtherCheck]:
    history, until = walk.history, read.end + HORIZON
    began = min(walk.examined[rival.hypothesis].state.good_at or read.start - HORIZON for rival in rivals.values())
    history.load_checks(tables)
    checks = [(table, check) for table in tables for check in history.checks[table] if check.category in CATCHES]
    history.load_results((check.id, began, until) for _, check in checks)
    defects = {rival.hypothesis.defect for rival in rivals.values()}
    found = []
    for table, check in checks:
        results = history.results[check.id, began, until]
        since = [result for result in results if result.read_at > began]
        if not since or check.id == history.subject:
            continue
        result = min(since, key=lambda result: abs(result.at - read.end))
        failed = result.outcome == "failed"
        # A pass is followed back over the whole time in which a rival may have gone bad.
        good = _last_pass(results, result if failed else since[0])
        where = TableRead(table, Window((Reading.by_check(result),), good and Reading.by_check(good)))
        kinds = defects_found(check, result) if failed else [one for one in CATCHES[check.category] if one in defects]
        starts = [
            Hypothesis(where, None if one in ("lost", "extra") else column_key(check.column) or None, one)
            for one in kinds
        ]
        if not failed:
            measures = not is_true_or_false(result.expected)
            starts = [sought for sought in starts if clearance(check, result, sought, measures) == w.CHECK_PASSED]
        if starts and (good or not failed):  # A check that has always failed says nothing.
            found.append(OtherCheck(check, failed, starts))
    return sorted(found, key=lambda other: not other.failed)[:MAX_CHECKS]


def _last_pass(results: list[ResultRow], before: ResultRow) -> ResultRow | None:
    return next((result for result in reversed(results) if result.at < before.at and result.outcome == "passed"), None)
