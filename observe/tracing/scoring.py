"""Turns evidence into odds. No other module reads a weight.

An origin's score adds the weights of the steps that lead to it, the signs on that path, and its own best reason.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from math import exp
from typing import Literal

from lineage.core.pairs import grouped
from lineage.graph.order import postorder
from observe.tracing.answer import Candidate, Cause, Confidence, Finding
from observe.tracing.evidence import FAIR, STRONG, WEAK, Evidence, Kind
from observe.tracing.hypotheses import Hypothesis
from observe.tracing.state import TableState
from observe.tracing.steps import GUESS, REMOTE, Lead, Step, distance_of
from observe.tracing.weights import WEIGHTS, Weights
from observe.tracing.writes import is_generated


@dataclass(slots=True)
class Examined:
    """What is known of one hypothesis."""

    state: TableState  # This is narrowed to the writes that the evidence leaves under suspicion.
    evidence: list[Evidence]
    sign: Evidence | None  # Only the strongest sign counts, since a count and a check of it are one observation.
    found: Finding | None  # This query found the defect.
    next: dict[Hypothesis, int]  # These hypotheses follow from this one. Each has the distance of that step.
    _steps: dict[Hypothesis, float]
    _sign: float

    def shows(self, kind: Kind) -> bool:
        return any(one.kind is kind for one in self.evidence)

    @property
    def is_bad(self) -> bool:
        return self.sign is not None and self.sign.kind.says == "bad"

    def is_clean(self, at_least: int = WEAK) -> bool:
        return self.sign is not None and self.sign.kind.says == "clean" and self.sign.strength >= at_least

    def likeliest_first(self, following: Iterable[Hypothesis]) -> list[Hypothesis]:
        return sorted(following, key=lambda sought: -self._steps[sought])


@dataclass(slots=True)
class Reached:
    """The best path from the failure to a hypothesis."""

    hypothesis: Hypothesis
    examined: Examined
    via: "Reached | None"
    distance: int
    _score: float  # This adds the weights of the steps and the signs on the path.
    _usual_count: float  # This is the part of the score that usual counts have given.

    def path(self) -> list["Reached"]:
        """Lists one step for each table, from here to the failure."""
        steps, step = [self], self.via
        while step:
            if step.hypothesis.table != steps[-1].hypothesis.table:
                steps.append(step)
            step = step.via
        return steps


Graph = dict[Hypothesis, Examined]


def likely_inputs(examined: Examined, graph: Graph) -> list[Hypothesis]:
    return [sought for sought, distance in examined.next.items() if distance < REMOTE and sought in graph]


def inputs_cleared(examined: Examined, graph: Graph) -> bool:
    """A defect that a query found may come from a condition or a key, so those must have been cleared too."""
    likely = likely_inputs(examined, graph)
    likely += [
        one for one in examined.next if examined.found and one.defect == "unknown" and one.column and one in graph
    ]
    return bool(likely) and all(graph[sought].is_clean(FAIR) for sought in likely)


@dataclass(slots=True)
class Origin:
    """The case for one table being the origin."""

    score: float
    cause: Cause
    reached: Reached | None = None
    reasons: list[Evidence] = field(default_factory=list)
    ready: Candidate | None = None  # This candidate needed no walk, as for an edited check.
    alternatives: list[Hypothesis] = field(default_factory=list)  # These defects in the table are about as likely.
    agreeing: list[str] = field(default_factory=list)  # These other checks fail because of this table too.
    passing: list[str] = field(default_factory=list)  # These other checks would have caught the defect, and passed.


class Scorer:
    def __init__(self, weights: Weights) -> None:
        """Takes the numbers that are to differ from those in `observe.tracing.weights`."""
        self._weights = WEIGHTS | weights
        self._step = cache(self._weigh_step)
        self.modules = tuple(dict.fromkeys(name.partition(".")[0] for name in self._weights if "." in name))

    def _number(self, name: str, defect: str = "other") -> float:
        found = self._weights[name]
        return found.get(defect, found["other"]) if isinstance(found, dict) else found

    def _weigh_step(self, step: Step) -> float:
        return sum(map(self._number, step), 0.0)

    def _weigh(self, evidence: Evidence) -> float:
        weight = self._number(evidence.kind.name, evidence.subject.defect if evidence.subject else "other")
        return weight * evidence.scale + sum(map(self._number, evidence.doubts))

    def strongest(self, pieces: list[Evidence]) -> Evidence | None:
        """A sign of bad data proves more than any sign of clean data. Weights only decide within one grade."""

        def rank(one: Evidence) -> tuple[bool, int, float]:
            return one.kind.says == "bad", one.strength, self._weigh(one) * (-1 if one.kind.says == "clean" else 1)

        return max(pieces, key=rank) if len(pieces) > 1 else pieces[0] if pieces else None

    def examined(
        self, state: TableState, evidence: list[Evidence], found: Finding | None, leads: list[Lead]
    ) -> Examined:
        sign = self.strongest([one for one in evidence if not one.kind.cause])
        examined = Examined(state, evidence, sign, found, {}, {}, self._weigh(sign) if sign else 0.0)
        for sought, step in leads:
            weight, distance = self._step(step), distance_of(step)
            examined._steps[sought] = max(weight, examined._steps.get(sought, weight))
            examined.next[sought] = min(distance, examined.next.get(sought, distance))
        return examined

    def best_paths(self, starts: list[Lead], graph: Graph) -> dict[Hypothesis, Reached]:
        roots = (sought for sought, _ in starts if sought in graph)
        # A hypothesis comes before those that follow from it. A step that closes a cycle points back, and is not taken.
        order = postorder(roots, lambda sought: filter(graph.__contains__, graph[sought].next))[::-1]
        position = {sought: index for index, sought in enumerate(order)}
        best: dict[Hypothesis, Reached] = {}
        on_both_sides = _on_both_sides(starts, graph)

        def offer(sought: Hypothesis, weight: float, distance: int, via: Reached | None) -> None:
            examined = graph[sought]
            score, before, counted = (via._score, via.distance, via._usual_count) if via else (0.0, 0, 0.0)
            # The same rows are counted again in each table that they pass through, so usual counts do not add up.
            sign = examined.sign
            usual = examined._sign if sign and sign.kind.source == "count" and sign.kind.says == "clean" else 0.0
            score += weight + examined._sign - max(usual, counted)
            if on_both_sides and sought.key in on_both_sides and not (via and via.hypothesis.key in on_both_sides):
                score += self._number("on_both_sides")
            if via and via.examined.is_bad and via.hypothesis.table == sought.table:
                score -= via.examined._sign  # The narrower hypothesis shows the same sign again.
            if sought not in best or score > best[sought]._score:
                best[sought] = Reached(sought, examined, via, before + distance, score, min(usual, counted))

        for sought, step in starts:
            if sought in position:
                offer(sought, self._step(step), distance_of(step), None)
        for index, sought in enumerate(order):
            for following, weight in graph[sought]._steps.items():
                if position.get(following, -1) > index:
                    offer(following, weight, graph[sought].next[following], best[sought])
        return best

    def origin(self, reached: Reached, graph: Graph, with_findings: bool) -> Origin:
        """Scores the table at the end of a path. A reason gives the cause only if it outweighs having none."""
        name, cause = _without_reason(reached)
        weight, used = self._number(name), []
        reasons = sorted((one for one in reached.examined.evidence if one.kind.cause), key=self._weigh, reverse=True)
        if reasons and self._weigh(reasons[0]) > weight:
            cause, used = reasons[0].kind.cause or cause, [reasons[0], *(r for r in reasons[1:] if r.supports_origin)]
            weight = self._weigh(used[0]) + self._number("further_reason") * sum(map(self._weigh, used[1:]))
        weight += self._weigh_findings(reached, graph) if with_findings else 0.0
        return Origin(reached._score + weight, cause, reached, used)

    def _weigh_findings(self, reached: Reached, graph: Graph) -> float:
        """A defect above a table whose code changed does not count: the old code may always have filtered it out."""
        found = []
        for step in reversed(reached.path()):
            found += [step.examined.found] if step.via and step.examined.found else []
            if any(one.supports_origin for one in step.examined.evidence):
                break
        firm = sum(one.firm for one in found)
        weight = firm * self._number("found") if firm or not found else self._number("found_loosely")
        if reached.examined.found and inputs_cleared(reached.examined, graph):
            inputs = [one for sought in likely_inputs(reached.examined, graph) for one in graph[sought].evidence]
            if any(one.kind.source == "query" and one.strength == STRONG for one in inputs):
                weight += self._number("found_first")
        return weight

    def ready(self, edit: Evidence | None, candidate: Candidate) -> Origin:
        score = self._weigh(edit) if edit else self._number("source")
        return Origin(score, candidate.cause, reasons=[edit] if edit else [], ready=candidate)

    def clear(self, origin: Origin, evidence: Evidence) -> None:
        """A query has shown that whatever the origin was blamed for does not reach the failure."""
        origin.score += self._weigh(evidence)
        origin.reasons = []

    def followed(self, evidence: Evidence, candidate: Candidate, own: Origin | None, best: Origin | None) -> Origin:
        """Scores what following the failing rows found in a table. `own` and `best` are origins from events."""
        least = best.score - self._number("followed_margin") if best else 0.0
        score = max(own.score, least) if own else least
        return Origin(score + self._weigh(evidence), candidate.cause, reasons=[evidence], ready=candidate)

    def add_other_checks(self, origin: Origin, support: float) -> None:
        """`support` counts the other failed checks that this origin explains better than some rival does."""
        limit = self._number("other_checks_limit")
        against = max(self._number("other_check_passed") * len(origin.passing), -limit)
        origin.score += min(self._number("other_check_agrees") * support, limit) + against

    def reason_odds(self, origin: Origin) -> float:
        """Tells how many times likelier its best reason makes an origin."""
        return exp(max(self._weigh(origin.reasons[0]), 0.0)) if origin.reasons else 1.0

    def is_close(self, origin: Origin, best: Origin, margin: Literal["rival_margin", "alternative_margin"]) -> bool:
        return origin.score > best.score - self._number(margin)

    def reaches(self, share: float, level: Literal["high_for_edit", "high", "medium", "plausible"]) -> bool:
        return share >= self._number(level)

    def least_odds(self, leader: Literal["sure", "unsure"]) -> float:
        """Gives the odds against its best origin that a failure needs for another, to agree with others on that one."""
        return self._number(f"agrees_with_{leader}")

    def confidence(self, share: float, supported: bool, by_edit: bool = False) -> Confidence:
        """An origin that is reached by elimination alone is not `supported`. `by_edit` says that an edit supports it.

        An edit may be harmless, and only coincide with bad data. So it must have left its rivals even less.
        """
        if supported and self.reaches(share, "high") and (not by_edit or self.reaches(share, "high_for_edit")):
            return "high"
        return "medium" if self.reaches(share, "medium") else "low"


SCORER = Scorer({})


def odds(origins: list[Origin]) -> list[float]:
    """Gives the odds of each origin against the best of them."""
    top = max((origin.score for origin in origins), default=0.0)
    return [exp(origin.score - top) for origin in origins]


def _on_both_sides(starts: list[Lead], graph: Graph) -> set[tuple[int, str | None, str]]:
    """Finds the defects that would reach both tables of a comparison alike, and so would leave them equal."""
    sides = grouped((sought.table.dataset_id, sought) for sought, step in starts if "compared" in step)

    def copied(sought: Hypothesis) -> Iterable[Hypothesis]:
        return (one for one, distance in graph[sought].next.items() if distance < GUESS and one in graph)

    reached = [{one.key for one in postorder(filter(graph.__contains__, own), copied)} for own in sides.values()]
    return reached[0] & reached[1] if len(reached) == 2 else set()


def _without_reason(reached: Reached) -> tuple[str, Cause]:
    """Names the weight and the cause of a table as the origin, where nothing is known to have changed there."""
    sought, state = reached.hypothesis, reached.examined.state
    if sought.defect in ("blocked", "broken"):
        return "not_a_cause", "schema_change" if sought.defect == "broken" else "stale"
    derived = [branch.lineage for branch in state.branches if branch.lineage.inputs]
    if sought.defect == "altered":
        if state.unchanged:
            return "not_rewritten", "schema_change"
        is_known = all(lineage.recipe.sql_id for lineage in derived)
        return "source" if not derived else "not_a_cause" if is_known else "code_not_reported", "schema_change"
    if state.unchanged:
        checked_here = reached.via is None or reached.via.hypothesis.table == sought.table
        return "source" if checked_here else "not_rewritten", "stale" if sought.defect == "stale" else "bad_data"
    if not derived:
        name = "code_unchanged" if any(is_generated(branch.lineage) for branch in state.branches) else "source"
        return name, "stale" if sought.defect == "stale" and state.write is None else "bad_data"
    if len(derived) < len(state.branches):
        return "source", "bad_data"  # One of the table's writers loads it from outside.
    if all(lineage.recipe.sql_id for lineage in derived):
        return "code_unchanged", "bad_data"
    return "code_not_reported", "code_change"  # If the inputs were good, only the unreported code is left to blame.
