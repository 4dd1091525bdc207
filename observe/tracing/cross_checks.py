"""Where several origins are plausible, other checks downstream of them can tell them apart."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from lineage.events.datasets import column_key
from lineage.events.labels.marks import quoted
from lineage.graph.walk import next_tables
from observe.quality.values import is_true_or_false
from observe.tracing.defects import CATCHES, compares_tables, defects_found
from observe.tracing.evidence.checks import PASSED, clearance, results_in
from observe.tracing.history import History, Span
from observe.tracing.hypotheses import Hypothesis, Reading, ReadWindow, TableRead
from observe.tracing.rows import CheckRow
from observe.tracing.scoring import Origin, Reached, odds
from observe.tracing.state import HORIZON
from observe.tracing.steps import GUESS
from observe.tracing.walk import Walk

MAX_CHECKS = 40
MAX_HYPOTHESES = 600
NEAREST, FURTHEST = 60, 8  # Other checks are sought on this many tables downstream, within this many steps.


class OtherCheck(NamedTuple):
    check: CheckRow
    failed: bool
    starts: list[Hypothesis]


class Suspicion(NamedTuple):
    """One path of another check's trace."""

    reached: Reached
    odds: float  # These are against that trace's best path.
    reason_odds: float  # A reason at the end of the path has multiplied them by this.


Suspicions = dict[int, list[Suspicion]]  # The keys are dataset ids.


class Followed(NamedTuple):
    """The traces of other checks. The history keeps this and not their walk, which would keep the history alive."""

    suspicions: list[Suspicions]
    consulted: set[int]
    checks_met: set[int]


