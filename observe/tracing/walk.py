"""Follows leads upstream through the versions that were really read, and gathers the evidence at each."""

from collections.abc import Iterator
from typing import NamedTuple

from lineage.graph.order import postorder
from observe.tracing import weights as w
from observe.tracing.answer import Cause
from observe.tracing.evidence import KINDS, checks, counts, runs
from observe.tracing.history import History, Version
from observe.tracing.leads import Finding, Lead, Place, Reading
from observe.tracing.steps import steps

MAX_LEADS = 6000  # nearest first; past this a trace goes no further upstream

Starts = list[tuple[Lead, float]]


class Reached(NamedTuple):
    lead: Lead
    score: float  # of the best path to it, with the signs on that path
    path_weight: float  # without them
    via: "Reached | None"

    def path(self) -> list["Reached"]:
        """From here to the failure, one step for each table."""
        steps, step = [self], self.via
        while step:
            if step.lead.place != steps[-1].lead.place:
                steps.append(step)
            step = step.via
        return steps


class Walk:
    def __init__(self, history: History) -> None:
        self.history = history
        self.findings: dict[Lead, list[Finding]] = {}
        self.next: dict[Lead, dict[Lead, float]] = {}
        self.signs: dict[Lead, float] = {}
        self.consulted: set[int] = set()  # datasets whose events could change the outcome

    def explore(self, starts: list[Lead], limit: int = MAX_LEADS) -> None:
        # Each lead comes with the tables that led to it, so that a cycle is walked once and not through all history.
        level: dict[Lead, frozenset[int]] = {lead: frozenset() for lead in starts if lead not in self.next}
        limit += len(self.next)
        while level := dict(list(level.items())[: max(limit - len(self.next), 0)]):
            self._load(list(level))
            following: dict[Lead, frozenset[int]] = {}
            for lead, trail in level.items():
                self._examine(lead)
                longer = trail | {lead.place.dataset_id}
                for found in self.next[lead]:
                    if found.place == lead.place or found.place.dataset_id not in longer:
                        following.setdefault(found, trail if found.place == lead.place else longer)
            level = {lead: trail for lead, trail in following.items() if lead not in self.next}

    def _load(self, leads: list[Lead]) -> None:
        history = self.history
        history.load_versions(lead.place for lead in leads)
        versions = [history.versions[place] for place in {lead.place for lead in leads}]
        self.consulted |= (tables := {lead.place.dataset_id for lead in leads})
        history.load_checks(tables)
        history.load_results(
            (check.id, history.versions[lead.place].until)
            for lead in leads
            for check in checks.bearing_on(lead, history)
        )
        history.load_observations(versions)
        history.load_names(versions)

    def _examine(self, lead: Lead) -> None:
        history, version = self.history, self.history.versions[lead.place]
        self.findings[lead] = findings = [finding for kind in KINDS for finding in kind(lead, version, history)]
        # A count and a check of that count are one observation, so signs that agree do not add up.
        signs = [finding.weight for finding in findings if finding.cause is None]
        self.signs[lead] = max(signs) if signs and max(signs) > 0 else min(signs, default=0.0)
        following = self.next.setdefault(lead, {})
        for found, weight in (
            *_upstream(lead, version),
            *checks.narrowings(lead, version, history),
            *counts.narrowings(lead, version, history),
        ):
            following[found] = max(weight, following.get(found, weight))

    def best_paths(self, starts: Starts) -> dict[Lead, Reached]:
        order = self._topological([lead for lead, _ in starts])
        position = {lead: index for index, lead in enumerate(order)}
        best: dict[Lead, Reached] = {}

        def offer(lead: Lead, weight: float, via: Reached | None) -> None:
            score = (via.score if via else 0.0) + weight + self.signs[lead]
            if via and via.lead.place == lead.place:
                score -= max(self.signs[via.lead], 0.0)  # the same table's sign, seen again more narrowly
            if lead not in best or score > best[lead].score:
                best[lead] = Reached(lead, score, (via.path_weight if via else 0.0) + weight, via)

        for lead, weight in starts:
            if lead in position:
                offer(lead, weight, None)
        for index, lead in enumerate(order):
            for found, weight in self.next[lead].items():
                if position.get(found, -1) > index:
                    offer(found, weight, best[lead])
        return best

    def _topological(self, starts: list[Lead]) -> list[Lead]:
        """Each lead before those that follow from it. An edge that closes a cycle comes out pointing backwards."""
        examined = self.next.__contains__
        return postorder(filter(examined, starts), lambda lead: filter(examined, self.next[lead]))[::-1]

    def reason(self, reached: Reached) -> tuple[float, Cause, list[Finding]]:
        """The weight of this table itself being the origin, the cause, and the findings that say so."""
        lead = reached.lead
        version = self.history.versions[lead.place]
        reasons = sorted((found for found in self.findings[lead] if found.cause), key=lambda found: -found.weight)
        weight, cause = _default_reason(reached, version)
        if reasons and reasons[0].cause and reasons[0].weight > weight:
            further = sum(max(found.weight, 0.0) for found in reasons[1:])
            return reasons[0].weight + w.SECOND_REASON * further, reasons[0].cause, reasons
        return weight, cause, []


def _default_reason(reached: Reached, version: Version) -> tuple[float, Cause]:
    lead = reached.lead
    if lead.defect in ("blocked", "broken"):
        return w.NOT_A_CAUSE, "schema_change" if lead.defect == "broken" else "stale"
    makers = [lineage for _, lineage in version.lineages if lineage.inputs]
    if version.unchanged:
        checked_here = reached.via is None or reached.via.lead.place == lead.place
        return w.SOURCE if checked_here else w.NOT_REWRITTEN, "stale" if lead.defect == "stale" else "bad_data"
    if not makers:
        return w.SOURCE, "stale" if lead.defect == "stale" and version.write is None else "bad_data"
    if len(makers) < len(version.lineages):
        return w.SOURCE, "bad_data"  # one of its writers loads it from outside
    if all(lineage.recipe.sql_id for lineage in makers):
        return w.CODE_UNCHANGED, "bad_data"
    # If its inputs were good and it is not, what is left is code that nobody reports.
    return w.CODE_NOT_REPORTED, "code_change"


def _upstream(lead: Lead, version: Version) -> Iterator[tuple[Lead, float]]:
    _, read, good = lead.place
    if lead.defect in w.MISSED_RUN and not version.failure and runs.overdue(version, lead.defect == "stale"):
        # What kept its job from running is sought among the inputs as they were when it should have run.
        weight = w.MISSED_RUN[lead.defect] - w.MISSED_RUN["blocked"]
        for _, lineage in version.lineages:
            yield from ((Lead(Place(key, read, good), None, "blocked"), weight) for key in lineage.inputs)
    if version.unchanged or lead.defect == "blocked":
        return
    for write, lineage in version.lineages:
        if write and not lineage.view:  # a view passes on whatever its inputs hold when it is read
            previous = (version.before(write) or version.earlier)[:1]
            read = Reading(write.at if write.streaming else write.started_at, write.at, write.run_id)
            good = next((Reading(row.started_at, row.at, row.run_id) for row in previous), lead.place.good)
        else:
            _, read, good = lead.place
        for dataset, column, defect, weight in steps(lineage, lead.column, lead.defect):
            yield Lead(Place(dataset, read, good), column, defect), weight
