"""Sums up where a failure may have begun, by table and column, so that failures can be compared without a walk."""

from math import exp

from lineage.core.pairs import grouped
from observe.tracing.answer import ANY_COLUMN, DATA_CAUSES, ROWS, Candidate, Suspect
from observe.tracing.hypotheses import ROW_DEFECTS, Hypothesis
from observe.tracing.questions import Question
from observe.tracing.scoring import Origin
from observe.tracing.walk import Walk

MOST_SUSPECTS = 60


def suspects_of(question: Question, walk: Walk, ranked: list[tuple[Origin, Candidate]], is_cut: bool) -> list[Suspect]:
    """Lists the likeliest first. `is_cut` says that the trace had more candidates than `ranked` holds."""
    if not ranked or (first := ranked[0][1]).confidence == "high":
        return []
    if ranked[0][0].reached and first.cause not in DATA_CAUSES:
        return []  # A run that failed or came late has its own way to gather the failures that it caused.
    listed = {int(one.dataset.id): one for _, one in ranked if one.dataset}
    found = [(one.reached.hypothesis, one) for one in walk.origins(question.starts) if one.reached]
    shares: dict[tuple[int, bool, str], float] = {}
    for table, own in grouped((sought.table.dataset_id, (sought, one)) for sought, one in found).items():
        if table not in listed and not is_cut:
            continue
        best, last = max(one.score for _, one in own), ranked[-1]
        share = listed[table].share if table in listed else last[1].share * exp(min(best - last[0].score, 0))
        for sought, one in own:
            for column in _columns(sought) if one.cause in DATA_CAUSES else ():
                key = (table, one.cause == "code_change", column)
                shares[key] = max(shares.get(key, 0.0), share * exp(one.score - best))
    for origin, candidate in ranked:
        if origin.ready and candidate.dataset:
            # A failed job or an edited check is no fault of its table, so that table is only a remote suspect.
            table = int(candidate.dataset.id)
            shares |= {key: min(share, ranked[-1][1].share) for key, share in shares.items() if key[0] == table}
            if candidate.cause in DATA_CAUSES:
                shares[table, candidate.cause == "code_change", candidate.column or ANY_COLUMN] = candidate.share
    odds = {key: round(min(share / first.share, 1.0), 5) for key, share in shares.items()}
    own_table = int(first.dataset.id) if first.dataset else None
    likeliest = sorted(odds, key=lambda key: (-round(odds[key], 2), key[0] != own_table, -odds[key], key))
    return [Suspect(str(key[0]), *key[1:], odds[key]) for key in likeliest[:MOST_SUSPECTS]]


def _columns(sought: Hypothesis) -> list[str]:
    if sought.defect in ROW_DEFECTS:
        return [ROWS, *filter(None, [sought.column])]
    return [sought.column or (ROWS if sought.defect == "stale" else ANY_COLUMN)]
