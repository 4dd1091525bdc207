"""Adds to each candidate what queries of the warehouse found, in sentences and with their SQL."""

from django.utils.text import capfirst

from observe.tracing.answer import Candidate, Finding
from observe.tracing.evidence.findings import clearance, finding_on
from observe.tracing.explain import ScoredOrigin
from observe.tracing.walk import Walk

MOST_CLAUSES = 4


def add_findings(ranked: list[tuple[ScoredOrigin, Candidate]], walk: Walk) -> None:
    """The best candidate gets every finding, and each other one gets those on its own path."""
    history = walk.history
    states = {sought.key: one.state for sought, one in walk.examined.items() if finding_on(sought, history)}
    everything = [finding for key, finding in history.findings.items() if key in states]
    for position, (origin, candidate) in enumerate(ranked):
        path = [step.hypothesis.key for step in origin.reached.path()] if origin.reached else []
        own = [finding for finding in everything if position == 0 or finding.key in path]
        own.sort(key=lambda finding: (finding.key not in path[:1], finding.verdict != "absent"))
        clauses, doubts, missing = [], [], []
        for finding in own:
            caveat = clearance(finding, states[finding.key], history).caveat if finding.verdict == "absent" else ""
            if finding.verdict == "unanswered":
                missing.append(f"{capfirst(finding.text)}.")
            elif caveat:
                doubts.append(f"{capfirst(finding.text)}, {caveat}.")
            elif finding.verdict != "unclear":
                clauses.append(finding)
        candidate.findings = own
        candidate.evidence[:0] = _lead(candidate, clauses)
        candidate.evidence += doubts[:2] + list(dict.fromkeys(missing))[:2]


def _lead(candidate: Candidate, findings: list[Finding]) -> list[str]:
    word = "Verified" if candidate.is_settled else "The warehouse says"
    return [f"{word}: {'; '.join(finding.text for finding in findings[:MOST_CLAUSES])}."] if findings else []
