"""Where several origins are plausible, other checks downstream of them can tell them apart."""

from dataclasses import dataclass, field
from math import exp
from typing import Any, NamedTuple

from lineage.events.datasets import column_key
from lineage.graph.walk import walk as walk_graph
from observe.tracing import weights as w
from observe.tracing.defects import CATCHES, defects_found
from observe.tracing.evidence.checks import clearance
from observe.tracing.history import HORIZON, History
from observe.tracing.leads import Lead, Place, Reading
from observe.tracing.walk import Reached, Walk

MAX_TABLES = 60
MAX_WITNESSES = 40
MAX_LEADS = 600


@dataclass
class Testimony:
    support: float = 0.0  # failed checks that this rival explains and some other does not, in part or whole
    agreeing: list[str] = field(default_factory=list)  # checks that fail because of this table too
    passing: list[str] = field(default_factory=list)  # checks that this defect in this table would have failed

    @property
    def weight(self) -> float:
        against = max(w.WITNESS_PASSED * len(self.passing), -w.WITNESS_LIMIT)
        return min(w.WITNESS_AGREES * self.support, w.WITNESS_LIMIT) + against


class Witness(NamedTuple):
    check: Any
    failed: bool
    leads: list[Lead]


def testify(rivals: dict[int, Reached], read: Reading, walk: Walk) -> dict[int, Testimony]:
    """By rival, each a dataset with the lead that makes it a candidate."""
    history = walk.history
    graph = walk_graph(rivals, "downstream", depth=8, limit=MAX_TABLES)
    tables = sorted(graph.datasets, key=lambda key: (graph.datasets[key], key))[:MAX_TABLES]
    walk.consulted.update(tables)
    witnesses = _witnesses(tables, rivals, read, history)
    walk.explore([lead for witness in witnesses for lead in witness.leads], MAX_LEADS)

    heard = {key: Testimony() for key in rivals}
    for witness in witnesses:
        if best := walk.best_paths([(lead, 0.0) for lead in witness.leads]):
            _hear(witness, list(best.values()), rivals, heard, walk)
    return heard


def _hear(
    witness: Witness, reached: list[Reached], rivals: dict[int, Reached], heard: dict[int, Testimony], walk: Walk
) -> None:
    def score(one: Reached) -> float:
        return one.score + walk.reason(one)[0]

    table = witness.leads[0].place.dataset_id
    name = f"`{witness.check.name}` on `{walk.history.dataset(table).name}`"
    matches = {
        key: [one for one in reached if _same(one.lead, rival.lead, walk.history, witness.failed)]
        for key, rival in rivals.items()
    }
    top = max(map(score, reached))
    shares = {key: max((exp(score(one) - top) for one in found), default=0.0) for key, found in matches.items()}
    for key, rival in rivals.items():
        on_path = any(step.lead.place.dataset_id == table for step in rival.path())  # and so already in its evidence
        if witness.failed:
            heard[key].support += shares[key] - min(shares.values())
            if shares[key] > 0.5 and not on_path:
                heard[key].agreeing.append(name)
        elif not on_path and any(one.path_weight > w.WHOLE_TABLE for one in matches[key]):
            heard[key].passing.append(name)


def _same(lead: Lead, rival: Lead, history: History, loosely: bool) -> bool:
    """Whether a witness's lead is about the same trouble in the same version."""
    if lead.place.dataset_id != rival.place.dataset_id:
        return False
    one, other = history.versions[lead.place], history.versions[rival.place]
    if not one.live and (one.write and one.write.run_id) != (other.write and other.write.run_id):
        return False
    if lead[1:] == rival[1:]:
        return loosely or not one.live  # a pass at another time may have been of other data
    repeats = {lead.defect, rival.defect} <= {"extra", "duplicates"}
    same_column = lead.column == rival.column and lead.column is not None
    return loosely and (
        repeats
        or same_column
        or (lead.defect == rival.defect and (lead.defect == "stale" or None in (lead.column, rival.column)))
    )


def _witnesses(tables: list[int], rivals: dict[int, Reached], read: Reading, history: History) -> list[Witness]:
    history.load_checks(tables)
    until = read.end + HORIZON
    checks = [(table, check) for table in tables for check in history.checks[table] if check.category in CATCHES]
    history.load_results((check.id, until) for _, check in checks)
    began = min(history.versions[rival.lead.place].good_since or read.start - HORIZON for rival in rivals.values())
    sought = {rival.lead.defect for rival in rivals.values()}

    found = []
    for table, check in checks:
        results = history.results[check.id, until]
        result = min(
            (row for row in results if row.read_at > began), key=lambda row: abs(row.at - read.end), default=None
        )
        if result is None or (check.id, result.at) == history.subject:
            continue
        good = next((row for row in reversed(results) if row.at < result.at and row.outcome == "passed"), None)
        place = Place(
            table,
            Reading(result.read_at, result.at, result.run_id),
            good and Reading(good.read_at, good.at, good.run_id),
        )
        failed = result.outcome == "failed"
        defects = defects_found(check, result) if failed else [one for one in CATCHES[check.category] if one in sought]
        leads = [
            Lead(place, None if one in ("lost", "extra") else column_key(check.column) or None, one) for one in defects
        ]
        if not failed:
            leads = [
                lead
                for lead in leads
                if clearance(check, result, lead, measures="truthy" not in result.expected) == w.CHECK_PASSED
            ]
        if leads and (good or not failed):  # one that has always failed says nothing
            found.append(Witness(check, failed, leads))
    return sorted(found, key=lambda witness: not witness.failed)[:MAX_WITNESSES]