def cross_check(origins: dict[int, Origin], read: Reading, walk: Walk) -> None:
    """Adds what other checks say to each of these rival origins, whose keys are dataset ids."""
    history, rivals = walk.history, {key: origin.reached for key, origin in origins.items() if origin.reached}
    tables = _nearest_downstream(rivals, history)
    # A developer's copy runs other code, perhaps on a part of the data, so its checks say nothing about a rival.
    copies = history.targets.in_development(tables, read.end)
    own = history.targets.outside_production(history.failed_tables).values()
    copies |= {key for key, name in history.targets.outside_production(tables).items() if name not in own}
    others = _other_checks([key for key in tables if key not in copies], rivals, read, walk)
    followed = _follow(others, MAX_HYPOTHESES * (2 + len(walk.examined) // MAX_HYPOTHESES), walk)
    walk.consulted.update(tables, followed.consulted)
    support = dict.fromkeys(rivals, 0.0)
    paths = {key: {step.hypothesis.table.dataset_id for step in rival.path()} for key, rival in rivals.items()}
    for other, suspicions in zip(others, followed.suspicions, strict=True):
        table = other.starts[0].table.dataset_id
        name = f"{quoted(other.check)} on `{history.dataset(table).name}`"
        matches = {
            key: [one for one in suspicions.get(key, ()) if _same(one.reached, rival, other.failed)]
            for key, rival in rivals.items()
        }
        shares = _shares(matches, {key for key in rivals if origins[key].reasons})
        for key in rivals:
            on_path = table in paths[key]  # A check on the rival's own path is already part of its evidence.
            if other.failed:
                support[key] += shares[key] - min(shares.values())
                if shares[key] > 0.5 and not on_path:
                    origins[key].agreeing.append(name)
            elif not on_path and any(one.reached.distance < GUESS for one in matches[key]):
                origins[key].passing.append(name)
    for key in rivals:
        walk.scorer.add_other_checks(origins[key], support[key])


def _shares(matches: Suspicions, with_reason: set[int]) -> dict[int, float]:
    """Tells how well each rival explains another check, from 0 to 1.

    A rival's reason, such as an edit, is in its score already, and must not count again for each failed check. Nor can
    a check tell that rival from another whose defect would have come through it.
    """
    scale = max([1.0, *(one.odds * one.reason_odds for key in with_reason for one in matches[key])])
    shares = {key: min(max((one.odds for one in own), default=0.0) * scale, 1.0) for key, own in matches.items()}
    for key, own in matches.items() if with_reason else ():
        passed = {step.hypothesis.table.dataset_id for one in own for step in one.reached.path()}
        shares[key] = max(shares[table] for table in {key} | (passed & with_reason))
    return shares


def _nearest_downstream(dataset_ids: Iterable[int], history: History) -> list[int]:
    """Lists these tables and the nearest tables downstream of them, nearest first."""
    found = dict.fromkeys(level := sorted(dataset_ids))
    for _ in range(FURTHEST):
        if len(found) < NEAREST:
            readers = history.load(_next_tables, level)
            level = sorted({table for key in level for table in readers[key]} - found.keys())
            found |= dict.fromkeys(level)
    return list(found)[:NEAREST]


def _next_tables(dataset_ids: set[int], history: History) -> dict[int, list[int]]:
    return {key: sorted(tables)[: 2 * NEAREST] for key, tables in next_tables(dataset_ids).items()}


def _follow(others: list[OtherCheck], limit: int, own: Walk) -> Followed:
    """Traces the other checks. Failures with one origin look at the same other checks, so they share this work."""
    history, key = own.history, (limit, own.scorer, *(tuple(other.starts) for other in others))
    kept: dict[object, Followed] = history.conclusions
    known = kept.get(key) or kept.get((key, history.failed_pipeline_run()))
    if known and history.subject not in known.checks_met:
        return known
    walk = Walk(history, own.scorer)
    walk.explore([sought for other in others for sought in other.starts], limit)
    followed = Followed([_suspicions(other, walk) for other in others], walk.consulted, walk.checks_met)
    if history.subject not in walk.checks_met:
        kept[(key, history.failed_pipeline_run()) if walk.depends_on_run else key] = followed
    return followed


def _suspicions(other: OtherCheck, walk: Walk) -> Suspicions:
    origins, found = walk.origins([(sought, ()) for sought in other.starts]), defaultdict(list)
    for origin, share in zip(origins, odds(origins), strict=True):
        if origin.reached:
            suspicion = Suspicion(origin.reached, share, walk.scorer.reason_odds(origin))
            found[origin.reached.hypothesis.table.dataset_id].append(suspicion)
    return found


def _same(suspicion: Reached, against: Reached, failed: bool) -> bool:
    """Tells whether another check's hypothesis is about the same trouble in the same rows as a rival's."""
    sought, rival, one = suspicion.hypothesis, against.hypothesis, suspicion.examined.state
    seen, suspected = one.suspect_runs, against.examined.state.suspect_runs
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
    history, until = walk.history, min(read.end + HORIZON, walk.history.cutoff)
    began = min(rival.examined.state.good_at or read.start - HORIZON for rival in rivals.values())
    history.load_checks(tables)
    checks = [(table, check) for table in tables for check in history.checks[table] if check.category in CATCHES]
    checks = [(table, check) for table, check in checks if not compares_tables(check)]
    # Whole hours are loaded, so that failures of about the same time share the rows.
    span = (began.replace(minute=0, second=0, microsecond=0), until.replace(minute=59, second=59, microsecond=999_999))
    spans: list[Span] = [(check.id, *span) for _, check in checks]
    loaded = history.load(results_in, spans)
    defects = {rival.hypothesis.defect for rival in rivals.values()}
    found = []
    for table, check in checks:
        results = [result for result in loaded[check.id, *span] if result.at <= until]
        since = [result for result in results if result.read_at > began]
        if not since or check.id == history.subject:
            continue
        result = min(since, key=lambda result: abs(result.at - read.end))
        failed = result.outcome == "failed"
        # A pass is followed back over the whole time in which a rival may have gone bad.
        before = (result if failed else since[0]).at
        good = next((one for one in reversed(results) if one.at < before and one.outcome == "passed"), None)
        where = TableRead(table, ReadWindow((Reading.by_check(result),), good and Reading.by_check(good)))
        kinds = defects_found(check, result) if failed else [one for one in CATCHES[check.category] if one in defects]
        starts = [
            Hypothesis(where, None if one in ("lost", "extra") else column_key(check.column) or None, one)
            for one in kinds
        ]
        if not failed:
            measures = not is_true_or_false(result.expected)
            starts = [sought for sought in starts if clearance(check, result, sought, measures) is PASSED]
        if starts and (good or not failed):  # A check that has always failed says nothing.
            found.append(OtherCheck(check, failed, starts))
    return sorted(found, key=lambda other: not other.failed)[:MAX_CHECKS]
