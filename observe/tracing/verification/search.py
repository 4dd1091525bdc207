"""Asks about one suspect after another, the most informative first, until the origin is settled."""

from collections import defaultdict
from collections.abc import Sequence

from django.utils import timezone
from msgspec.structs import replace

from observe.tracing.answer import Candidate, Finding
from observe.tracing.evidence import STRONG
from observe.tracing.evidence.edits import EXPLAINS
from observe.tracing.evidence.followed import ADDED, EDIT_MATTERS, FAILING_ROWS, TOUCHED
from observe.tracing.following.follow import MENDED, follow_check, follow_job
from observe.tracing.history import History
from observe.tracing.hypotheses import Hypothesis
from observe.tracing.probes import Probe
from observe.tracing.questions import Question
from observe.tracing.scoring import Origin, Reached, likely_inputs
from observe.tracing.trace import SCORE, rank_origins
from observe.tracing.verification.planning import Planner
from observe.tracing.walk import Walk
from observe.warehouses.errors import NoAnswerError, NotCoveredError, UnavailableError

MOST_PROBES = 12
MOST_ROUNDS = 40
LEAST_SHARE = 0.02  # A suspect with less of the odds is not worth a query.
LEADS = {kind.name for kind in (TOUCHED, EDIT_MATTERS, ADDED)}

Key = tuple[int, str | None, str]


def search(
    question: Question, history: History, planner: Planner, known: list[Finding]
) -> list[tuple[Finding, Probe | None]]:
    """Returns the new findings, each with its probe. A question that got no answer has no probe."""
    found: list[tuple[Finding, Probe | None]] = []
    try:
        if not any(finding.path for finding in known) and not _is_explained_by_edit(question):
            found += [(finding, None) for finding in _follow(question, history, planner)]
    except UnavailableError as error:
        return [(unanswered(question.starts[0][0].key, f"nothing was verified, because {error}"), None)]
    asked, most = {finding.key for finding in known}, len(found) + MOST_PROBES
    # A probe knows less than does following the failing rows, so it is used only where that found nothing new.
    is_found = any(one.is_proof or one.defect in LEADS for one in (*known, *(finding for finding, _ in found)))
    for _ in range(0 if is_found or question.subject == question.job_id else MOST_ROUNDS):
        history.use_findings(one for one in (*known, *(finding for finding, _ in found)) if not one.path)
        walk = Walk(history)
        ranked = rank_origins(question, walk)
        if len(found) == most or not (suspect := _next_suspect(ranked, question, walk, asked)):
            break
        asked.add(suspect.hypothesis.key)
        try:
            if probe := planner.probe_for(suspect, walk):
                found.append((_never_clear_failed_table(probe.run(planner.finder), suspect), probe))
        except NotCoveredError:
            continue
        except UnavailableError as error:
            found.append((unanswered(suspect.hypothesis.key, f"nothing more was verified, because {error}"), None))
            break
        except NoAnswerError as error:
            text = f"`{history.dataset(suspect.hypothesis.key[0]).name}` was not verified, because {error}"
            found.append((unanswered(suspect.hypothesis.key, text), None))
    return found


def _is_explained_by_edit(question: Question) -> bool:
    """The check reported a value that would have passed before it was edited."""
    return any(edit and edit.kind is EXPLAINS for edit, _ in question.ready)


def _follow(question: Question, history: History, planner: Planner, proofs: Sequence[Finding] = ()) -> list[Finding]:
    """An anomaly has no failing rows to follow."""
    if planner.failed:
        return follow_check(question, planner.failed, history, planner.finder, proofs)
    return follow_job(question, history, planner.finder) if question.subject == question.job_id else []


def follow_again(question: Question, history: History, planner: Planner, proofs: list[Finding]) -> list[Finding]:
    """Tells of each source that was proved to be an origin whether it still accounts for failing rows."""
    try:
        for proof in proofs:
            planner.finder.table(proof.key[0])  # A source that can no longer be read is not thereby mended.
        now = _follow(question, history, planner, proofs)
    except NoAnswerError as error:
        return [unanswered(proofs[0].key, f"a query could not be run again, because {error}")]
    is_mended = any(one.text == MENDED for one in now)
    found = []
    for proof in proofs if now else ():
        own = next((one for one in now if one.dataset_id == proof.dataset_id and one.defect != FAILING_ROWS.name), None)
        text = (
            MENDED if is_mended else f"`{history.dataset(proof.key[0]).name}` no longer accounts for the failing rows"
        )
        if own and own.verdict != "absent":
            found.append(replace(own, column=proof.column, defect=proof.defect))
        else:
            found.append(replace(proof, verdict="absent", text=text, at=timezone.now()))
    return found


def unanswered(key: Key, text: str) -> Finding:
    at = timezone.now()
    return Finding(dataset_id=str(key[0]), column=key[1], defect=key[2], verdict="unanswered", text=text, at=at)


def _never_clear_failed_table(finding: Finding, suspect: Reached) -> Finding:
    """If the table that failed is clean, it has been mended since or the query missed the defect."""
    return replace(finding, verdict="unclear") if finding.verdict == "absent" and len(suspect.path()) == 1 else finding


def _next_suspect(
    ranked: list[tuple[Origin, Candidate]], question: Question, walk: Walk, asked: set[Key]
) -> Reached | None:
    """Picks the table that splits the odds most evenly. The defect is in a table if it began there or upstream."""
    if not ranked or not (best := ranked[0][0].reached) or not _can_be_verified(ranked, question):
        return None
    odds_above: dict[Hypothesis, float] = defaultdict(float)
    steps: dict[Hypothesis, Reached] = {}
    for origin, candidate in ranked:
        for step in origin.reached.path() if origin.reached else ():
            odds_above[step.hypothesis] += candidate.share
            steps.setdefault(step.hypothesis, step)
    splits = {sought: min(share, 1 - share) for sought, share in odds_above.items() if sought.key not in asked}
    if (most := max(splits, key=splits.__getitem__, default=None)) and splits[most] >= LEAST_SHARE:
        return steps[most]
    # One origin has nearly all the odds. Queries must still find the defect there, and find its inputs clean.
    origins = {one.reached.hypothesis: one for one in walk.origins(question.starts) if one.reached}
    inputs = [origins[sought].reached for sought in likely_inputs(best.examined, walk.examined) if sought in origins]
    unproven = [best, *(one for one in inputs if one and not one.examined.is_clean(STRONG))]
    if not ranked[0][1].verified:  # No query has confirmed the best origin, so its rivals' other defects are tried.
        close = [one for one in origins.values() if walk.scorer.is_close(one, ranked[0][0], "rival_margin")]
        unproven += [one.reached for one in sorted(close, key=SCORE, reverse=True) if one.reached]
    return next((one for one in unproven if one.hypothesis.key not in asked), None)


def _can_be_verified(ranked: list[tuple[Origin, Candidate]], question: Question) -> bool:
    """An edited check objects to rows that were always there, so finding those rows says nothing of an origin."""
    is_edited = any(edit and edit.kind.says == "check_change" and edit.supports_origin for edit, _ in question.ready)
    return not is_edited and not (ranked[0][1].cause == "job_failure" and ranked[0][1].confidence == "high")
