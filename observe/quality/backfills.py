"""Keeps a pass in the backfill of an old period from clearing the failure of a later period."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from lineage.events.facts import ResultFact, RunFact
from lineage.store.bulk import latest, onward, row_of
from observe.quality.models import Result

LOOK_BACK = 50
# A pass that is held back is stored with no verdict. No other result without a verdict has a period.
JUDGED = "(outcome IN ('passed', 'failed') OR period IS NOT NULL)"
HELD_BACK = "It passed, but for an older period than the one that is failing."


@row_of(Result)
class PeriodResultRow(NamedTuple):
    id: int
    at: datetime
    outcome: str
    period: datetime | None


def period_of(run: RunFact, result: ResultFact) -> datetime | None:
    """Gives the end of the period that a result is about, if the run's own date stands in the check's SQL."""
    ends = [end for end in (run.nominal_start, run.nominal_end) if end]
    if not ends or result.partition or result.outcome not in ("passed", "failed"):
        return None
    sql = result.definition.content or run.sql
    dated = any(f"{end:%Y-%m-%d}" in sql or f"{end:%Y%m%d}" in sql for end in ends)
    return min(ends[-1], run.started_at) if dated else None


def hold_back_backfills(since: Mapping[int, datetime], until: datetime) -> list[tuple[int, datetime]]:
    """Decides which passes since each check's given time are held back. Returns each change's check and time."""
    keys = list(since.items())
    before = latest(PeriodResultRow, "quality_check_id", keys, LOOK_BACK, "outcome IN ('passed', 'failed')")
    changed = []
    windows = onward(PeriodResultRow, "quality_check_id", keys, where=f"{JUDGED} AND at <= %s", params=[until])
    for key, rows in windows.items():
        failing: datetime | None = None
        for row in [*(row for row in reversed(before[key]) if row.at < key[1]), *rows]:
            if row.outcome == "failed":
                failing = max(filter(None, (failing, row.period)), default=None)
                continue
            held = row.at >= key[1] and row.period is not None and failing is not None and row.period < failing
            failing = failing if held else None
            if held != (row.outcome == "unknown"):
                verdict = {"outcome": "unknown", "message": HELD_BACK} if held else {"outcome": "passed", "message": ""}
                Result.objects.filter(id=row.id).update(**verdict)
                changed.append((key[0], row.at))
    return changed
